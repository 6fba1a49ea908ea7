"""What `best` makes of a time budget: `budget.py LABEL SECONDS DATASET ...`.

It searches within a benchmark's training split, and scores the predictor on the validation split. The test split is not
used. LABEL names the version of the code, since the script also runs with an earlier checkout on PYTHONPATH.

The results are added to budget.jsonl, and what is already there is not run again. Without arguments, it shows them.
"""

import json
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

from tune_hmc import load_predictor, run_search
from tune_hmc.readers.benchmarks import catalogue

RESULTS = Path(__file__).with_suffix(".jsonl")


def recorded():
    return list(map(json.loads, RESULTS.read_text().splitlines())) if RESULTS.exists() else []


def search(dataset, budget):
    files = catalogue.fetch(dataset)
    source = {"name": f"{dataset}_unseen", "train": str(files["train"]), "test": str(files["valid"])}
    with tempfile.TemporaryDirectory() as folder:
        start = time.monotonic()
        results = run_search(preset="best", datasets=[source], time_budget=budget, out=folder, gpus_per_trial=0)
        seconds = time.monotonic() - start
        ensemble = results.record.ensembles.get(source["name"])
        models = sorted({member.model for member in load_predictor(folder).manifest.members})
    single = results.results.set_index("model")["map"]
    score = ensemble.metrics["map"] if ensemble and ensemble.members else single[models[0]]
    return {"map": round(score, 2), "seconds": round(seconds), "trials": len(results.trials), "models": models}


def main(label, budget, *datasets):
    for dataset in datasets:
        row = {"label": label, "budget": int(budget), "dataset": dataset}
        if not any(row.items() <= earlier.items() for earlier in recorded()):
            row |= search(dataset, row["budget"])
            with RESULTS.open("a") as file:
                file.write(json.dumps(row) + "\n")


if __name__ == "__main__":
    if sys.argv[1:]:
        main(*sys.argv[1:])
    print(pd.DataFrame(recorded()).sort_values(["dataset", "budget", "label"]).to_string(index=False))
