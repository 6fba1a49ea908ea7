"""A business table as it comes, beside a scikit-learn pipeline: `complaints.py HISTORY FUTURE RUN`.

The files are of the US Consumer Financial Protection Bureau's complaint database. Both predictors learn from HISTORY
and label FUTURE. If RUN has a finished search, it is not repeated.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd
from common import side_by_side
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from tune_hmc import load_dataset, load_predictor, refit_predictor

LEVELS, TIME, TEXT = ["Product", "Sub-product"], "Date received", "Consumer complaint narrative"
NO_CATEGORIES = [*LEVELS, TIME, TEXT, "Date sent to company", "Complaint ID", "ZIP code"]


def pipeline(history):
    categories = list(history.columns.difference(NO_CATEGORIES))
    features = make_column_transformer(
        (TfidfVectorizer(sublinear_tf=True), TEXT), (OneHotEncoder(handle_unknown="ignore"), categories)
    )
    return make_pipeline(features, LogisticRegression(C=10, max_iter=1000)).fit(history, paths_of(history))


def paths_of(rows):
    return rows[LEVELS].agg(" > ".join, axis=1)


def main(history, future, run):
    options = {"label_column": ",".join(LEVELS), "time_column": TIME}
    if not Path(run, "report").exists():
        flags = ["--label-column", options["label_column"], "--time-column", TIME, "--time-budget", "4m", "--out", run]
        subprocess.run(
            [sys.executable, "-m", "tune_hmc", "search", "--preset", "best", "--datasets", history, *flags], check=True
        )
    known, rows = (pd.read_csv(path, dtype=str, keep_default_na=False) for path in (history, future))
    theirs = pipeline(known)
    ours = load_predictor(run)
    with tempfile.TemporaryDirectory() as folder:
        refitted = refit_predictor(run, out=Path(folder, "refit"), quiet=True)
    print(f"The pipeline: {(theirs.predict(rows) == paths_of(rows)).mean():.1%} of {len(rows)} paths are exact.")
    for name, predictor in {ours.manifest.models: ours, "Its refit": refitted}.items():
        found = predictor.evaluate(future)
        answers = found.answers
        right, confidence = answers[["right", "confidence"]].mean()
        print(f"{name}: {right:.1%} of {len(answers)}, at a mean confidence of {confidence:.1%}.")
        print(found.acceptance.round(2).to_string(index=False))
    scoring = side_by_side(lambda: ours.predict(rows), lambda: theirs.predict(rows))
    loading = side_by_side(lambda: load_dataset(history, **options), lambda: pd.read_csv(history))
    print(f"Scoring takes {scoring[0] / scoring[1]:.1f} times as long as the pipeline's {scoring[1]:.3f} s.")
    print(f"Loading takes {loading[0] / loading[1]:.1f} times as long as pandas' {loading[1]:.3f} s.")


if __name__ == "__main__":
    main(*sys.argv[1:])
