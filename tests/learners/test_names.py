"""The model that finds labels' names in a text."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from tests.catalogue import tune
from tune_hmc import InputError, load_predictor, load_results, refit_predictor
from tune_hmc.learners.classic import matching, scoring

N_LABELS = 300


def records(n_rows, seed, labels=range(N_LABELS)):
    """Each has its label's name, one word of another's, and a name that is common and means nothing."""
    random = np.random.RandomState(seed)
    own = random.choice(labels, n_rows)
    titles = [
        f"first{label} second{label} first{random.randint(1, N_LABELS)} first0 second0 filler{random.randint(99)}"
        for label in own
    ]
    return pd.DataFrame({"title": titles, "category": [f"g{label % 4}/n{label}" for label in own]})


@pytest.fixture(scope="module")
def run_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("names")
    lines = "".join(f"g{label % 4}/n{label},first{label} second{label}\n" for label in range(N_LABELS))
    (folder / "names.csv").write_text(f"label,name\n{lines}")
    return tune(folder, records(600, 0), ["names", "prior"], label_names=folder / "names.csv", text_columns="title")


def test_finds_are_those_of_the_plain_products(monkeypatch):
    rows, terms = sparse.random_array((50, 30), density=0.3, rng=0), sparse.random_array((30, 9), density=0.1, rng=1)
    monkeypatch.setattr(scoring, "ROWS_AT_ONCE", 7)
    found = matching.find(rows.tocsr(), terms.tocsr())
    coverage = (rows.toarray() > 0) @ terms.toarray()
    assert len(found.rows) == (coverage >= matching.LEAST_COVERAGE).sum() > 0
    np.testing.assert_allclose(found.coverage, coverage[found[:2]], rtol=1e-5)
    np.testing.assert_allclose(found.emphasis, (rows @ terms).toarray()[found[:2]], rtol=1e-5)
    monkeypatch.setattr(matching, "MAX_FINDS_IN_A_ROW", 1)
    best = matching.find(rows.tocsr(), terms.tocsr())
    assert list(best.rows) == sorted(set(found.rows))
    np.testing.assert_allclose(best.coverage, coverage.max(1)[best.rows], rtol=1e-5)


def test_it_learns_which_finds_to_trust_and_survives_a_refit(run_folder, tmp_path):
    scores = load_results(run_folder).results.set_index("model")["map"]
    assert scores["names"] > 90 > 50 > scores["prior"]
    for predictor in load_predictor(run_folder), refit_predictor(run_folder, out=tmp_path / "refit", quiet=True):
        new = records(200, 1)
        new = new[new["category"].isin(predictor.taxonomy.labels)]
        assert (predictor.predict(new, leaves=True).str[0] == new["category"]).mean() > 0.95


def test_without_names_it_is_left_out(tmp_path):
    run = tune(tmp_path, records(100, 0), ["names", "prior"])
    assert "--label-names" in load_results(run).record.run.left_out["items / names"]
    with pytest.raises(InputError, match="--label-names"):
        tune(tmp_path / "run", records(100, 0), ["names"])
