"""The default search method, on made-up scores."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.driving import drive
from tests.helpers import TINY_SPACE
from tune_hmc import load_results
from tune_hmc.report.methods import methods
from tune_hmc.runs.record_file import read_record
from tune_hmc.spaces import portfolio
from tune_hmc.spaces.domain import Domain
from tune_hmc.spaces.space import parse_space
from tune_hmc.support.errors import InputError
from tune_hmc.training.jobs import Outcome

WIDE = {"lr": {"min": 1e-5, "max": 0.1, "distribution": "log_uniform_values"}, "dropout": {"min": 0, "max": 0.9}}
AUTO = {"method": "auto", "seeds": 0}


def scored(_, job, __):
    """Far from anything in the portfolio."""
    return Outcome(job.entry(state="complete", epochs=1, score=-abs(job.configuration.get("dropout", 0) - 0.8) + 1))


def configurations(jobs, dataset=None):
    return [job.configuration for job in jobs if dataset in (None, job.dataset)]


def test_it_is_the_default_and_chooses_rungs_unless_they_are_given():
    assert parse_space({}, "").protocol.method == "auto"
    assert parse_space({"max_epochs": 40}, "").protocol.rungs
    for keys in {"rungs": []}, {"method": "tpe"}, {"max_epochs": 3}:
        assert not parse_space(keys, "").protocol.rungs


def test_it_begins_with_the_portfolio_under_any_starts(tmp_path):
    first, second, *_ = ({name: known[name] for name in WIDE} for known in portfolio.learnt("mlp"))
    assert configurations(drive(tmp_path / "a", do=scored, parameters=WIDE, trials=2, **AUTO)) == [first, second]
    started = WIDE | {"dropout": WIDE["dropout"] | {"start": 0.85}}
    assert configurations(drive(tmp_path / "b", do=scored, parameters=started, trials=1, **AUTO)) == [
        first | {"dropout": 0.85}
    ]


@pytest.mark.parametrize("wanted", [True, False])
def test_a_space_can_do_without_the_portfolio_and_the_methods_say_so(tmp_path, wanted):
    started = {"lr": WIDE["lr"] | {"start": 1e-3}, "dropout": WIDE["dropout"] | {"start": [0.1, 0.4, 0.7]}}
    tried = configurations(drive(tmp_path, do=scored, parameters=started, trials=10, portfolio=wanted, **AUTO))
    assert [configuration["dropout"] for configuration in tried[:3]] == [0.1, 0.4, 0.7]
    assert any({name: known[name] for name in WIDE} in tried for known in portfolio.learnt("mlp")) == wanted
    assert ("from a portfolio" in methods(load_results(tmp_path))[0]) == wanted


def test_it_leaves_a_misleading_portfolio_behind(tmp_path):
    drive(tmp_path, do=scored, parameters=WIDE, trials=40, **AUTO)
    assert load_results(tmp_path).best["dropout"].item() == pytest.approx(0.8, abs=0.03)


@pytest.mark.parametrize("slots", [1, 5])
def test_no_configuration_runs_twice(tmp_path, slots):
    small = {"layers": {"min": 1, "max": 3}, "activation": ["relu", "gelu"], "layer_norm": [True, False]}
    jobs = drive(tmp_path, do=scored, parameters=small, trials=50, slots=slots, stop_after=4, **AUTO)
    jobs += drive(tmp_path, do=scored, parameters=small, trials=50, slots=slots, **AUTO)
    assert len({tuple(job.configuration.items()) for job in jobs}) == len(jobs) == 12


@pytest.mark.parametrize(("keys", "sharing"), [({"sharing": True}, True), ({"sharing": False}, False), ({}, False)])
def test_a_study_tries_what_has_won_on_another_dataset_only_if_asked(tmp_path, keys, sharing):
    shared = {"do": scored, "parameters": WIDE, **keys, **AUTO}
    drive(tmp_path, datasets=["digits"], trials=30, **shared)
    winner = read_record(tmp_path).settings["digits", "mlp"].best.configuration
    assert (winner in configurations(drive(tmp_path, datasets=["synthetic_dag"], trials=6, **shared))) == sharing


def test_an_interrupted_grid_of_siblings_equals_an_uninterrupted_one(tmp_path):
    grid = {"do": scored, "parameters": WIDE, "datasets": ["digits", "synthetic_dag"], "trials": 20, **AUTO}
    grid["sharing"] = True
    pieces = [job for stop in (7, 16, None) for job in drive(tmp_path / "pieces", stop_after=stop, **grid)]
    assert configurations(pieces) == configurations(drive(tmp_path / "whole", **grid))


def test_a_run_that_began_with_tpe_keeps_it(tmp_path, monkeypatch):
    drive(tmp_path, method="tpe", trials=1, seeds=0)
    monkeypatch.delitem(TINY_SPACE, "method", raising=False)
    assert len(drive(tmp_path, trials=2, seeds=0)) == 1
    assert [setting.entry.protocol.method for setting in read_record(tmp_path).settings.values()] == ["tpe"]


def test_a_run_that_began_with_sharing_keeps_it(tmp_path):
    drive(tmp_path, sharing=True, trials=1, **AUTO)
    assert len(drive(tmp_path, trials=2, **AUTO)) == 1
    assert [setting.entry.protocol.sharing for setting in read_record(tmp_path).settings.values()] == [True]
    with pytest.raises(InputError, match="sharing was True, and is now False"):
        drive(tmp_path, sharing=False, trials=3, **AUTO)


@settings(max_examples=200, derandomize=True)
@given(
    st.sampled_from([[1, 8, 64], [0, 0.5], [True, False], ["a", "b"], ["a", 2], {"min": 1, "max": 5}, *WIDE.values()]),
    st.none() | st.booleans() | st.integers(0, 999) | st.floats(0, 999) | st.sampled_from("abc"),
)
def test_the_nearest_value_is_in_the_domain_and_is_its_own_nearest(written, value):
    domain = Domain.model_validate(written)
    assert (found := domain.nearest(value)) in domain
    assert domain.nearest(found) == found
