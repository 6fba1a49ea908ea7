"""The interval of a difference on one dataset."""

import numpy as np
import pandas as pd
import pytest

from tests.driving import drive
from tune_hmc import build_report, load_results
from tune_hmc.report.statistics.differences import half_width
from tune_hmc.runs.packing import unpacked


@pytest.mark.parametrize("n_seeds", [3, 10])
@pytest.mark.parametrize(
    ("by_row", "by_seed"), [(0, 0), (0, 1), (10, 0), (10, 1)], ids=["identical", "seeds", "rows", "both"]
)
def test_it_covers_the_true_difference_about_95_times_in_100(n_seeds, by_row, by_seed):
    random, n_rows, covered = np.random.RandomState(0), 200, []
    for _ in range(1000):
        shared = 100 * random.beta(2, 1, n_rows)
        ours, theirs = (
            shared
            + by_row * random.randn(n_rows)
            + by_seed * random.randn(n_seeds, 1)
            + 8 * random.laplace(size=(n_seeds, n_rows))
            for _ in range(2)
        )
        covered.append(abs(ours.mean() - theirs.mean()) <= half_width(ours, theirs))
    assert 0.925 < np.mean(covered) < 0.995


def test_a_run_keeps_its_rows_scores_and_the_report_uses_them(tmp_path):
    drive(tmp_path, models=["mlp", "twin", "prior"], variants={"twin": {"model": "mlp"}}, trials=1, max_epochs=20)
    (final, _) = load_results(tmp_path).record.settings["synthetic_tree", "mlp"].results
    means = {name: np.nanmean(unpacked(text)) for name, text in final.by_row.items()}
    assert means == pytest.approx({name: final.metrics[name] for name in means}, abs=0.02)
    assert {"map", "cv", "h_f1", "ndcg_at_5"} <= means.keys()
    found = pd.read_csv(build_report(tmp_path).parent / "tables/differences.csv")
    assert list(found) == ["dataset", "model", "control", "metric", "difference", "low", "high"]
    found = found.query("metric == 'map' and control == 'mlp'").set_index("model")
    assert found.loc["prior", "high"] < 0 == found.loc["twin", "difference"]
