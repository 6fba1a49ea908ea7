"""Paths, confidence, comparisons, refits and reviews, on a catalogue whose rows each lie on one path."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.catalogue import catalogue, tune
from tests.helpers import run_here
from tune_hmc import InputError, load_dataset, load_predictor, refit_predictor, review_labels
from tune_hmc.data.decisions import Decisions
from tune_hmc.data.taxonomy import Taxonomy
from tune_hmc.data.walks import Walks
from tune_hmc.models.links import Linked
from tune_hmc.prediction.rules import Rules, Wanted

NEW = catalogue(4000, seed=1)


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    NEW.to_csv(folder / "new.csv", index=False)
    tune(folder, catalogue(4000), models=["linear", "mlp"])
    return folder


@given(st.lists(st.tuples(st.integers(0, 7), st.integers(0, 7))), st.integers(0, 99))
def test_walks_agree_with_the_ancestor_pairs(edges, seed):
    taxonomy = Taxonomy.from_edges([(str(a), str(b)) for a, b in edges if a < b], "01234567")
    scores, walks = np.random.RandomState(seed).rand(3, 8), Walks(taxonomy)
    lowest, highest, deepest = scores.copy(), scores.copy(), (chosen := walks.max_of_descendants(scores > 0.7)).copy()
    for ancestor, descendant in taxonomy.pairs.T:
        lowest[:, descendant] = np.minimum(lowest[:, descendant], scores[:, ancestor])
        highest[:, ancestor] = np.maximum(highest[:, ancestor], scores[:, descendant])
        deepest[:, ancestor] &= ~chosen[:, descendant]
    assert (walks.min_of_ancestors(scores) == lowest).all()
    assert (walks.max_of_descendants(scores) == highest).all()
    assert (walks.deepest(chosen) == deepest).all()


@pytest.mark.parametrize(
    ("scores", "wanted", "expected"),
    [
        ([3, 1, 0.5, -1, 0.9], {}, "a a1"),  # not b1, although it is the likeliest leaf
        ([3, -1, -0.5, -0.6, -2], {}, "a"),
        ([-2, -3, 1, 2, -4], {"paths": 1}, "a a2"),
        ([3, 1, 0.5, -1, 0.9], {"paths": 3}, "b b1 a a1 a2"),
        ([3, 1, 0.5, -1, 0.9], {"paths": 2, "leaves": True}, "b1 a1"),
        ([3, 1, 0.5, -1, 0.9], {"paths": 3, "threshold": 0.7}, "b b1"),
    ],
)
def test_paths(scores, wanted, expected):
    taxonomy = Taxonomy.from_edges([("a", "a1"), ("a", "a2"), ("b", "b1")])
    rules = Rules(taxonomy, Linked(), 0.0, Decisions(single_path=True))
    (labels,) = rules.label_sets(np.array([scores], np.float32), Wanted(**wanted))
    assert " ".join(taxonomy.labels[label] for label in labels) == expected


def test_single_path_data_get_one_path_and_the_metrics_know_it(shop):
    predictor = load_predictor(shop / "run")
    assert set(predictor.predict(NEW, stop_at_parent=True, leaves=True).map(len)) <= {0, 1}
    assert {1, 2} <= set(predictor.predict(NEW, stop_at_parent=True).map(len))
    sets = predictor.predict(NEW)
    assert sets.equals(predictor.predict(NEW, paths=1))
    truth = [{path, path.split("/")[0]} for path in NEW["category"]]
    hits = sum(len(true & set(given)) for true, given in zip(truth, sets, strict=True))
    f1 = 200 * hits / (2 * len(NEW) + sets.map(len).sum())
    assert predictor.evaluate(shop / "new.csv").metrics["h_f1"] == pytest.approx(f1)


def promises_hold(predictor, path):
    promises = predictor.evaluate(path).acceptance.set_index("promised").loc[[95, 98]]
    return (abs(promises["accuracy"] - promises.index) < 2).all() and promises["accepted"].between(10, 95).all()


def test_the_accuracy_on_new_rows_is_the_one_promised(shop):
    predictor = load_predictor(shop / "run")
    assert promises_hold(predictor, shop / "new.csv")
    answers = predictor.evaluate(pd.concat([NEW, catalogue(16_000, seed=2)])).answers
    assert answers["confidence"].mean() == pytest.approx(answers["right"].mean(), abs=0.03)
    assert answers["right"].is_monotonic_increasing
    assert answers.query("not right")["confidence"].is_monotonic_decreasing
    assert list(answers.set_index("sku")["confidence"][NEW["sku"]]) == pytest.approx(list(predictor.confidence(NEW)))


@pytest.fixture(scope="module")
def tagged(tmp_path_factory):
    """A predictor and new rows, some of which have a second label."""

    def rows(seed):
        first, second = catalogue(2500, seed), catalogue(2500, seed + 10)
        has_two = first.index % 3 == 0
        both = {
            "title": first["title"] + " " + second["title"],
            "category": first["category"] + "|" + second["category"],
        }
        return first.assign(**{name: values.where(has_two, first[name]) for name, values in both.items()})

    return load_predictor(tune(tmp_path_factory.mktemp("tagged"), rows(0), ["linear"])), rows(1)


@pytest.mark.parametrize(
    "options",
    [
        *({"paths": count} for count in (1, 2, 3)),
        *({"top_k": count} for count in (1, 2, 3)),
        *({"threshold": 0.1}, {"threshold": 0.9}, {"precision": 0.95}, {"stop_at_parent": True}),
        *({"leaves": True}, {"coherent": False}),
    ],
    ids=str,
)
def test_a_confidence_is_the_chance_of_the_answer_as_it_is_given_or_is_refused(shop, tagged, options):
    for predictor, rows in (load_predictor(shop / "run"), NEW[:2000]), tagged:
        are_suggestions = "top_k" in options or options.get("paths", 1) > 1
        if are_suggestions:
            assert list(predictor.answer(rows[:9], **options)) == ["labels", "probabilities"]
        if are_suggestions or (predictor is tagged[0] and "leaves" not in options):
            with pytest.raises(InputError, match="only for its usual label sets"):
                predictor.confidence(rows, **options)
            continue
        truth = [set(cell.split("|")) for cell in rows["category"]]
        truth = truth if "leaves" in options else [paths | {path[:2] for path in paths} for paths in truth]
        is_right = [set(labels) == true for labels, true in zip(predictor.predict(rows, **options), truth, strict=True)]
        assert predictor.confidence(rows, **options).mean() == pytest.approx(np.mean(is_right), abs=0.05)


def test_rows_may_be_dicts(shop):
    predictor = load_predictor(shop / "run")
    assert predictor.predict(NEW[:9].to_dict("records")).equals(predictor.predict(NEW[:9]))
    with pytest.raises(InputError, match="a DataFrame or a list of dicts"):
        predictor.predict(["a text"])


def test_a_refit_learns_new_labels_from_another_file_and_keeps_its_promises(shop, tmp_path):
    for name, seed in ("march", 2), ("april", 3):
        catalogue(4000, seed, n_leaves=14).to_csv(tmp_path / f"{name}.csv", index=False)
    refit_predictor(shop / "run", data=tmp_path / "march.csv", out=tmp_path / "refit", quiet=True)
    old, new = load_predictor(shop / "run"), load_predictor(tmp_path / "refit")
    assert [m.hyperparameters for m in new.manifest.members] == [m.hyperparameters for m in old.manifest.members]
    assert promises_hold(new, tmp_path / "april.csv")
    assert new.evaluate(tmp_path / "april.csv").metrics["calibration_error"] < 5
    comparison = new.compare(old, tmp_path / "april.csv")
    assert (set(comparison.only_this), comparison.only_other) == ({"g0/leaf12", "g1/leaf13"}, {})
    assert comparison.metrics.set_index("metric").loc["h_precision", "low"] > 0
    with pytest.raises(InputError, match="never overwritten"):
        refit_predictor(shop / "run", out=tmp_path / "refit")


def test_a_refit_trains_on_every_row(shop, tmp_path):
    predictor = refit_predictor(shop / "run", model="linear", out=tmp_path / "refit", quiet=True)
    counts = pd.read_csv(shop / "items.csv")["category"].value_counts()
    frequencies = pd.Series(predictor.manifest.members[0].label_frequencies, predictor.taxonomy.labels)
    assert list(frequencies[counts.index]) == pytest.approx(list((counts + 0.5) / 4001))


def test_a_comparison_has_the_metrics_of_evaluate_and_no_gap_to_itself(shop):
    linear, mlp = (load_predictor(shop / "run", model=model) for model in ("linear", "mlp"))
    found = linear.compare(mlp, shop / "new.csv").metrics.set_index("metric").drop("exact_match")
    for column, predictor in ("this", linear), ("other", mlp):
        expected = predictor.evaluate(shop / "new.csv").metrics
        assert found[column].to_dict() == pytest.approx({name: expected[name] for name in found.index}, abs=1e-3)
    assert ((found["low"] < found["difference"]) & (found["difference"] < found["high"])).all()
    assert (linear.compare(linear, shop / "new.csv").metrics[["low", "high"]] == 0).all(axis=None)


def test_review_finds_planted_errors_in_every_part_of_the_file(tmp_path):
    rows = catalogue(2000, clear_words=0.6)
    planted = rows.sample(30, random_state=0).index
    rows.loc[planted, "category"] = [{"g0": "g1/leaf1"}.get(path[:2], "g0/leaf0") for path in rows["category"][planted]]
    tune(tmp_path, rows, models=["linear"])
    found = review_labels(tmp_path / "run", out=tmp_path / "review.parquet", quiet=True)
    assert list(pd.read_parquet(tmp_path / "review.parquet")) == ["sku", "labels", "suggested", "suspicion"]
    assert sorted(found["sku"]) == sorted(rows["sku"])
    assert found["sku"][:30].isin(rows["sku"][planted]).sum() >= 26
    with pytest.raises(InputError, match="would overwrite an input"):
        review_labels(tmp_path / "run", out=tmp_path / "items.csv")


def test_rows_with_a_blank_label_are_dropped_unless_they_are_kept(tmp_path):
    rows = catalogue(300)
    rows.assign(category=rows["category"].where(rows.index % 3 > 0)).to_csv(tmp_path / "items.csv", index=False)
    for choice, n_rows, is_told in (None, 200, True), ("keep", 300, False), ("drop", 200, False):
        dataset = load_dataset(tmp_path / "items.csv", label_column="category", unlabelled=choice)
        assert sum(map(len, dataset.splits.values())) == n_rows
        assert any("--unlabelled keep" in note for note in dataset.notes) == is_told
    tune(tmp_path, pd.read_csv(tmp_path / "items.csv"), models=["linear"])
    assert load_predictor(tmp_path / "run").evaluate(tmp_path / "items.csv", include_seen=True).rows == 200


@pytest.mark.parametrize("spell", [str, lambda day: day.toordinal(), lambda day: f"{day:%Y-%m-%d}"])
def test_with_a_time_column_the_latest_rows_are_held_out(tmp_path, spell):
    rows = catalogue(100).assign(added=pd.date_range("2025-11-01", periods=100).map(spell))
    rows.sample(frac=1, random_state=0).to_csv(tmp_path / "items.csv", index=False)
    dataset = load_dataset(tmp_path / "items.csv", label_column="category", time_column="added")
    assert [sorted(dataset.valid.ids), sorted(dataset.test.ids)] == [list(rows["sku"][n : n + 20]) for n in (60, 80)]
    assert "added" not in dataset.train.features


@pytest.mark.slow
def test_the_command_line(shop, tmp_path):
    run_here("predict", shop / "run", shop / "new.csv", "--paths", 2, "--confidence", "--out", tmp_path / "out.parquet")
    assert list(pd.read_parquet(tmp_path / "out.parquet")) == ["sku", "labels", "probabilities"]
    other = shop / "run/models/items/mlp"
    out, _ = run_here("evaluate", shop / "run", shop / "new.csv", "--against", other, "--out", tmp_path, "--json")
    assert json.loads(out)["against"]["metrics"][0]["metric"] == "exact_match"
    out, _ = run_here("evaluate", shop / "run", shop / "new.csv", "--against", other)
    assert "The labels whose F1" in out
    assert not re.search(r"\.\d{6}", out)
    assert list(pd.read_csv(tmp_path / "rows.csv")) == ["sku", "truth", "prediction", "confidence", "right"]
