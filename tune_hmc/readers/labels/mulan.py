"""An ARFF file with a 0/1 attribute per label. Mulan names these in an XML file, and MEKA counts them with `-C`."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from tune_hmc.data.taxonomy import Taxonomy
from tune_hmc.readers.formats.arff import Arff, Attribute
from tune_hmc.readers.labels.label_cells import LabelSets
from tune_hmc.readers.spec import DatasetSpec
from tune_hmc.readers.taxonomies.files import read_graph
from tune_hmc.readers.taxonomies.graph import Graph
from tune_hmc.support.errors import InputError
from tune_hmc.support.files import format_of, unpacked


def read_labels(files: dict[str, Arff], spec: DatasetSpec) -> tuple[Taxonomy, dict[str, LabelSets], list[Attribute]]:
    """Also gives the other attributes."""
    first = files["train"]
    path = spec.taxonomy or _xml_beside(files["train"].path)
    names = [attribute.name for attribute in first.attributes]
    counted = spec.label_columns or _counted_by_meka(first)
    if not path and not counted:
        raise InputError(
            f"{first.path}: no hierarchical attribute, no `-C` in its @relation, and no XML file beside it that names "
            "the labels; give one with --taxonomy"
        )
    graph = read_graph(path).as_spelt(names) if path else Graph()
    if absent := sorted({*counted, *(graph.labels if path and format_of(path) == ".xml" else ())} - set(names)):
        raise InputError(f"{first.path}: no attribute for the taxonomy's label {absent[0]!r}")
    graph.labels.update(counted)
    taxonomy = graph.taxonomy(path)
    for attribute in first.attributes:
        if attribute.repeats in taxonomy.index:  # as a feature, the second one would give the label away
            raise first.error(attribute.line, f"the label {attribute.repeats!r} is declared twice")
    labels = [attribute for attribute in first.attributes if attribute.name in taxonomy.index]
    others = [
        replace(attribute, kind="number") if attribute.values == ("0", "1") else attribute
        for attribute in first.attributes
        if attribute.name not in taxonomy.index
    ]
    return taxonomy, {name: _label_sets(file, labels) for name, file in files.items()}, others


def _xml_beside(path: Path) -> Path | None:
    """`scene.xml` for `scene.arff`, `scene-train.arff` or `scene.train.arff`."""
    candidates = (xml for xml in path.parent.glob("*.xml") if unpacked(path).stem.startswith(xml.stem))
    return max(candidates, key=lambda xml: len(xml.stem), default=None)


def _counted_by_meka(file: Arff) -> list[str]:
    """`-C 6` means the first six attributes, and `-C -6` the last."""
    if not (match := re.search(r"[\s:]-[Cc]\s+(-?\d+)", file.relation)) or not (count := int(match[1])):
        return []
    return [attribute.name for attribute in (file.attributes[:count] if count > 0 else file.attributes[count:])]


def _label_sets(file: Arff, labels: list[Attribute]) -> LabelSets:
    frame = file.cells(labels)
    cells = frame.to_numpy()
    for row, label in np.argwhere((cells != "0") & (cells != "1")):
        problem = f"the label {labels[label].name!r} is {cells[row, label]!r}; expected 0 or 1"
        raise file.error(frame.index[row], problem)
    return [[labels[label].name for label in np.flatnonzero(row == "1")] for row in cells]
