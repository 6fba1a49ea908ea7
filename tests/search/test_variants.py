"""Named variants, and what a user's own model may bring."""

import pandas as pd
import pytest

from tests.driving import drive, drive_request
from tests.helpers import ROOT, run_here
from tune_hmc import InputError, build_report, load_dataset, load_predictor, load_results, refit_predictor

BOOSTED = f"{ROOT}/examples/my_learner.py:Boosted"
OWN_OPTIMISER = """
import torch
from tune_hmc.models.mlp import MLP

class Frozen(MLP):
    def optimiser(self, groups, hyper):
        return torch.optim.SGD(groups, lr=0.0)

class OneEpoch(MLP):
    def schedule(self, optimiser, steps_per_epoch):
        return torch.optim.lr_scheduler.LambdaLR(optimiser, lambda step: float(step < steps_per_epoch))
"""


def test_a_variant_differs_from_its_base_only_in_what_it_names(tmp_path):
    variants = {"cold & small": {"model": "mbm", "volume_temperature": 1, "hidden_dim": [4]}}
    drive(tmp_path / "run", models=["mbm", *variants], variants=variants, per_model={"mbm": {"dropout": 0.1}}, seeds=1)
    trials = load_results(tmp_path / "run").trials
    base, variant = (trials[trials["model"] == name].reset_index() for name in ("mbm", *variants))
    assert base[["lr", "dropout"]][:3].equals(variant[["lr", "dropout"]][:3])
    assert (len(variant), set(variant["hidden_dim"]), set(variant["volume_temperature"])) == (len(base), {4}, {1})
    assert load_predictor(tmp_path / "run", model="cold & small").manifest.models == "cold & small"
    report = build_report(tmp_path / "run", control="cold & small").parent
    assert set(pd.read_csv(report / "tables/differences.csv")["control"]) == {"cold & small"}
    assert not drive_request(out=tmp_path / "run")
    drive_request(space=report / "best.yaml", out=tmp_path / "again")
    assert load_results(tmp_path / "again").results["map"].equals(load_results(tmp_path / "run").results["map"])


@pytest.mark.parametrize(
    ("variants", "message"),
    [
        ({"mvm": {"model": "mbm"}}, "cannot be named 'mvm'"),
        ({"a": {"model": "mlp", "volume_temperature": 1}}, "a: no parameter 'volume_temperature'"),
        ({"a": {"model": "mbn"}}, "unknown model 'mbn'"),
        ({"a": {"model": "b"}, "b": {"model": "mlp"}}, "varies another variant"),
        ({"a": {"lr": 1}}, "variants.a.model"),
    ],
)
def test_a_bad_variant_is_named(tmp_path, variants, message):
    with pytest.raises(InputError, match=message):
        drive(tmp_path, variants=variants)


def test_a_model_brings_its_own_optimiser_or_schedule(tmp_path):
    (own := tmp_path / "own.py").write_text(OWN_OPTIMISER)
    drive(tmp_path / "run", models=["mlp", f"{own}:Frozen", f"{own}:OneEpoch"], trials=1, seeds=0)
    plain, frozen, one_epoch = (setting.best for setting in load_results(tmp_path / "run").settings)
    assert (len(set(frozen.scores)), len(set(one_epoch.scores)), len(set(plain.scores))) == (1, 1, 3)
    assert one_epoch.scores[0] == pytest.approx(plain.scores[0], abs=0.01)
    assert plain.losses == sorted(plain.losses, reverse=True)
    assert len(plain.losses) == 3


@pytest.mark.slow
def test_a_users_learner_joins_the_ensemble_and_its_code_must_be_named(tmp_path):
    variants = {"shallow": {"model": BOOSTED, "depth": 4}}
    budget = {"trials": 1, "seeds": 1, "max_epochs": 6, "ensemble_size": 4}
    drive(tmp_path / "run", datasets=["digits"], models=["mlp", "shallow", BOOSTED], variants=variants, **budget)
    with pytest.raises(InputError, match=r"--code FILE\.py:Boosted"):
        load_predictor(tmp_path / "run", model="ensemble")
    ensemble = load_predictor(tmp_path / "run", model="ensemble", code=[BOOSTED])
    assert any(member.model_code for member in ensemble.manifest.members)
    tested = load_results(tmp_path / "run").record.ensembles["digits"].metrics["map"]
    assert ensemble.evaluate("digits:test").metrics["map"] == pytest.approx(tested)
    refit_predictor(tmp_path / "run", model="shallow", code=[BOOSTED], out=tmp_path / "refit", quiet=True)
    run_here("predict", tmp_path / "refit", "digits:test", "--code", BOOSTED, "--out", tmp_path / "out.csv")
    assert len(pd.read_csv(tmp_path / "out.csv")) == len(load_dataset("digits").test)
