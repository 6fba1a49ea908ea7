"""`extends`, `when`, `sweep`, and the shares of the rows and of the taxonomy."""

import numpy as np
import pandas as pd
import pytest
import yaml

from tests.driving import drive, drive_request
from tests.helpers import ROOT
from tune_hmc import InputError, build_report, load_dataset, load_results
from tune_hmc.data.taxonomy import Taxonomy
from tune_hmc.learners.device import CPU
from tune_hmc.learners.parameters import setting_parameters
from tune_hmc.learners.registry import LEARNERS, ModelSpec
from tune_hmc.prediction.saving import files_of, from_files
from tune_hmc.search.driver import dry_run
from tune_hmc.search.request import Request
from tune_hmc.spaces.hyperparameters import PLAIN
from tune_hmc.spaces.space import load_preset, load_space, preset_names
from tune_hmc.training.final import final_run
from tune_hmc.training.jobs import Outcome
from tune_hmc.training.phases import Share, phase_data

DAG = load_dataset("synthetic_dag")
CONDITIONAL = {
    "layers": [1, 2, 3],
    "layer_norm": {"values": [False, True], "when": {"layers": [2, 3]}},
    "dropout": {"values": [0.1, 0.2], "when": {"layer_norm": True}},
    "hidden_dim": [4, 8],
}


def extending(folder, preset, **keys):
    (folder / "space.yaml").write_text(yaml.safe_dump({"extends": preset, **keys}))
    return load_space(folder / "space.yaml")


def domains(space, model):
    return setting_parameters(space, "enron", ModelSpec(model), 1, "")


@pytest.mark.parametrize("preset", preset_names())
def test_a_file_that_only_extends_a_preset_searches_as_that_does(tmp_path, preset):
    own, original = extending(tmp_path, preset), load_preset(preset)
    assert (own.protocol, own.trials, own.suits) == (original.protocol, original.trials, original.suits)
    assert all(domains(own, model) == domains(original, model) for model in LEARNERS)


@pytest.mark.parametrize("preset", ["laptop", "paper-best"])
def test_what_a_file_says_of_a_hyperparameter_holds_against_all_the_presets_sections(tmp_path, preset):
    own = extending(tmp_path, preset, trials=2, parameters={"lr": 0.5}, per_model={"mbm, mbm-t": {"layers": 5}})
    assert (own.trials, own.max_work) == (2, None)
    for model, changes in ("mbm-t", {"lr": [0.5], "layers": [5]}), ("mvm", {"lr": [0.5]}):
        before = domains(load_preset(preset), model)
        assert {name: d.choices for name, d in domains(own, model).items() if d != before.get(name)} == changes


def scored(_, job, __):
    return Outcome(job.entry(state="complete", epochs=1, best_epoch=1, score=job.trial % 7, valid_map=1))


@pytest.mark.parametrize("method", ["grid", "auto", "tpe", "random"])
def test_a_conditional_hyperparameter_is_only_in_the_trials_where_it_counts(tmp_path, method):
    jobs = drive(tmp_path, do=scored, parameters=CONDITIONAL, method=method, trials=30, seeds=0, weigh_cost=True)
    tried = [job.configuration for job in jobs]
    for configuration in tried:
        assert ("layer_norm" in configuration) == (configuration["layers"] > 1)
        assert ("dropout" in configuration) == configuration.get("layer_norm", False)
    if method in ("grid", "auto"):
        assert len(tried) == len({frozenset(each.items()) for each in tried}) == 2 * (1 + 2 * 3)
    assert "where layers is 2 or 3" in build_report(tmp_path).with_name("methods.md").read_text()


def test_a_condition_that_is_the_same_in_every_trial_is_settled(tmp_path):
    space = extending(tmp_path, "demo", parameters=CONDITIONAL, per_model={"mlp": {"layers": 1}, "mvm": {"layers": 2}})
    assert not {"layer_norm", "dropout"} & domains(space, "mlp").keys()
    assert (domains(space, "mvm")["layer_norm"].when, domains(space, "mvm")["dropout"].when) == (
        None,
        {"layer_norm": [True]},
    )


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"extends": "lapotp"}, "unknown preset 'lapotp'"),
        ({"parameters": {"lr": {"value": 1, "when": {"layer": 2}}}}, "no model has a parameter 'layer'"),
        ({"per_model": {"mlp": {"lr": {"value": 1, "when": {"layer": 2}}}}}, "`when` names 'layer'"),
        ({"per_model": {"mlp": {"dropout": {"value": 0.1, "when": {"activation": "rleu"}}}}}, "`when` of dropout"),
        ({"per_model": {"mlp": {"dropout": {"value": 0.1, "when": {"lr": 0.01}}}}}, "a range of fractions"),
        ({"parameters": CONDITIONAL | {"layers": {"values": [1, 2], "when": {"dropout": 0.1}}}}, "in a circle"),
        ({"sweep": {"width": [1]}}, "no model has a parameter 'width'"),
        ({"sweep": {"volume_temperature": [1]}}, "none of these models has"),
        ({"sweep": {"train_share": [0.5, 2]}}, "sweep of mlp: train_share"),
        ({"sweep": {"hidden_dim": []}}, "sweep.hidden_dim"),
    ],
)
def test_a_bad_space_is_refused_before_any_trial(tmp_path, keys, message):
    with pytest.raises(InputError, match=message):
        drive(tmp_path / "run", **keys)
    assert not (tmp_path / "run").exists()


def test_a_sweep_tunes_each_model_at_each_value_and_can_be_extended(tmp_path):
    run = tmp_path / "run"
    keys = {"models": ["mlp", "thick", "prior"], "variants": {"thick": {"model": "mbm", "layers": 2}}, "trials": 2}
    drive(run, sweep={"hidden_dim": [2, 32]}, stop_after=5, **keys)
    drive_request(out=run)
    added = drive(run, sweep={"hidden_dim": [2, 8, 32]}, **keys)
    assert {job.model.name for job in added} == {"mlp[hidden_dim=8]", "thick[hidden_dim=8]"}
    results = load_results(run)
    assert set(results.trials.query("model == 'thick[hidden_dim=8]'")[["hidden_dim", "layers"]].itertuples(False)) == {
        (8, 2)
    }

    report = build_report(run, control="mlp").parent
    table = pd.read_csv(report / "tables/sweep.csv")
    assert list(table) == ["dataset", "model", "factor", "value", "metric", "mean", "standard_error"]
    means = table.query("metric == 'map'").set_index(["model", "value"])["mean"]
    assert len(means) == 6
    assert means["mlp", 8] == pytest.approx(results.results.query("model == 'mlp[hidden_dim=8]'")["map"].mean())
    gaps = pd.read_csv(report / "tables/sweep_differences.csv").query("metric == 'map'").set_index("value")
    assert gaps["difference"].to_dict() == pytest.approx((means["thick"] - means["mlp"]).to_dict())
    assert all((report / name).exists() for name in ("sweep_map.pdf", "sweep_cv.svg", "boxes.png"))
    drive_request(space=report / "best.yaml", out=tmp_path / "again", ensemble_size=0)
    assert sorted(load_results(tmp_path / "again").results["map"]) == sorted(results.results["map"])


@pytest.mark.parametrize("path", sorted((ROOT / "experiments").glob("*.yaml")), ids=lambda path: path.stem)
def test_the_shipped_experiments_can_be_planned(tmp_path, path):
    assert "Compute, roughly" in dry_run(Request(space=path, out=tmp_path))


@pytest.mark.parametrize("phase", ["search", "final"])
def test_a_smaller_share_of_the_rows_lies_within_a_larger_one(phase):
    everything = np.arange(100, 400)
    small, large, other = (set(Share(*draw).taken_from(everything, 400)) for draw in ((0.1, 0), (0.5, 0), (0.1, 1)))
    assert (len(small), small < large, small == other) == (30, True, False)
    whole, part = (phase_data(DAG, phase, PLAIN, CPU, share) for share in (None, Share(0.25, 0)))
    assert (len(part.training), len(part.held_out)) == (np.ceil(len(whole.training) / 4), len(whole.held_out))
    assert part.preparation != whole.preparation  # it too has seen only those rows


@pytest.mark.parametrize("seed", range(3))
def test_a_partly_known_taxonomy_has_only_what_follows_from_its_edges(seed):
    small, large = (DAG.taxonomy.partly_known(share, seed) for share in (0.3, 0.7))
    assert set(small.named_edges) < set(large.named_edges) < set(DAG.taxonomy.named_edges)
    assert len(small.named_edges) == round(0.3 * len(DAG.taxonomy.named_edges))
    afresh = Taxonomy.from_edges(large.named_edges, large.labels)
    pairs, expected = ({(each.labels[a], each.labels[b]) for a, b in each.pairs.T} for each in (large, afresh))
    assert pairs == expected
    assert dict(zip(large.labels, large.levels, strict=True)) == dict(zip(afresh.labels, afresh.levels, strict=True))


@pytest.mark.parametrize("share", [0, 0.5])
@pytest.mark.parametrize("name", ["mbm-t", "mvm-t", "mhm-t", "chmcnn", "hmcn-f", "label-tree"])
def test_a_model_trains_and_loads_with_part_of_the_taxonomy(name, share):
    steered = {"target_cv": 0.1, "max_sampled_pairs": 50} if name == "mbm-t" else {}
    hyper = LEARNERS[name].Hyper(epochs=2, taxonomy_share=share, train_share=0.5, **steered)
    run = final_run(DAG, ModelSpec(name), hyper, seed=1, device=CPU)
    assert run.metrics["cv"] > 0  # by the whole taxonomy, so even C-HMCNN has violations
    assert from_files(files_of(run.predictor)).raw_scores(run.sample) == pytest.approx(run.tested, abs=1e-4)
