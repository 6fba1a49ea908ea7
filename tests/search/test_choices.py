"""What a search chooses, and what must have no part in that."""

import shutil
from dataclasses import replace
from statistics import mode

import numpy as np
import pandas as pd
import pytest

from tests.driving import drive, drive_request, failing, really
from tests.helpers import TINY_SPACE, run_here, write_space
from tune_hmc import InputError, build_report, load_predictor, load_results
from tune_hmc.prediction.saving import files_of
from tune_hmc.readers.benchmarks.builtin import make_dataset
from tune_hmc.runs import served
from tune_hmc.runs.record_file import read_record
from tune_hmc.search.driver import dry_run
from tune_hmc.search.request import Request
from tune_hmc.training.jobs import Outcome


@pytest.mark.parametrize("rules", [{}, {"objective": "macro_f1", "folds": 2}])
def test_permuting_the_test_labels_changes_nothing_that_was_chosen(tmp_path, rules):
    made = make_dataset(n_rows=400, n_labels=10, n_features=5)
    names, found = np.array(made.taxonomy.labels), []
    for run in "true", "permuted":
        for name, split in made.splits.items():
            tags = ["|".join(names[row]) for row in split.labels.toarray()]
            tags = np.random.RandomState(0).permutation(tags) if (run, name) == ("permuted", "test") else tags
            split.features.assign(tags=tags).to_csv(tmp_path / f"{name}.csv", index=False)
        source = {"name": "d", "label_column": "tags"} | {name: tmp_path / f"{name}.csv" for name in made.splits}
        drive(tmp_path / run, datasets=[source], models=["mlp", "mbm", "linear", "kernel"], ensemble_size=6, **rules)
        found.append(load_results(tmp_path / run))
    true, permuted = found
    assert (permuted.results["map"] != true.results["map"]).all()
    assert permuted.trials.drop(columns="seconds").equals(true.trials.drop(columns="seconds"))
    assert true.record.ensembles["d"].members
    # An artefact's name is a hash of its weights, thresholds, calibration and members.
    assert permuted.record.artefacts == true.record.artefacts
    assert served.shipped(permuted.record, "d").key == served.shipped(true.record, "d").key


def test_a_winner_whose_final_runs_all_fail_replaces_nothing(tmp_path):
    drive(tmp_path, trials=1)
    before, weights = load_results(tmp_path), files_of(load_predictor(tmp_path))
    drive(tmp_path, trials=8, do=failing(lambda job: job.kind == "final"))
    assert load_results(tmp_path).results.equals(before.results)
    with pytest.warns(UserWarning, match=r"is better on validation.*--retry-failed"):
        assert files_of(load_predictor(tmp_path)) == weights
    drive_request(out=tmp_path, retry_failed=True)
    assert load_results(tmp_path).best["valid_map"][0] > before.best["valid_map"][0]


def test_where_the_first_seed_fails_the_next_is_served_and_is_made_again(tmp_path):
    drive(tmp_path, trials=1, seeds=3, do=failing(lambda job: job.key.seed == 0))
    assert load_predictor(tmp_path / "models/synthetic_tree/mlp").manifest.members[0].seed == 1
    assert "Worst labels" in build_report(tmp_path).read_text()
    for kind in "models", "artefacts":
        shutil.rmtree(tmp_path / kind)
    assert [job.seed for job in drive_request(out=tmp_path)] == [1]
    assert load_predictor(tmp_path).manifest.members[0].seed == 1


def test_the_report_and_predict_and_the_terminal_name_one_predictor(tmp_path):
    drive(tmp_path, models=["mlp"], trials=1, seeds=1)
    drive(tmp_path, models=["kernel"], trials=1, seeds=1, flags={"save_models": False})
    with pytest.warns(UserWarning, match="of kernel is better on validation"):
        assert load_predictor(tmp_path).manifest.models == "mlp"
    assert "--model mlp" in build_report(tmp_path).read_text()
    assert "`predict` uses MLP. There is no ensemble, because" in run_here("report", tmp_path)[0]


def with_scores_at_the_rung(scores, doomed=()):
    """Each trial reaches the rung with its score, and a doomed one fails after that."""

    def do(scheduler, job, _):
        results = {"epochs": 1, "best_epoch": 1, "score": scores[job.trial], "rungs": {1: scores[job.trial]}}
        if not scheduler.survives(job, Outcome(job.entry(state="pruned", **results), "at rung")):
            return Outcome(job.entry(state="pruned", **results))
        return Outcome(job.failure("diverged") if job.trial in doomed else job.entry(state="complete", **results))

    return do


def test_a_failed_trial_prunes_no_other(tmp_path):
    drive(tmp_path, trials=6, seeds=0, do=with_scores_at_the_rung([10, 10, 50, 90, 90, 40], doomed=[3, 4]))
    assert list(load_results(tmp_path).trials["state"][3:]) == ["failed", "failed", "complete"]


def test_a_trial_that_could_win_is_not_pruned_by_rivals_that_have_not_finished(tmp_path):
    scored, waiting = with_scores_at_the_rung([10, 90, 90, 50], doomed=[1, 2]), []

    def do(scheduler, job, dataset):
        if job.trial == 0:  # the other three run side by side, and all reach the rung before any ends
            waiting.extend(scored(scheduler, other, dataset) for other, _, _ in scheduler.running.values())
        return waiting[job.trial]

    drive(tmp_path, seeds=0, slots=4, do=do)
    (setting,) = read_record(tmp_path).settings.values()
    assert (setting.best.trial, setting.best.state) == (3, "complete")


def test_a_bare_resume_remembers_what_to_keep(tmp_path):
    space = write_space(tmp_path, models=["linear", "kernel"], trials=1)
    drive_request(out=tmp_path / "none", space=space, save_models=False)
    drive_request(out=tmp_path / "two", space=space, ensemble_size=2)
    assert not drive_request(out=tmp_path / "none") + drive_request(out=tmp_path / "two")
    assert not list((tmp_path / "none").rglob("*.safetensors"))
    assert {job.kind for job in drive_request(out=tmp_path / "none", save_models=True)} == {
        "trial",
        "final",
        "selection",
        "ensemble",
    }


def table(path, **columns):
    rows = {"x": np.arange(40.0) % 7, "z": np.arange(40) / 3, "g": np.arange(40) // 2, "y": ["a", "b"] * 20} | columns
    pd.DataFrame(rows).to_csv(path, index=False)
    return {"name": "t", "train": path, "label_column": "y"}


def test_other_column_names_or_groups_are_other_data(tmp_path):
    source = table(tmp_path / "t.csv") | {"valid": tmp_path / "t.csv", "test": tmp_path / "t.csv"}
    drive(tmp_path / "run", trials=1, datasets=[source | {"ignore_columns": ["g"]}])
    with pytest.raises(InputError, match=r"t has changed .*\(groups\)"):
        drive(tmp_path / "run", trials=1, datasets=[source | {"group_column": "g"}])
    (tmp_path / "t.csv").write_text((tmp_path / "t.csv").read_text().replace("x,z", "w,z"))
    with pytest.raises(InputError, match=r"t has changed .*\(columns\)"):
        drive(tmp_path / "run", trials=1, datasets=[source | {"ignore_columns": ["g"]}])


def test_data_may_change_until_something_has_succeeded(tmp_path):
    drive(tmp_path / "run", trials=1, datasets=[table(tmp_path / "t.csv")], do=failing(lambda job: True))
    drive(tmp_path / "run", trials=1, datasets=[table(tmp_path / "t.csv", x=np.arange(40.0) % 5)])
    assert len(load_results(tmp_path / "run").results) == 2


def test_more_folds_than_groups_are_refused(tmp_path):
    source = table(tmp_path / "t.csv", g=np.arange(40) // 8) | {"group_column": "g"}
    with pytest.raises(InputError, match="which lie in 4 groups, cannot make 5 folds"):
        drive(tmp_path / "run", datasets=[source], folds=5)
    assert not (tmp_path / "run").exists()


ABLATION = """
from tune_hmc.models.mbm import MBM

SCALE = 1

class Same(MBM):
    pass

class Scaled(MBM):
    space = {"layers": 2}

    def forward(self, features):
        return SCALE * super().forward(features)
"""


def test_a_subclass_gets_its_parents_space_and_trials(tmp_path):
    (own := tmp_path / "own.py").write_text(ABLATION)
    sections = {"per_model": {"mbm": {"volume_temperature": {"min": 2, "max": 9}, "layers": 1}}}
    drive(tmp_path / "run", models=["mbm", f"{own}:Same", f"{own}:Scaled"], trials=7, seeds=0, **sections)
    trials = dict(list(load_results(tmp_path / "run").trials.groupby("model")))
    same, parent = (trials[name].drop(columns=["model", "seconds"]).reset_index(drop=True) for name in ("Same", "mbm"))
    assert same.equals(parent)
    assert (set(trials["Scaled"]["layers"]), trials["Scaled"]["volume_temperature"].nunique() > 1) == ({2}, True)


def test_an_edit_counts_for_every_model_of_its_file(tmp_path):
    (own := tmp_path / "own.py").write_text(ABLATION)
    drive(tmp_path / "run", models=[f"{own}:Same", f"{own}:Scaled"], trials=1, seeds=1)
    own.write_text("import math\n" + ABLATION.replace("SCALE = 1", "SCALE = math.e"))
    assert drive(tmp_path / "run", models=[f"{own}:Same"], trials=1, seeds=1)
    assert load_predictor(tmp_path / "run", model=f"{own}:Same").manifest.models == "Same"
    with pytest.raises(InputError, match="has changed since this model was trained"):
        load_predictor(tmp_path / "run", model=f"{own}:Scaled")


def test_only_learners_that_use_a_gpu_get_a_share_of_one(tmp_path):
    on_the_cpu = lambda scheduler, job, dataset: really(scheduler, replace(job, gpu_share=0), dataset)  # noqa: E731
    jobs = drive(tmp_path, models=["mlp", "kernel"], trials=1, slots=4, gpus=1, do=on_the_cpu, ensemble_size=4)
    assert {(job.model.name, job.gpu_share) for job in jobs} == {("mlp", 0.25), ("kernel", 0), ("ensemble", 0)}


@pytest.mark.parametrize("pays", [False, True])
def test_small_batches_get_trials_only_as_they_earn_them(tmp_path, pays):
    def scored(_, job, __):
        gain = -np.log2(job.configuration["batch_size"]) if pays else 0
        return Outcome(job.entry(state="complete", epochs=1, score=50 + gain + job.configuration["lr"]))

    parameters = TINY_SPACE["parameters"] | {"batch_size": {"values": [4, 8, 16, 32, 64], "start": 64}}
    jobs = drive(tmp_path, do=scored, parameters=parameters, trials=60, seeds=0, weigh_cost=True)
    # Not the median, since a third of the trials are always cheaper than the best.
    assert mode(job.configuration["batch_size"] for job in jobs[30:]) == (4 if pays else 64)


def test_a_dry_run_counts_only_the_work_that_is_left(tmp_path):
    drive(tmp_path, models=["mlp", "mvm"], stop_after=8)
    assert "Left to do: 3 search runs, 2 final runs" in dry_run(Request(out=tmp_path))
    drive_request(out=tmp_path)
    assert "Compute, roughly: 0 s on one CPU core" in dry_run(Request(out=tmp_path))


def test_own_data_gets_best_unless_models_are_named(tmp_path):
    (table := tmp_path / "rows.csv").write_text(
        "x,labels\n" + "".join(f"{n * 7 % 11}.5,a/{'bc'[n % 2]}\n" for n in range(40))
    )
    own = {"datasets": [table], "label_column": "labels", "gpus_per_trial": 0}
    assert "taking `best`" in dry_run(Request(**own))
    assert "taking `laptop`, since no GPU is in use. For the best" in dry_run(Request(**own, models=["mlp", "mvm"]))
    assert "best" not in dry_run(Request(datasets=["digits"], gpus_per_trial=0)).partition("\n")[0]
