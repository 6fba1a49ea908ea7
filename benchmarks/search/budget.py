"""What `best` makes of a time budget: `budget.py LABEL SECONDS DATASET ...`.

It searches within the training split of a benchmark or a dataset file, and scores the predictor on the validation
split. The test split is not used. LABEL names the version of the code, since the script also runs with an earlier
checkout on PYTHONPATH.

`besides_trials` is the share of the jobs' seconds that went to selections, final runs and builds.

The results are added to budget.jsonl, and what is already there is not run again. Without arguments, it shows them,
with each budget's gain over the shortest and its 95% interval over the rows.
"""

import json
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
import yaml

from tune_hmc import load_predictor, run_search
from tune_hmc.readers.benchmarks import catalogue

RESULTS = Path(__file__).with_suffix(".jsonl")


def recorded():
    return list(map(json.loads, RESULTS.read_text().splitlines())) if RESULTS.exists() else []


def without_test(dataset):
    path = Path(dataset)
    source = yaml.safe_load(path.read_text()) if path.is_file() else catalogue.fetch(dataset)
    files = {"train": str(path.parent / source["train"]), "test": str(path.parent / source.pop("valid"))}
    return source | files | {"name": "unseen"}


def search(dataset, budget):
    source = without_test(dataset)
    with tempfile.TemporaryDirectory() as folder:
        start = time.monotonic()
        results = run_search(preset="best", datasets=[source], time_budget=budget, out=folder, gpus_per_trial=0)
        seconds = time.monotonic() - start
        members = load_predictor(folder).manifest.members
    record = results.record
    tested = record.ensembles["unseen"] if members[1:] else record.settings["unseen", members[0].model].results[0]
    return {
        "map": round(tested.metrics["map"], 2),
        "seconds": round(seconds),
        "trials": len(results.trials),
        "besides_trials": round(1 - results.trials["seconds"].sum() / sum(job.seconds for job in record.log), 3),
        "models": sorted({member.model for member in members}),
        "levelled_off": any(getattr(setting.entry, "stopped_by", None) == "no gain" for setting in results.settings),
        "by_row": getattr(tested, "by_row", {}).get("map"),
    }


def show():
    from tune_hmc.report.statistics.differences import half_width
    from tune_hmc.runs.packing import unpacked

    runs = pd.DataFrame(recorded()).sort_values(["dataset", "label", "budget"])
    for _, alike in runs.groupby(["dataset", "label"]):
        shortest, *longer = alike.itertuples()
        for run in longer:
            margin = half_width(unpacked(run.by_row)[None], unpacked(shortest.by_row)[None])
            runs.loc[run.Index, "gain"] = f"{run.map - shortest.map:+.2f} ± {margin:.2f}"
    print(runs.drop(columns="by_row").to_string(index=False, na_rep=""))


def main(label, budget, *datasets):
    for dataset in datasets:
        name = yaml.safe_load(Path(dataset).read_text())["name"] if Path(dataset).is_file() else dataset
        row = {"label": label, "budget": int(budget), "dataset": name}
        if not any(row.items() <= earlier.items() for earlier in recorded()):
            row |= search(dataset, row["budget"])
            with RESULTS.open("a") as file:
                file.write(json.dumps(row) + "\n")


if __name__ == "__main__":
    if sys.argv[1:]:
        main(*sys.argv[1:])
    else:
        show()
