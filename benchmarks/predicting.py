"""`predict` through every interface, beside the pipeline of `complaints.py`: `predicting.py HISTORY FUTURE RUN [ROWS]`.

RUN is the search of `complaints.py`. The rows are FUTURE's, repeated, and each copy has a word of its own. A command's
time includes starting Python and loading the predictor, for the pipeline too. HTTP gets 2,000 rows a request.
"""

import json
import pickle
import re
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path
from urllib.request import urlopen

import pandas as pd
from complaints import TEXT, pipeline

from tune_hmc import export_predictor, load_predictor

ROWS_PER_REQUEST = 2000
PIPELINE_COMMAND = """
import pandas, pickle
rows = pandas.read_csv('rows.csv', dtype=str, keep_default_na=False)
pandas.Series(pickle.load(open('pipeline.pickle', 'rb')).predict(rows)).to_csv('theirs.csv')
"""


def least_seconds(function, n_runs):
    def seconds():
        start = time.perf_counter()
        function()
        return time.perf_counter() - start

    return min(seconds() for _ in range(n_runs))


def post(address, rows):
    for start in range(0, len(rows), ROWS_PER_REQUEST):
        body = json.dumps({"rows": rows[start : start + ROWS_PER_REQUEST].to_dict("records")}).encode()
        assert json.load(urlopen(f"{address}/predict", body))["predictions"]


def main(folder, history, future, run, sizes="1,100,100000"):
    known, new = (pd.read_csv(path, dtype=str, keep_default_na=False) for path in (history, future))
    theirs = pipeline(known)
    (folder / "pipeline.pickle").write_bytes(pickle.dumps(theirs))
    export_predictor(run, out=folder / "export")
    ours, exported = load_predictor(run), load_predictor(folder / "export")
    command = [sys.executable, "-m", "tune_hmc"]
    call = partial(subprocess.run, cwd=folder, check=True, capture_output=True)
    serving = [*command, "serve", folder / "export", "--port", "0"]
    with subprocess.Popen(serving, stderr=subprocess.PIPE, text=True) as server:
        try:
            address = re.search(r"http://\S+", server.stderr.readline())[0]
            for n_rows in map(int, sizes.split(",")):
                rows = new.sample(n_rows, replace=True, random_state=0, ignore_index=True)
                rows[TEXT] += " ticket" + rows.index.astype(str)
                rows.to_csv(folder / "rows.csv", index=False)
                ways = {
                    "the pipeline": partial(theirs.predict, rows),
                    "Python": partial(ours.predict, rows),
                    "the export": partial(exported.predict, rows),
                    "HTTP": partial(post, address, rows),
                    "the pipeline's command": partial(call, [sys.executable, "-c", PIPELINE_COMMAND]),
                    "the command": partial(call, [*command, "predict", "export", "rows.csv", "--out", "ours.csv"]),
                }
                n_runs = 3 if n_rows < 10_000 else 1
                times = (f"{name} {least_seconds(way, n_runs):.3f} s" for name, way in ways.items())
                print(f"{n_rows:,} rows: {', '.join(times)}", flush=True)
        finally:
            server.terminate()


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # later complaints have new categories
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), *sys.argv[1:])
