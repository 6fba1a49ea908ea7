"""How this folder was made, by commit 15a0dd0. Never run it again: a later release gets a folder of its own."""

import random
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import psutil

from tune_hmc import export_predictor, load_predictor, refit_predictor
from tune_hmc.runs.record_file import record_so_far

KINDS = {"Fruit/Apple": "crisp sweet apple", "Fruit/Pear": "soft sweet pear", "Wood/Oak": "hard old oak"}
FILLERS = ["very", "small", "large", "fresh", "plain", "local"]
CODE = ["own_model.py:Wider"]


def items(n_rows, draw):
    for number in range(n_rows):
        kind = draw.randrange(3)
        tag, words = list(KINDS.items())[kind]
        yield {
            "id": f"item-{number}",
            "day": f"2025-03-{draw.randrange(1, 29):02}",
            "shop": f"shop-{number // 4}",
            "size": round(draw.gauss(kind, 1.2), 2),
            "price": f"${draw.lognormvariate(kind + 5, 1):,.2f}" if number % 7 else None,
            "colour": draw.choice(["red", "green", "brown"]),
            "note": " ".join(draw.choices([*words.split(), *FILLERS], k=3)),
            "tags": tag,
        }


def search(*flags, space="space.yaml"):
    return subprocess.Popen([sys.executable, "-m", "tune_hmc.search", "--space", space, "--cpus", "1", *flags])


def answers(path, dataset, model, **options):
    predictor = load_predictor(path, dataset=dataset, **{"code": CODE} | options)
    found = predictor.scores(new).assign(labels=predictor.predict(new).str.join("|"))
    return found.assign(confidence=predictor.confidence(new), dataset=dataset, model=model)


pd.DataFrame(items(160, random.Random(0))).to_csv("items.csv", index=False)
(new := pd.DataFrame(items(5, random.Random(1))).drop(columns="tags")).to_csv("new.csv", index=False)
search("--out", "finished", "--ensemble-size", "4").wait()
search("--out", "own", "--models", "linear,own_model.py:Wider", "--trials", "1", "--backup", "backup").wait()
export_predictor("finished", dataset="mixed", model="ensemble", out="export")
export_predictor("finished", dataset="mixed", model="mbm", out="export_of_mbm")
refit_predictor("finished", dataset="dated", out="refit")

# A search for the ensemble.
Path("aim.yaml").write_text(Path("space.yaml").read_text().replace("seeds: 2", "seeds: 1\naim: ensemble"))
search("--out", "for_the_ensemble", "--models", "mlp,linear,whitened", space="aim.yaml").wait()

# A sweep of a model that has then been edited.
Path("sweep.yaml").write_text(Path("space.yaml").read_text() + "sweep: {train_share: [0.5, 1]}\n")
flags = "--out", "versions", "--models", "mlp,own_model.py:Wider", "--trials", "1", "--seeds", "1"
code = Path("own_model.py").read_text()
Path("own_model.py").write_text(code.replace("class Wider(MLP):\n", "class Wider(MLP):\n    version = 1\n"))
search(*flags, space="sweep.yaml").wait()
Path("own_model.py").write_text(code)
search(*flags, space="sweep.yaml").wait()

predictions = [answers(path, path.parent.name, path.name) for path in sorted(Path("finished/models").glob("*/*"))]
predictions += [answers("finished", dataset, "default") for dataset in ("mixed", "dated")]
predictions += [answers(name, "mixed", name) for name in ("export", "export_of_mbm", "backup", "for_the_ensemble")]
predictions += [answers("refit", "dated", "refit")]
pd.concat(predictions).to_csv("predictions.csv", index=False, float_format="%.6g")
versions = {"Wider[train_share=0.5]": CODE, "Wider@1[train_share=0.5]": ["versions/code/Wider@1/own_model.py:Wider"]}
scores = {
    name: load_predictor("versions", dataset="mixed", model=name, code=code).scores(new).stack()
    for name, code in versions.items()
}
pd.DataFrame(scores).to_csv("versions.csv", index=False, float_format="%.6g")

report = Path("finished/report")
headers = (f"{path.relative_to(report)}: {path.read_text().splitlines()[0]}\n" for path in report.rglob("*.csv"))
Path("report_columns.txt").write_text("".join(sorted(headers)))
for report in Path().glob("*/report"):
    shutil.rmtree(report)
shutil.rmtree("own")  # its backup alone is left, as after the loss of a machine

# Killed between one setting's final runs, and before another's first trial.
driver = search("--out", "half_finished", "--models", "mbm,mlp", "--seeds", "4")
while record_so_far(Path("half_finished")).status()["finals_finished"] < 2:
    time.sleep(0.002)
family = psutil.Process(driver.pid).children(recursive=True)
driver.kill()
for process in family:
    process.kill()
