"""Datasets in Mulan's format: an ARFF file with a 0/1 attribute per label, and an XML file that names them."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from tune_hmc.data.dataset import Schema, Split
from tune_hmc.data.taxonomy import Taxonomy
from tune_hmc.errors import InputError
from tune_hmc.readers.arff import Arff


def xml_beside(path: Path) -> Path:
    """`scene.xml` for `scene.arff`, `scene-train.arff` or `scene.train.arff`."""
    candidates = [xml for xml in path.parent.glob("*.xml") if path.stem.startswith(xml.stem)]
    if not candidates:
        raise InputError(
            f"{path}: no hierarchical attribute, and no XML file beside it that names the labels; "
            "give one with --taxonomy"
        )
    return max(candidates, key=lambda xml: len(xml.stem))


def read_mulan(files: dict[str, Arff], taxonomy: Taxonomy) -> tuple[Taxonomy, Schema, dict[str, Split]]:
    first = files["train"]
    if absent := [name for name in taxonomy.labels if name not in first.cells]:
        raise InputError(f"{first.path}: no attribute for the taxonomy's label {absent[0]!r}")
    for attribute in first.attributes:
        if attribute.repeats in taxonomy.index:  # as a feature, the second one would give the label away
            raise first.error(attribute.line, f"the label {attribute.repeats!r} is declared twice")
    features = [
        replace(attribute, kind="number") if attribute.values == ("0", "1") else attribute
        for attribute in first.attributes
        if attribute.name not in taxonomy.index
    ]
    splits = {
        name: Split(file.features(features), taxonomy.encode(_label_sets(file, taxonomy)))
        for name, file in files.items()
    }
    return taxonomy, Schema(columns=tuple(attribute.column for attribute in features)), splits


def _label_sets(file: Arff, taxonomy: Taxonomy) -> list[list[str]]:
    cells = file.cells[list(taxonomy.labels)].to_numpy()
    for row, label in np.argwhere((cells != "0") & (cells != "1")):
        problem = f"the label {taxonomy.labels[label]!r} is {cells[row, label]!r}; expected 0 or 1"
        raise file.error(file.cells.index[row], problem)
    return [[taxonomy.labels[label] for label in np.flatnonzero(row == "1")] for row in cells]
