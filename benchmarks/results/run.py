"""The runs of docs/results.md, a dataset at a time: `run.py laptop|best|sweeps [DATASET ...]`.

After each, the record is copied into `unfinished/` beside this file, and a fresh clone goes on from that copy.
Once it has every dataset, it replaces the record in docs.
A DATASET may be a dataset file. `expr_go_rebuilt` must be given as one, so it is left out when none is named.
"""

import re
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from itertools import product
from pathlib import Path

from tune_hmc.runs.record_file import read_record

DATASETS = [
    *("expr_fun", "cellcycle_fun", "derisi_fun", "spo_fun", "expr_go_rebuilt", "cellcycle_go", "derisi_go", "spo_go"),
    *("enron", "diatoms", "imclef07a", "imclef07d"),
]
SEARCHES = {
    "laptop": [["--preset", "laptop"]],
    "best": [["--preset", "best"]],
    "sweeps": [["--space", f"experiments/{name}.yaml", "--no-save-models"] for name in ("width", "rows", "taxonomy")],
}
PUBLISHED = {"laptop": Path("docs/run"), "best": Path("docs/run-best"), "sweeps": Path("docs/run-sweeps")}
SWEPT_DATASETS = "cellcycle_fun,derisi_fun,spo_fun"
RECORD = "record.sqlite"
UNFINISHED = Path("benchmarks/results/unfinished")


def keep_record(run, kept):
    kept.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(shutil.copy(run / RECORD, kept), isolation_level=None)) as copy:
        copy.create_function("without_folders", 1, lambda body: re.sub(r'"/[^"]*/', '"', body))
        copy.execute("UPDATE jobs SET body = json_set(body, '$.device', 'CPU')")  # without the host's name
        for table in "run", "datasets", "settings":  # and without this machine's folders
            copy.execute(f"UPDATE {table} SET body = without_folders(body)")
        copy.execute("VACUUM")


def main(name, *datasets):
    run, kept = Path("runs", name), UNFINISHED / name
    if kept.exists() and not run.exists():
        shutil.copytree(kept, run)
    usual = [SWEPT_DATASETS] if name == "sweeps" else [each for each in DATASETS if not each.endswith("_rebuilt")]
    for search, dataset in product(SEARCHES[name], datasets or usual):
        start = time.monotonic()
        flags = [*search, "--datasets", dataset, "--out", run, "--gpus-per-trial", "0"]
        subprocess.run([sys.executable, "-m", "tune_hmc", "search", *flags], check=True)
        print(f"{dataset} took {time.monotonic() - start:.0f} s", flush=True)
        keep_record(run, kept)
    if set(read_record(run).datasets) >= set(SWEPT_DATASETS.split(",") if name == "sweeps" else DATASETS):
        (kept / RECORD).replace(PUBLISHED[name] / RECORD)
        kept.rmdir()


if __name__ == "__main__":
    main(*sys.argv[1:])
