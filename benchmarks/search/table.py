"""The recorded trials. `python benchmarks/search/table.py TRIALS.jsonl` packs what `record.py` wrote into the table."""

import json
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

FILE = Path(__file__).with_name("table.parquet")


def pack(recorded):
    trials = pd.DataFrame(map(json.loads, recorded.read_text().splitlines()))
    hundredths = trials["curves"].map(lambda curves: np.rint(100 * np.reshape(curves, (-1, 2))).astype(np.int16))
    trials["curves"] = hundredths.map(lambda curves: np.diff(curves, axis=0, prepend=0).ravel())  # steps pack better
    trials.assign(configuration=trials["configuration"].map(json.dumps)).to_parquet(FILE, compression="brotli")


@cache
def table():
    """`curves` is [epochs, 2]: MAP on the even and the odd validation rows. `score` is the best of their mean."""
    trials = pd.read_parquet(FILE)
    trials["curves"] = trials["curves"].map(lambda steps: steps.reshape(-1, 2).cumsum(0) / 100)
    trials["key"], trials["configuration"] = trials["configuration"], trials["configuration"].map(json.loads)
    trials["score"] = trials["curves"].map(lambda curves: curves.mean(1).max(initial=0))
    return trials.drop_duplicates(["dataset", "model", "key"])


if __name__ == "__main__":
    pack(Path(sys.argv[1]))
