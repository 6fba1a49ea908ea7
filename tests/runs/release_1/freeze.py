"""How this folder was made, by commit 87ccca7. Never run it again: a later release gets a folder of its own."""

import random
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd

from tune_hmc import load_predictor
from tune_hmc.runs.record import has_record, read_history

KINDS = {"Fruit/Apple": "crisp sweet apple", "Fruit/Pear": "soft sweet pear", "Wood/Oak": "hard old oak"}


def items(n_rows, draw):
    for number in range(n_rows):
        kind = draw.randrange(3)
        tag, words = list(KINDS.items())[kind]
        yield {
            "id": f"item-{number}",
            "size": round(draw.gauss(kind, 0.7), 2),
            "weight": round(draw.lognormvariate(kind, 1), 2) if number % 7 else None,
            "colour": draw.choice(["red", "green", "brown"][kind : kind + 2]),
            "note": " ".join(draw.choices([*words.split(), "very", "small", "large", "fresh"], k=4)),
            "tags": tag + (f"|Rare/{number}" if number % 10 == 0 else ""),
        }


def search(*flags):
    return subprocess.Popen([sys.executable, "-m", "tune_hmc.search", "--space", "space.yaml", *flags])


pd.DataFrame(items(60, random.Random(0))).to_csv("items.csv", index=False)
(new := pd.DataFrame(items(5, random.Random(1))).drop(columns="tags")).to_csv("new.csv", index=False)
Path("mixed.yaml").write_text("train: items.csv\nlabel_column: tags\n")
search("--out", "finished").wait()
search("--out", "finished", "--datasets", "mixed.yaml", "--models", "all,own_model.py:Own,own_model.py:Biased").wait()
predictions = []
for folder in sorted(Path("finished/models").glob("*/*")):
    predictor = load_predictor(folder, model=f"own_model.py:{folder.name}" if folder.name[0].isupper() else None)
    found = predictor.scores(new).assign(labels=predictor.predict(new).str.join("|"))
    predictions.append(found.assign(dataset=folder.parent.name, model=folder.name))
pd.concat(predictions).to_csv("predictions.csv", index=False, float_format="%.6g")

# Stopped between one setting's final runs, and before another's first trial.
half = Path("half_finished")
driver = search(
    "--out", half, "--datasets", "mixed.yaml", "--models", "mbm,mlp", "--seeds", "4", "--cpus-per-trial", "2"
)
while not (has_record(half) and read_history(half).status()["finals_finished"] >= 2):
    time.sleep(0.002)
driver.kill()
