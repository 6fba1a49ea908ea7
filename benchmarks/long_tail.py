"""`best` beside scikit-learn's `LinearSVC` on texts with few rows for each label: `long_tail.py TEXTS [NAME ...]`.

TEXTS is a folder with `shop` (history.csv, new.csv and categories.txt), `clinc150` and `tib`. The tables that are cut
from the last two are scored on their validation rows. Each search has two minutes, with and without the list of all
the categories. A gain is in exactly right paths, with the 95% interval of the paired difference. The run's
own predictor has not seen a fifth of the rows, which it was tested on. Its refit has all, as `LinearSVC` does.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline, make_union
from sklearn.svm import LinearSVC

from tune_hmc import load_predictor, refit_predictor, run_search

COLUMNS = ["title", "category"]


def shop(folder):
    history, new = (pd.read_csv(folder / "shop" / name) for name in ("history.csv", "new.csv"))
    return history, new, (folder / "shop/categories.txt").read_text().splitlines()


def intents(folder):
    """Four rows for each intent, and none for a fifth of them."""
    frames = (pd.read_csv(folder / "clinc150" / name) for name in ("train.csv", "valid.csv"))
    history, new = (pd.DataFrame({"title": f["text"], "category": f["labels"].str.replace("/", " > ")}) for f in frames)
    categories = sorted(set(history["category"]))
    has_rows = ~history["category"].isin(np.random.RandomState(0).choice(categories, 30, replace=False))
    return history[has_rows].groupby("category").sample(4, random_state=0), new, categories


def subjects(folder):
    """A thousand titles of three classes, each with its class and one of its subjects. Most subjects have one row."""
    rows = pd.read_csv(folder / "tib/valid.csv.xz").dropna(subset=["classes", "subjects"]).drop_duplicates("title")
    names = pd.read_csv(folder / "tib/subject-names.csv.xz").drop_duplicates("label").set_index("label")["name"]
    rows["top"] = rows["classes"].str[:2]
    rows["category"] = (
        rows["top"] + " > " + rows["subjects"].str.split("|").str[-1].map(names).str.replace(r"[>|]", "", regex=True)
    )
    rows = rows[rows["top"].isin(rows["top"].value_counts().index[1:4])][COLUMNS].dropna().sample(1800, random_state=0)
    rows["category"] = rows["category"].str.split().str.join(" ")
    return rows[:1000], rows[1000:], sorted(set(rows["category"]))


def peer(history, new):
    words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
    pieces = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True)
    model = make_pipeline(make_union(words, pieces), LinearSVC()).fit(history["title"], history["category"])
    return model.predict(new["title"]) == new["category"].to_numpy()


def compare(name, history, new, categories, folder):
    theirs = peer(history, new)
    print(f"{name}: LinearSVC {100 * theirs.mean():.1f}")
    (folder / "categories.txt").write_text("\n".join(categories))
    for title, taxonomy in {"alone": None, "with the list": folder / "categories.txt"}.items():
        options = {"label_column": "category", "taxonomy": taxonomy, "time_budget": "2m", "quiet": True}
        run_search(preset="best", datasets=history, out=folder / title, **options)
        refit = refit_predictor(folder / title, out=folder / f"refit {title}", quiet=True)
        size = sum(file.stat().st_size for file in (folder / f"refit {title}").glob("*.*"))
        print(f"  {title}: {refit.manifest.models}, {size / 1e6:.1f} MB")
        for name, predictor in {"as tested": load_predictor(folder / title), "refitted": refit}.items():
            print(f"    {name}: {judged(predictor, history, new, theirs)}", flush=True)


def judged(predictor, history, new, theirs):
    answers = predictor.answer(new, leaves=True)
    answers["right"] = answers["labels"].str[0] == new["category"]
    gains = 100 * (answers["right"].to_numpy() - theirs.astype(float))
    without_rows = answers[~answers["labels"].str[0].isin(history["category"])]
    return (
        f"{answers['right'].mean():.1%} right, at a confidence of {answers['confidence'].mean():.1%}; "
        f"gain {gains.mean():+.1f} ± {1.96 * gains.std() / len(gains) ** 0.5:.1f}. Of {len(without_rows)} answers "
        f"that had no row, {without_rows['right'].mean():.0%} right, at {without_rows['confidence'].mean():.0%}."
    )


if __name__ == "__main__":
    tables = {table.__name__: table for table in (shop, intents, subjects)}
    for name in sys.argv[2:] or tables:
        with tempfile.TemporaryDirectory() as scratch:
            compare(name, *tables[name](Path(sys.argv[1])), Path(scratch))
