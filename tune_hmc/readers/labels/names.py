"""Labels' names as rows to train on. A rare label is then found in a text that uses its name, even without any row."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import sparse

from tune_hmc.data.dataset import Labelling, Schema, Split
from tune_hmc.data.sparse_rows import SparseRow
from tune_hmc.data.taxonomy import Taxonomy, path_edges
from tune_hmc.readers.spec import DatasetSpec, Read
from tune_hmc.readers.taxonomies.files import read_pairs
from tune_hmc.support.errors import InputError
from tune_hmc.support.formatting import counted

MAX_LISTED = 50_000  # labels in all, beyond which those without rows are left out
Names = list[tuple[str, str]]
"""Labels, each with one of its names."""


def with_names(read: Read, spec: DatasetSpec, notes: list[str]) -> tuple[Read, Names, bool]:
    """Also gives the names, and whether a file lists the labels. Its named ones are kept, with or without rows."""
    given = _from_file(read, spec)
    if spec.as_format or not read.schema.has_text:
        return read, [(label, name) for label, name in given if label in read.taxonomy.index], True
    graph = read.graph
    texts = graph.descriptions if graph else []
    undescribed = {*read.taxonomy.labels, *(graph.labels if graph else ())} - {label for label, _ in texts}
    texts = [*texts, *((label, read.schema.last_level(label)) for label in undescribed)]
    in_words = ((label, _in_words(text)) for label, text in texts)
    names = sorted({*given, *((label, name) for label, name in in_words if name)})

    listed = {label for label, _ in names if not graph or label in graph.labels} - read.taxonomy.index.keys()
    is_listed = bool(graph or given) and len(listed) + len(read.taxonomy) <= MAX_LISTED
    if listed and is_listed:
        read = _with_labels(read, listed)
        notes.append(f"No row has {len(listed):,} of the named labels. They are predicted by their names alone.")
    elif listed:
        notes.append(
            f"Left out {counted(len(listed), 'label')} that no row has, as the limit is {MAX_LISTED:,} in all."
        )
    return read, [(label, name) for label, name in names if label in read.taxonomy.index], is_listed


def _from_file(read: Read, spec: DatasetSpec) -> Names:
    if not (path := spec.label_names):
        return []
    if not read.schema.has_text:
        raise InputError(f"{path}: label names help only where some column is read as TF-IDF text, and none is")
    labelling = read.schema.labelling or Labelling()
    lines = read_pairs(path, "label", "name")
    names = [
        (labelling.renamed(labelling.aliases.get(label, label)), name) for _, label, name in lines if label and name
    ]
    if read.taxonomy.index.keys().isdisjoint(label for label, _ in names):
        raise InputError(f"{path}: it names none of the dataset's labels, such as {read.taxonomy.labels[-1]!r}")
    return names


def _in_words(text: str) -> str:
    """`card declined` for `card_declined` or `CardDeclined`, and nothing for a code such as `GO:0008150` or `A12`."""
    name = re.sub(r"_|(?<=[a-z]{2})(?=[A-Z][a-z])", " ", text).strip()
    wordy = "".join(token for token in name.split() if not re.search(r"\d|://", token))
    return name if len(wordy) > max(1, len(name) / 3) else ""


def _with_labels(read: Read, labels: set[str]) -> Read:
    """And with their ancestors."""
    taxonomy = read.taxonomy
    if read.graph:
        whole = read.graph.taxonomy(None)
        labels = {whole.labels[label] for label in whole.encode([labels]).indices}
        edges = [edge for edge in whole.named_edges if edge[1] in labels]
    else:
        separator = (read.schema.labelling or Labelling()).path_separator
        edges = path_edges(labels, separator) if separator else []
    wider = Taxonomy.from_edges([*taxonomy.named_edges, *edges], [*taxonomy.labels, *labels])
    moved = wider.encode([[label] for label in taxonomy.labels])
    splits = {
        name: replace(split, labels=sparse.csr_array(split.labels @ moved).sorted_indices())
        for name, split in read.splits.items()
    }
    return read._replace(taxonomy=wider, splits=splits)


def as_rows(names: Names, taxonomy: Taxonomy, schema: Schema, like: pd.DataFrame) -> Split:
    """A row's texts are the name, and its other features are missing."""
    sparse_columns = {column.name for column in schema.columns if column.kind == "sparse"}
    features = {}
    for column, kind in like.dtypes.items():
        if column in schema.text_columns:
            features[column] = pd.Series([name for _, name in names], dtype=kind)
        else:
            blank = SparseRow(b"", b"") if column in sparse_columns else np.nan if kind.kind == "f" else ""
            features[column] = pd.Series([blank] * len(names), dtype=kind)
    return Split(pd.DataFrame(features), taxonomy.encode([[label] for label, _ in names]))
