"""Reading a table of 50 numbers and a column of labels, beside `pandas.read_csv`: `reading.py [ROWS ...]`.

Each figure is the least CPU time of three runs, in this process, so that no import counts.
"""

import sys
import tempfile
import time
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from tune_hmc import load_dataset
from tune_hmc.data.audit import Audit
from tune_hmc.features.preparation import measure
from tune_hmc.readers.formats import ROWS_AT_ONCE, read_chunks
from tune_hmc.readers.labelled_rows import read_labelled_rows
from tune_hmc.tables.typed import typed_features

SPELLINGS = {"points": {}, "decimal commas": {"sep": ";", "decimal": ","}}


def cpu_seconds(function):
    times = []
    for _ in range(3):
        start = time.process_time()
        function()
        times.append(time.process_time() - start)
    return min(times)


def write_table(path, n_rows, digits, spelling):
    random = np.random.RandomState(0)
    frame = pd.DataFrame(random.normal(size=(n_rows, 50)).round(digits)).add_prefix("x")
    labels = [f"top{number % 10}/leaf{number}" for number in range(500)]
    frame["tags"] = [
        "|".join(labels[n] for n in row[: 1 + row[0] % 3]) for row in random.randint(500, size=(n_rows, 3))
    ]
    frame.to_csv(path, index=False, **spelling)


def compare(path, spelling):
    def load():
        return load_dataset(path, label_column="tags")

    def inspect():
        dataset = load()
        return Audit(dataset, measure(dataset).features).summary()

    def predict():
        names = [column.name for column in known.schema.columns]
        return [
            typed_features(table, known.schema) for table in read_chunks(path, names, ROWS_AT_ONCE, keep_empty=True)
        ]

    known, peer = load(), cpu_seconds(lambda: pd.read_csv(path, **spelling))
    readers = {"search": load, "inspect": inspect, "predict": predict}
    reader = known.schema, lambda table: typed_features(table, known.schema)
    readers["evaluate"] = lambda: read_labelled_rows(path, [reader], known.taxonomy, None)
    return f"read_csv {peer:.2f} s; " + ", ".join(
        f"{name} {cpu_seconds(read) / peer:.1f}x" for name, read in readers.items()
    )


def main():
    with tempfile.TemporaryDirectory() as scratch:
        for n_rows, digits, name in product(map(int, sys.argv[1:] or (20_000, 200_000)), (4, 16), SPELLINGS):
            write_table(path := Path(scratch, "table.csv"), n_rows, digits, SPELLINGS[name])
            print(f"{n_rows:,} rows, {digits} digits, {name}: {compare(path, SPELLINGS[name])}", flush=True)


if __name__ == "__main__":
    main()
