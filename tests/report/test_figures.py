"""Each figure's points against the record that they were drawn from."""

import numpy as np
import pytest

from tests.helpers import ROOT
from tune_hmc import load_results
from tune_hmc.report.figures import plots
from tune_hmc.runs.served import shipped


@pytest.fixture(scope="module")
def results():
    return load_results(ROOT / "docs/run-best", datasets=["imclef07a", "enron"])


def panels(picture):
    return [(axes.get_title(), axes.lines) for axes in picture.figure.axes if axes.lines]


def test_acceptance_shows_only_what_was_measured(results):
    for dataset, (found, promised) in panels(plots.acceptance(results)):
        recorded = shipped(results.record, dataset).job.usage.acceptance
        assert found.get_xydata().tolist() == [[line["accepted"], line["accuracy"]] for line in recorded]
        assert (found.get_linestyle(), promised.get_linestyle()) == ("None", "None")


def test_a_point_against_the_width_is_a_trial(results):
    trials = results.trials
    for dataset, lines in panels(plots.against_width(results, "valid_cv", "CV")):
        recorded = trials.loc[trials["dataset"] == dataset, ["hidden_dim", "valid_cv"]].to_numpy().tolist()
        assert all(point in recorded for line in lines for point in line.get_xydata().tolist())


def test_a_pruned_trial_does_not_speak_for_its_width():
    results = load_results(ROOT / "docs/run", datasets=["diatoms"], models=["chmcnn"])
    assert set(results.trials.query("hidden_dim == 128")["state"]) == {"pruned"}
    ((_, (line,)),) = panels(plots.against_width(results, "valid_map", "MAP"))
    assert line.get_xdata().tolist() == [256, 512]


def test_convergence_falls_in_steps_to_the_winner():
    results = load_results(ROOT / "docs/run-best", datasets=["enron"], models=["mlp"])
    scores = results.trials["score"]
    ((_, (line,)),) = panels(plots.progress(results))
    assert line.get_drawstyle() == "steps-post"
    assert np.allclose(line.get_ydata(), scores.max() - scores.cummax().ffill())


def test_the_ensembles_gain_is_that_of_its_selections(results):
    for dataset, (singles, ensemble) in panels(plots.ensemble_gain(results)):
        selections = results.record.selections[dataset]
        assert ensemble.get_xydata().tolist() == [[s.searched_seconds / 60, s.unseen_score] for s in selections]
        assert set(singles.get_ydata()) <= set(results.trials["score"])
