"""The run of docs/results.md, a dataset at a time: `run.py [DATASET ...]`.

Its record is copied to docs/run after each. A fresh clone goes on from that copy; delete it to start anew.
A DATASET may be a dataset file. `expr_go_rebuilt` must be given as one, so it is left out when none is named.
"""

import re
import shutil
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

from tune_hmc import run_search

DATASETS = [
    *("expr_fun", "cellcycle_fun", "derisi_fun", "spo_fun", "expr_go_rebuilt", "cellcycle_go", "derisi_go", "spo_go"),
    *("enron", "diatoms", "imclef07a", "imclef07d"),
]
MODELS = "paper,hmcn-f,mlp,linear,kernel,forest,prior"
RUN, PUBLISHED, RECORD = Path("runs/laptop"), Path("docs/run"), "record.sqlite"


def keep_record():
    PUBLISHED.mkdir(exist_ok=True)
    with closing(sqlite3.connect(shutil.copy(RUN / RECORD, PUBLISHED), isolation_level=None)) as copy:
        copy.create_function("without_folders", 1, lambda body: re.sub(r'"/[^"]*/', '"', body))
        copy.execute("UPDATE jobs SET body = json_set(body, '$.device', 'CPU')")  # without the host's name
        for table in "run", "datasets":  # and without the folders of a dataset's files
            copy.execute(f"UPDATE {table} SET body = without_folders(body)")
        copy.execute("VACUUM")


def main():
    if (PUBLISHED / RECORD).exists() and not RUN.exists():
        RUN.mkdir(parents=True)
        shutil.copy(PUBLISHED / RECORD, RUN)
    for dataset in sys.argv[1:] or [name for name in DATASETS if not name.endswith("_rebuilt")]:
        run_search(preset="laptop", models=MODELS, seeds=5, datasets=dataset, out=RUN, gpus_per_trial=0)
        keep_record()


if __name__ == "__main__":
    main()
