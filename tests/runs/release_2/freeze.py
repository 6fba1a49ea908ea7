"""How this folder was made, by commit f4c2c73. Never run it again: a later release gets a folder of its own."""

import random
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd

from tune_hmc import load_predictor
from tune_hmc.runs.record import has_record, read_history

KINDS = {"Fruit/Apple": "crisp sweet apple", "Fruit/Pear": "soft sweet pear", "Wood/Oak": "hard old oak"}
FILLERS = ["very", "small", "large", "fresh", "plain", "local"]


def items(n_rows, draw):
    for number in range(n_rows):
        kind = draw.randrange(3)
        tag, words = list(KINDS.items())[kind]
        yield {
            "id": f"item-{number}",
            "shop": f"shop-{number // 4}",
            "size": round(draw.gauss(kind, 1.2), 2),
            "weight": round(draw.lognormvariate(kind, 2), 2) if number % 7 else None,
            "colour": draw.choice(["red", "green", "brown"]),
            "note": " ".join(draw.choices([*words.split(), *FILLERS], k=3)),
            "tags": tag,
        }


def search(*flags):
    return subprocess.Popen([sys.executable, "-m", "tune_hmc.search", "--space", "space.yaml", "--cpus", "1", *flags])


pd.DataFrame(items(160, random.Random(0))).to_csv("items.csv", index=False)
(new := pd.DataFrame(items(5, random.Random(1))).drop(columns="tags")).to_csv("new.csv", index=False)
search("--out", "finished", "--ensemble-size", "4").wait()

predictions = []
for folder in sorted(Path("finished/models").glob("*/*")):
    predictor = load_predictor(folder, model=f"own_model.py:{folder.name}" if folder.name[0].isupper() else None)
    found = predictor.scores(new).assign(labels=predictor.predict(new).str.join("|"))
    predictions.append(found.assign(dataset=folder.parent.name, model=folder.name))
for dataset in "mixed", "texts":
    predictor = load_predictor("finished", dataset=dataset)
    found = predictor.scores(new).assign(labels=predictor.predict(new).str.join("|"))
    predictions.append(found.assign(dataset=dataset, model="default"))
pd.concat(predictions).to_csv("predictions.csv", index=False, float_format="%.6g")

report = Path("finished/report")
headers = (f"{path.relative_to(report)}: {path.read_text().splitlines()[0]}\n" for path in report.rglob("*.csv"))
Path("report_columns.txt").write_text("".join(sorted(headers)))
shutil.rmtree(report)

# Stopped between one setting's final runs, and before another's first trial.
half = Path("half_finished")
driver = search("--out", half, "--models", "mbm,mlp", "--seeds", "4")
while not (has_record(half) and read_history(half).status()["finals_finished"] >= 2):
    time.sleep(0.002)
driver.kill()
