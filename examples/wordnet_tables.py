"""Turns WordNet's nouns into the three tables that `tune-hmc extract` takes.

    python examples/wordnet_tables.py /usr/share/wordnet/data.noun

A noun sense is both a category and an item: its hypernyms are its parents and its labels, and its gloss is
its text. WordNet is by Princeton University; Debian ships it as `wordnet-base`.
"""

import csv
import sys
from pathlib import Path

names, hypernyms, glosses = {}, [], {}
for line in Path(sys.argv[1]).read_text().splitlines():
    if not line.startswith(" "):  # the licence is indented
        head, _, gloss = line.partition(" | ")
        offset, _, _, _, word, *rest = head.split()
        names[offset], glosses[offset] = f"{word}.{offset}", gloss.strip()
        hypernyms += [(rest[n + 1], offset) for n, field in enumerate(rest) if field in ("@", "@i")]

tables = {
    "graph.csv": [("parent", "child"), *((names[parent], names[child]) for parent, child in hypernyms)],
    "assignments.csv": [("item", "category"), *((names[child], names[parent]) for parent, child in hypernyms)],
    "texts.csv": [("item", "text"), *((names[offset], gloss) for offset, gloss in glosses.items())],
}
for name, rows in tables.items():
    with open(name, "w", newline="") as file:
        csv.writer(file).writerows(rows)
