"""Scores, confidences and promises hold on new rows, and every row counts."""

import json
import shutil
import zlib

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from benchmarks.honesty import Shop, measure, tables
from tests.driving import drive_request
from tests.helpers import run_here
from tune_hmc import load_dataset, load_predictor, load_results, refit_predictor
from tune_hmc.data.splitting import folds_of
from tune_hmc.prediction.answers import interval, promises
from tune_hmc.support.errors import InputError


def search(rows, out, **flags):
    drive_request(preset="best", datasets=rows, label_column="category", models="linear", trials=1, out=out, **flags)
    return out


def easy_rows(month, categories, n_each=20):
    """Each title has its category's word, and three of its own."""
    random = np.random.default_rng(month)

    def title(category):
        return " ".join(f"w{number}" for number in [zlib.crc32(category.encode()), *random.integers(10**6, size=3)])

    rows = [
        (f"m{month}-{category}-{n}", title(category), n, category) for n in range(n_each) for category in categories
    ]
    return pd.DataFrame(rows, columns=["sku", "title", "price", "category"])


OLD = ["Home > H1", "Home > H2", "Toys > T1", "Toys > T2"]


@pytest.fixture(scope="module")
def january(tmp_path_factory):
    folder = tmp_path_factory.mktemp("january")
    easy_rows(1, OLD).to_csv(folder / "jan.csv", index=False)
    search(folder / "jan.csv", folder / "run")
    return folder


@pytest.fixture
def shop(january, tmp_path):
    return shutil.copytree(january, tmp_path / "shop")


@pytest.mark.parametrize("kind", [{"n_categories": 1000}, {"most_variants": 5}, {"wrong_share": 0.15}])
def test_the_confidence_the_promises_and_the_interval_hold_in_a_made_up_shop(tmp_path, kind):
    found = measure(Shop(0, 500, **kind), tmp_path)
    assert abs(found["overconfidence"]) < 6
    assert found["kept"] == found["promises"] > 0
    assert found["in_interval"]


def test_validation_has_as_many_unknown_labels_as_the_test_split():
    dataset = load_dataset(tables(Shop(0, 2000, n_categories=3000))[0], label_column="category")
    has_no_row = dataset.train.labels.sum(axis=0) == 0
    valid, test = ((split.labels @ has_no_row).mean() for split in (dataset.valid, dataset.test))
    assert valid == pytest.approx(test, abs=0.08)
    assert test > 0.2


@pytest.mark.parametrize("has_own_titles", [True, False])
def test_variants_stay_together_and_give_nothing_away(has_own_titles):
    rows = tables(Shop(0, 600, most_variants=5, wrong_share=1))[0]
    if not has_own_titles:
        rows[["title", "size"]] = rows["title"].str.split(" size ", expand=True)
    dataset = load_dataset(rows.sample(frac=1, random_state=0), label_column="category")
    whole = dataset.undivided().train
    places = pd.DataFrame({"product": pd.Series(whole.ids).str.rpartition("-")[0], "group": whole.groups})
    places["place"] = [*folds_of(dataset, 5), *[-1] * len(dataset.test)]
    assert places.groupby("product")["place"].nunique().max() == 1
    assert places["group"].nunique() == places["product"].nunique()
    assert not dataset.telltales
    assert any("nearly the same text" in note for note in dataset.notes)


def test_short_texts_that_share_a_few_words_are_no_copies_and_time_decides_over_variants():
    things = [f"thing{number}" for number in range(40)]
    pairs = np.random.RandomState(0).choice(things, (160, 2))
    rows = pd.DataFrame({"text": [f"what is the {a} of my {b}" for a, b in pairs], "category": ["x", "y"] * 80})
    assert load_dataset(rows, label_column="category").undivided().train.n_groups > 0.9 * len(rows)
    timed = tables(Shop(0, 300, most_variants=5, drift=0.1))[0]
    assert load_dataset(timed, label_column="category", time_column="added").undivided().train.n_groups == len(timed)


def test_a_url_that_spells_out_the_category_gives_it_away():
    rows = easy_rows(1, ["Home & Garden > Tea Pots", "Home & Garden > Rakes", "Toys > Kites", "Toys > Board Games"])
    slugs = rows["category"].str.lower().str.replace(" > ", "/").str.replace(r"[ &]+", "-", regex=True)
    for path, expected in (slugs, ("url",)), ("item", ()):
        urls = "https://shop.example/" + path + "/" + rows.index.astype(str)
        assert load_dataset(rows.assign(url=urls), label_column="category", text_columns=["url"]).telltales == expected


def test_the_interval_is_the_exact_one_and_copies_do_not_narrow_it():
    is_right = np.arange(50) < 40
    exact = stats.binomtest(40, 50).proportion_ci()
    assert interval(is_right, np.arange(50)) == pytest.approx(exact)
    assert interval(is_right.repeat(7), np.arange(50).repeat(7)) == pytest.approx(exact)


def test_too_few_rows_promise_nothing():
    assert promises(np.linspace(0.9, 1, 4), np.ones(4, bool), np.arange(4)) == []
    assert promises(np.linspace(0.9, 1, 100), np.ones(100, bool), np.arange(100)) == [(0.95, 0.9)]


def test_a_promise_that_fails_on_the_test_split_is_withdrawn(tmp_path):
    easy_rows(1, OLD).to_csv(tmp_path / "train.csv", index=False)
    easy_rows(2, OLD).assign(category=np.roll(OLD * 20, 1)).to_csv(tmp_path / "test.csv", index=False)
    run = search(tmp_path, tmp_path / "run")
    assert load_results(run).settings[0].winner.decisions.acceptance
    assert not load_predictor(run).manifest.decisions.acceptance
    out = " ".join(run_here("report", run)[0].split())
    assert out.startswith("0.0% of the 80 test rows")
    assert "Withdrawn for failing on the test split" in out
    assert "withdrawn</span>" in (run / "report/index.html").read_text()


def test_an_unknown_label_is_a_miss_in_every_metric_and_on_both_sides(shop):
    easy_rows(2, ["Pets > Cats", *OLD]).to_csv(shop / "feb.csv", index=False)
    new = easy_rows(3, ["Home > H1", "Pets > Fish"])
    new.to_csv(shop / "mar.csv", index=False)
    metrics = load_predictor(shop / "run").evaluate(new).metrics
    for name in "exact_match", "p_at_1", "ndcg_at_5", "map", "cmap", "h_recall":
        assert metrics[name] == pytest.approx(50), name
    assert max(metrics["auprc"], metrics["macro_f1"]) <= 50
    later = refit_predictor(shop / "run", add=shop / "feb.csv", out=shop / "later", quiet=True)
    both = later.compare(load_predictor(shop / "run"), new).metrics.set_index("metric")
    assert both.loc["exact_match", ["this", "other"]].tolist() == [50, 50]
    out = run_here("evaluate", shop / "run", shop / "mar.csv")[0]
    assert out.startswith("50.0% of 40 rows are exactly right (95% interval: 33.8 to 66.2).\nDown to level 1")
    assert max(map(len, out.splitlines())) <= 80
    assert json.loads(run_here("evaluate", shop / "run", shop / "mar.csv", "--json")[0])["unknown_labels"] == {
        "Pets > Fish": 20
    }


def test_a_known_id_is_a_seen_row_and_a_later_row_replaces_it(shop):
    rows = pd.read_csv(shop / "jan.csv")
    assert load_predictor(shop / "run").evaluate(rows.assign(price=99)).seen_rows == 64
    corrected = rows[rows["category"] == OLD[0]].assign(price=99, category=OLD[2])
    corrected.to_csv(shop / "fix.csv", index=False)
    err = run_here("refit", shop / "run", "--add", shop / "fix.csv", "--allow-lost-labels", "--out", shop / "fixed")[1]
    assert "jan.csv: 80 rows." in err
    assert "fix.csv: 20 rows, which replace 20 earlier ones" in err
    assert set(load_predictor(shop / "fixed").predict(corrected, leaves=True).str[0]) == {OLD[2]}
    with pytest.raises(InputError, match="5 rows come again with other labels, first the id 'm1-Home > H1-0'"):
        load_dataset(pd.concat([rows, corrected[:5].assign(price=range(5))]), label_column="category")


def test_refit_knows_its_files_by_their_content_and_points_out_renamed_labels(shop):
    export = shop / "export.csv"
    easy_rows(2, [name.replace("Home", "House") for name in OLD]).to_csv(export, index=False)
    err = run_here("refit", shop / "run", "--add", export, "--out", shop / "v2")[1]
    assert "3 new labels: 'House', " in err
    assert "renamed: 'Home' as 'House'. If so, give --rename-labels" in err
    shutil.copy(export, shop / "copy.csv")
    assert "already" in run_here("refit", shop / "v2", "--add", shop / "copy.csv", "--out", shop / "v3", expected=2)[1]
    easy_rows(3, OLD).to_csv(export, index=False)
    assert "80 rows that" in run_here("refit", shop / "v2", "--add", export, "--out", shop / "v3", expected=2)[1]
    pd.read_csv(shop / "jan.csv")[:40].to_csv(shop / "jan.csv", index=False)
    assert "no longer there" in run_here("refit", shop / "run", "--out", shop / "v3", expected=2)[1]
    assert not (shop / "v3").exists()


def test_best_optimises_exact_match_where_each_row_has_one_path(january, tmp_path):
    assert load_results(january / "run").objective.key == "exact_match"
    rows = easy_rows(1, OLD)
    assert load_results(search(rows, tmp_path / "asked", objective="map")).objective.key == "map"
    rows["category"] += np.where(rows.index % 3, "", "|Sale")
    assert load_results(search(rows, tmp_path / "several")).objective.key == "map"
