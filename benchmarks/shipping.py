"""A shipped predictor beside ten lines of scikit-learn, on a made-up product catalogue: `shipping.py FOLDER`.

Each gets a fresh environment of its own in FOLDER, so this needs pip. Steps that FOLDER already has are not repeated.
"""

import json
import pickle
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import tune_hmc

ROOT = Path(__file__).parents[1]
sys.path.append(str(ROOT))
from tests.catalogue import catalogue  # noqa: E402

N_ERRORS, N_CALLERS = 60, 32
LOADERS = {
    "export": "import tune_hmc; model = tune_hmc.load_predictor('export')",
    "pipeline": "import pickle; model = pickle.load(open('pipeline.pickle', 'rb'))",
}
# Prints the time and the peak memory at the first answer, and the median time of one row.
PREDICTING = """
import pandas, statistics, time, timeit
row = pandas.read_csv('new.csv', nrows=1)
model.predict(row)
print(time.time(), open('/proc/self/status').read().split('VmHWM:')[1].split()[0])
print(statistics.median(timeit.repeat(lambda: model.predict(row), number=1, repeat=200)))
"""


def rows(seed):
    return catalogue(4000, seed, n_leaves=40, clear_words=0.35)


def pipeline():
    columns = (TfidfVectorizer(sublinear_tf=True), "title"), (OneHotEncoder(), ["brand"]), (StandardScaler(), ["price"])
    return make_pipeline(make_column_transformer(*columns), LogisticRegression(C=10, max_iter=1000))


def search(table, folder, name, **flags):
    if not (folder / name / "report").exists():
        table.to_csv(folder / f"{name}.csv", index=False)
        data = {"datasets": folder / f"{name}.csv", "label_column": "category"}
        tune_hmc.run_search(preset="best", **data, out=folder / name, quiet=True, **flags)
    return folder / name


def accuracy(folder):
    """On rows that none of them has seen."""
    train, new = rows(0), rows(1)
    new.to_csv(folder / "new.csv", index=False)
    fitted, run = pipeline().fit(train, train["category"]), search(train, folder, "run", trials=3)
    (folder / "pipeline.pickle").write_bytes(pickle.dumps(fitted))
    if not (folder / "export").exists():
        tune_hmc.refit_predictor(run, out=folder / "refit", quiet=True)
        tune_hmc.export_predictor(folder / "refit", out=folder / "export")
    print(f"pipeline: {100 * fitted.score(new, new['category']):.2f}% of the leaves are right")
    for name in "run", "refit", "export":
        predictor = tune_hmc.load_predictor(folder / name)
        found = predictor.evaluate(folder / "new.csv")
        print(f"{name}, {predictor.manifest.name}: {found.metrics['p_at_1']:.2f}%")
        print(found.acceptance.query("promised >= 90").round(1).to_string(index=False))


def footprint(folder):
    installs = {
        "export": [["-r", folder / "export/requirements.txt"], ["--no-deps", ROOT]],
        "pipeline": [["-c", ROOT / "constraints.txt", "scikit-learn", "pandas"]],
    }
    for name, steps in installs.items():
        if not (environment := folder / f"{name}-environment").exists():
            subprocess.run([sys.executable, "-m", "venv", environment], check=True)
            for step in steps:
                subprocess.run([environment / "bin/pip", "install", "--quiet", *step], check=True)
    figures = []
    for name in [*LOADERS] * 7:
        environment, start = folder / f"{name}-environment", time.time()
        command = [environment / "bin/python", "-I", "-c", LOADERS[name] + PREDICTING]
        answered, kilobytes, one_row = map(float, subprocess.check_output(command, cwd=folder).split())
        on_disk = sum(path.lstat().st_size for path in environment.rglob("*"))
        figures.append((name, on_disk / 1e6, answered - start, kilobytes / 1e3, 1000 * one_row))
    columns = ["predictor", "environment MB", "first answer s", "memory MB", "one row ms"]
    print(pd.DataFrame(figures, columns=columns).groupby("predictor").median().round(2))


def latency(folder):
    def call(n_requests):
        connection, seconds = HTTPConnection("127.0.0.1", port), []
        for _ in range(n_requests):
            start = time.perf_counter()
            connection.request("POST", "/predict", body)
            assert json.load(connection.getresponse())["predictions"]
            seconds.append(time.perf_counter() - start)
        return seconds

    body = json.dumps({"rows": rows(1)[:1].to_dict("records")})
    command = [sys.executable, "-m", "tune_hmc", "serve", folder / "export", "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            port = int(re.search(r":(\d+)$", server.stderr.readline())[1])
            for n_callers in 1, N_CALLERS:
                with ThreadPoolExecutor(n_callers) as pool:
                    start, seconds = time.monotonic(), np.concatenate(list(pool.map(call, [100] * n_callers)))
                median, tail = 1000 * np.percentile(seconds, [50, 99])
                rate = len(seconds) / (time.monotonic() - start)
                print(f"{n_callers} callers: median {median:.1f} ms, 99% in {tail:.1f} ms, {rate:.0f} a second")
        finally:
            server.terminate()


def planted_errors(folder):
    """How many of them are among as many most suspect rows."""
    table, random = rows(0), np.random.RandomState(0)
    planted, leaves = random.choice(len(table), N_ERRORS, replace=False), np.unique(table["category"])
    table.loc[planted, "category"] = [random.choice(leaves[leaves != true]) for true in table["category"][planted]]
    ours = tune_hmc.review_labels(search(table, folder, "planted", trials=3), quiet=True)["sku"][:N_ERRORS]
    chances = cross_val_predict(pipeline(), table, table["category"], method="predict_proba")
    theirs = chances[table.index, leaves.searchsorted(table["category"])].argsort()[:N_ERRORS]
    print(f"review: {ours.isin(table['sku'][planted]).sum()}; cross_val_predict: {np.isin(theirs, planted).sum()}")


def unlabelled(folder):
    table = rows(0)
    table.loc[table.index % 2 == 0, "category"] = None
    for choice in "keep", "drop":
        run = search(table, folder, choice, unlabelled=choice, models="linear", trials=3)
        metrics = tune_hmc.load_predictor(run).evaluate(folder / "new.csv").metrics
        print(f"half unlabelled, {choice}:", {key: round(metrics[key], 1) for key in ("map", "calibration_error")})


if __name__ == "__main__":
    (folder := Path(sys.argv[1]).resolve()).mkdir(parents=True, exist_ok=True)
    for measurement in accuracy, planted_errors, unlabelled, footprint, latency:
        measurement(folder)
