"""What a researcher publishes is what was run."""

import shutil

import numpy as np
import pandas as pd
import pytest
import torch
import yaml

from tests.driving import drive, drive_request
from tests.helpers import ROOT, TINY_SPACE, run_here, write_space
from tune_hmc import build_report, load_dataset, load_predictor, load_results
from tune_hmc.learners.device import CPU
from tune_hmc.learners.neural.learner import NeuralLearner
from tune_hmc.learners.registry import MODELS
from tune_hmc.metrics.precision import PrecisionRecall
from tune_hmc.spaces.hyperparameters import PLAIN
from tune_hmc.support.errors import InputError
from tune_hmc.training.fitting import fit
from tune_hmc.training.phases import phase_data

NET = """
from torch import nn
from tune_hmc import Hyperparameters, Model
from blocks import BLOCKS

class Net(Model):
    class Hyper(Hyperparameters):
        gain: float = 1.25
        forgotten: float = 1.0

    space = {"gain": {"min": 0.5, "max": 4}, "forgotten": [1, 2]}

    def __init__(self, task, hyper):
        super().__init__(task, hyper)
        self.layers = nn.Sequential(nn.Linear(task.n_features, 8), BLOCKS["bend"](), nn.Linear(8, task.n_labels))
        self.gain = hyper.gain * float(open(FACTOR).read())

    def forward(self, features):
        return self.gain * self.layers(features)
"""
BLOCKS = """
from torch import nn
BLOCKS = {}

def register(cls):
    BLOCKS["bend"] = cls

@register
class Bend(nn.ReLU): ...
"""


@pytest.fixture
def project(tmp_path):
    (folder := tmp_path / "project").mkdir()
    (tmp_path / "factor").write_text("1")
    (folder / "net.py").write_text(f"FACTOR = {str(tmp_path / 'factor')!r}\n{NET}")
    (folder / "blocks.py").write_text(BLOCKS)
    values = np.random.RandomState(0).randn(200, 3).round(2)
    tags = np.char.add(np.where(values[:, 0] > 0, "a/x", "a/y"), np.where(values[:, 1] > 0.5, "|b", ""))
    pd.DataFrame(values).add_prefix("x").assign(tags=tags).to_csv(folder / "rows.csv", index=False)
    source = {"train": str(folder / "rows.csv"), "label_column": "tags"}
    drive(folder / "run", datasets=[source], models=[f"{folder}/net.py:Net"], trials=2, seeds=1)
    return folder


@pytest.mark.parametrize("name", [name for name, model in MODELS.items() if model.trains])
def test_a_layer_that_a_subclass_adds_to_forward_learns(name):
    class Scaled(MODELS[name]):
        def __init__(self, task, hyper):
            super().__init__(task, hyper)
            self.added = torch.nn.Embedding.from_pretrained(torch.zeros(1, task.n_labels), freeze=False)

        def forward(self, features):
            return super().forward(features) * self.added.weight.exp()

    dataset = load_dataset("synthetic_tree")
    sampling = {"sample_negatives_below": 0.1} if name.startswith("mbm") else {}
    hyper = Scaled.Hyper(hidden_dim=8, batch_size=1024, **sampling)
    fitted = next(fit(dataset, phase_data(dataset, "search", PLAIN, CPU), NeuralLearner(Scaled), hyper, 0))
    assert fitted.model.added.weight.abs().max() > 0
    assert not fitted.sketches


def test_a_weight_that_no_group_has_is_refused_before_the_search(project):
    groups = "    def parameter_groups(self, lr):\n        return [{'params': self.layers[0].parameters()}]\n"
    (project / "net.py").write_text((project / "net.py").read_text() + groups)
    with pytest.raises(InputError, match=r"never train layers\.2\.weight, layers\.2\.bias"):
        drive_request(out=project / "run")


def test_what_nothing_reads_is_not_tuned_and_a_classs_defaults_are_its_first_trial(project):
    trials = load_results(project / "run").trials
    assert {"forgotten", "hidden_dim", "layers"}.isdisjoint(trials)
    assert trials["lr"].nunique() == 2
    assert trials["gain"][0] == 1.25


def test_an_edit_behind_a_decorator_is_a_new_version_and_other_scores_are_refused(project):
    model = f"{project}/net.py:Net"
    (project.parent / "factor").write_text("2")
    with pytest.raises(InputError, match="no longer gives the scores"):
        load_predictor(project / "run", model=model)
    (project / "blocks.py").write_text(BLOCKS.replace("ReLU", "Tanh"))
    with pytest.raises(InputError, match="has changed since"):
        load_predictor(project / "run", model=model)
    assert drive_request(out=project / "run")
    assert set(load_results(project / "run", models="all").models) == {"Net", "Net@1"}


def test_a_copy_reads_its_own_model_and_data_and_a_run_that_moves_alone_the_same(project):
    copy = shutil.copytree(project, project.with_name("copy"))
    (copy / "blocks.py").write_text(BLOCKS.replace("ReLU", "Tanh"))
    assert drive_request(out=copy / "run")
    (copy / "rows.csv").write_text((copy / "rows.csv").read_text().replace("a/x", "a/z"))
    with pytest.raises(InputError, match="rows has changed"):
        drive_request(out=copy / "run")
    assert not drive_request(out=shutil.copytree(project / "run", project.parent / "far/away/run"))


def test_the_reports_folder_and_the_data_repeat_every_metric_on_another_machine(project):
    build_report(project / "run")
    first = load_results(project / "run").results.drop(columns="train_seconds")
    sent = project.with_name("sent")
    shutil.copytree(project / "run/report", sent / "run/report")
    shutil.copy(project / "rows.csv", sent)
    shutil.rmtree(project)
    drive_request(space=sent / "run/report/best.yaml", out=sent / "again")
    assert load_results(sent / "again").results.drop(columns="train_seconds").equals(first)


def test_a_swept_value_is_in_force(tmp_path):
    conditional = {"layer_norm": [False, True], "dropout": {"min": 0.1, "max": 0.5, "when": {"layer_norm": True}}}
    drive(tmp_path, parameters=TINY_SPACE["parameters"] | conditional, sweep={"dropout": [0.2]}, seeds=0, max_epochs=1)
    trials = load_results(tmp_path).trials
    assert (set(trials["layer_norm"]), set(trials["dropout"])) == ({True}, {0.2})


def test_a_dry_run_refuses_what_the_search_would(tmp_path):
    drive(tmp_path / "run", trials=1, seeds=0)
    flags = "--space", write_space(tmp_path, patience=2), "--dry-run", "--out"
    assert "patience was 8" in run_here("search", *flags, tmp_path / "run", expected=2)[1]
    assert "cannot be a run folder" in run_here("search", *flags, tmp_path / "space.yaml", expected=2)[1]


def test_a_winner_at_the_last_epoch_is_told_and_more_epochs_end_as_a_fresh_run_would(tmp_path):
    keys = {"method": "random", "rungs": [], "trials": 2, "seeds": 1}
    drive(tmp_path / "raised", max_epochs=2, **keys)
    assert "best at the last epoch in 1 setting" in " ".join(run_here("report", tmp_path / "raised")[0].split())
    drive_request(out=tmp_path / "raised", max_epochs=4)
    drive(tmp_path / "fresh", max_epochs=4, **keys)
    raised, fresh = (load_results(tmp_path / name) for name in ("raised", "fresh"))
    assert raised.results["map"].equals(fresh.results["map"])
    assert fresh.curves.groupby("trial")["score"].max().tolist() == pytest.approx(fresh.trials["score"], abs=1e-3)
    assert fresh.curves["epoch"].tolist() == [1, 2, 3, 4] * 2


def test_each_rows_part_in_auprc_is_what_leaving_it_out_changes():
    generator = torch.Generator().manual_seed(0)
    scores = torch.randn(300, 6, generator=generator)
    truth = scores + torch.randn(300, 6, generator=generator) > 1
    curve = PrecisionRecall.of([(scores, truth)])
    parts = curve.area_by_row([(scores, truth)]).numpy()
    others = (torch.arange(300) != row for row in range(300))
    jackknife = np.array([300 * curve.area - 299 * PrecisionRecall.of([(scores[o], truth[o])]).area for o in others])
    assert parts.mean() == pytest.approx(curve.area)
    assert parts == pytest.approx(jackknife, abs=0.1 * jackknife.std())


@pytest.mark.parametrize("sign", [1, -1])
def test_a_metric_of_ones_own_can_be_the_objective(tmp_path, sign):
    metric = tmp_path / "mine.py"
    metric.write_text(
        f"def gap(scores, truth, _):\n    return abs(scores - truth).mean(1)\ngap.lower_is_better = {sign < 0}\n"
    )
    drive(tmp_path / "run", objective=f"{metric}:gap", models=["mlp", "linear"], trials=2, seeds=1, ensemble_size=4)
    results = load_results(tmp_path / "run")
    assert (sign * results.trials["score"] > 0).all() and results.trials["score"].abs().max() < 1
    assert results.objective.key == "gap"
    assert results.validation["score"].tolist() == pytest.approx(results.results["gap"], abs=0.2)
    assert not any(job.error for job in results.record.log)
    build_report(tmp_path / "run")
    metric.write_text(metric.read_text().replace("abs(", "2 * abs("))
    with pytest.raises(InputError, match="scored by gap, which has changed"):
        drive_request(out=tmp_path / "run")


@pytest.mark.slow
def test_every_factor_of_the_published_sweeps_has_its_verdicts_and_its_methods(tmp_path):
    out = " ".join(run_here("report", ROOT / "docs/run-sweeps", "--out", tmp_path)[0].split())
    factors = {"hidden_dim", "train_share", "taxonomy_share"}
    assert set(pd.read_csv(tmp_path / "tables/sweep_differences.csv")["factor"]) == factors
    methods = (tmp_path / "methods.md").read_text().replace("\\", "")
    assert all(f"Along {factor}, " in out and f"We swept {factor} over" in methods for factor in factors)
    assert "had a random 3% or" in methods
    assert "ensemble" not in methods.lower()
    assert yaml.safe_load((tmp_path / "best.yaml").read_text())["method"] == "fixed"
