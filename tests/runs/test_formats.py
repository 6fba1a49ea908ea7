"""A run folder of format 1 must open in every later release. Never regenerate it; add one per new format."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from sklearn.metrics import average_precision_score

from tune_hmc import InputError, build_report, load_dataset, load_predictor, load_results

FORMAT_1 = Path(__file__).parent / "format_1"


def test_the_record_opens_whole(tmp_path):
    results = load_results(FORMAT_1)
    assert [len(frame) for frame in (results.trials, results.results, results.best, results.ensembles)] == [2, 2, 1, 1]
    assert "MBM-T" in build_report(FORMAT_1, out=tmp_path).read_text()


def test_the_predictor_still_gives_its_recorded_score():
    dataset, results = load_dataset("synthetic_tree"), load_results(FORMAT_1)
    scores = load_predictor(FORMAT_1).scores(dataset.test.features, coherent=False)
    found = 100 * average_precision_score(dataset.test.labels.toarray(), scores, average="samples")
    assert found == pytest.approx(results.results["map"][0], abs=0.01)


def test_a_later_format_is_refused(tmp_path):
    shutil.copy(FORMAT_1 / "record.sqlite", tmp_path)
    with closing(sqlite3.connect(tmp_path / "record.sqlite")) as connection:
        connection.execute("PRAGMA user_version = 99")
    with pytest.raises(InputError, match="format 99; upgrade"):
        load_results(tmp_path)
