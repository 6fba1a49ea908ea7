"""How fast `best`'s predictor labels a table, beside TF-IDF and logistic regression: `scoring.py DATASET RUN`.

Each row must lie on one path. Both label the test split. If RUN has a finished search, it is not repeated.
"""

import sys
from pathlib import Path

import numpy as np
from common import side_by_side
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from tune_hmc import load_dataset, load_predictor, run_search


def pipeline(columns):
    def named(kind):
        return [column.name for column in columns if column.kind == kind]

    features = make_column_transformer(
        *((TfidfVectorizer(sublinear_tf=True), name) for name in named("text")),
        (OneHotEncoder(handle_unknown="ignore"), named("category")),
        (make_pipeline(SimpleImputer(), StandardScaler()), named("number")),
    )
    return make_pipeline(features, LogisticRegression(C=10, max_iter=1000))


def deepest_labels(split, taxonomy):
    return np.array([taxonomy.labels[np.flatnonzero(row)[-1]] for row in split.labels.toarray()])


def main(source, run):
    if not (Path(run) / "report").exists():
        run_search(preset="best", datasets=source, out=run)
    dataset = load_dataset(source)
    known = dataset.train + dataset.valid
    theirs = pipeline(dataset.schema.columns).fit(known.features, deepest_labels(known, dataset.taxonomy))
    ours = load_predictor(run)
    rows = dataset.test.features
    truth = deepest_labels(dataset.test, dataset.taxonomy)
    answers = [labels[-1] for labels in ours.predict(rows, paths=1)], theirs.predict(rows)
    seconds = side_by_side(lambda: ours.predict(rows), lambda: theirs.predict(rows))
    names = " + ".join(member.model for member in ours.manifest.members), "The pipeline"
    for name, labels, taken in zip(names, answers, seconds, strict=True):
        print(f"{name}: {np.mean(truth == labels):.1%} of {len(rows)} rows right, in {taken:.3f} s")
    print(f"It takes {seconds[0] / seconds[1]:.1f} times as long.")


if __name__ == "__main__":
    main(*sys.argv[1:])
