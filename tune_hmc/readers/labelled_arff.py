"""Datasets from ARFF files, whose labels are marked as Clus, Mulan or MEKA mark them."""

from dataclasses import replace
from itertools import zip_longest
from pathlib import Path

import numpy as np
import pandas as pd

from tune_hmc.data.dataset import Column, Schema, Split
from tune_hmc.readers.columns import near_twins
from tune_hmc.readers.formats.arff import MISSING, Arff, Attribute, read_arff
from tune_hmc.readers.labels import clus, mulan
from tune_hmc.readers.spec import DatasetSpec, Read
from tune_hmc.readers.times import read_times, time_column
from tune_hmc.support.errors import InputError
from tune_hmc.tables.table import FEATURES, Table, column_key

MIN_SPARSE_NUMBERS = 2000  # fewer are scaled one by one, which trains better


def read_labelled_arff(paths: dict[str, Path], spec: DatasetSpec, notes: list[str]) -> Read | None:
    """None if the labels are in an ordinary attribute."""
    files = {split: read_arff(path) for split, path in paths.items()}
    first = files["train"]
    for file in files.values():
        _check_same_attributes(first, file)
    is_clus = clus.is_clus(first)
    if (
        not is_clus
        and spec.label_column
        and column_key(spec.label_column) in (column_key(a.name) for a in first.attributes)
    ):
        return None
    taxonomy, label_sets, others = clus.read_labels(files) if is_clus else mulan.read_labels(files, spec)
    id_column = spec.id_column or next((a.name for a in others if a.kind == "key"), None)
    if spec.rename_labels or spec.added:
        raise InputError(f"{first.path}: --rename-labels and --add need a table with a column of labels")
    keys = {"id": id_column, "group": spec.group_column, "time": spec.time_column}
    named = {key: _named(first, name) for key, name in keys.items() if name}
    left_out = {
        attribute.name for attribute in [*named.values(), *(_named(first, name) for name in spec.ignore_columns)]
    }
    kinds = {_named(first, name).name: kind for name, kind in spec.declared_kinds.items()}
    features = [
        replace(a, kind=kinds[a.name], values=()) if kinds.get(a.name, a.kind) != a.kind else a
        for a in others
        if a.name not in left_out and a.kind != "key"
    ]
    if dated := next((attribute for attribute in features if attribute.kind == "date"), None):
        raise first.error(dated.line, f"{dated.name!r} is a date; name it with --time-column or --ignore-columns")
    for attribute in features if spec.train else ():
        notes += near_twins(attribute.values, f"values of {attribute.name!r}")
    numbers = [attribute for attribute in features if attribute.kind == "number"]
    if is_sparse := first.is_sparse and len(numbers) >= MIN_SPARSE_NUMBERS:
        features = [attribute for attribute in features if attribute.kind != "number"]
    schema = Schema(
        columns=(*(a.column for a in features), *[Column(name=FEATURES, kind="sparse")] * is_sparse),
        id_column=named["id"].name if "id" in named else None,
        label_separator="@" if is_clus else "|",
    )
    splits = {}
    ties = {}
    for name, file in files.items():
        frame = file.features(features)
        if is_sparse:
            frame[FEATURES] = file.sparse_rows(numbers)
        cells = file.cells(list(named.values())).set_axis(list(named), axis=1)
        ties[name] = pd.DataFrame(cells.mask(cells == MISSING, "")).reset_index(drop=True)
        ids = ties[name]["id"].to_numpy(object) if "id" in named else np.arange(1, len(frame) + 1)
        times = None
        if "time" in named:
            table = Table(str(file.path), cells[["time"]].set_axis([named["time"].name], axis=1), ",")
            schema = schema.model_copy(update={"time": schema.time or time_column(table, spec)})
            times = read_times(table, schema.time)
            del ties[name]["time"]
        splits[name] = Split(frame, taxonomy.encode(label_sets[name]), ids=ids, times=times)
    return Read(taxonomy, schema, splits, ties)


def _named(file: Arff, name: str) -> Attribute:
    matches = [attribute for attribute in file.attributes if column_key(attribute.name) == column_key(name)]
    if not matches:
        raise InputError(f"{file.path}: no attribute {name!r}")
    return max(matches, key=lambda attribute: attribute.name == name)


def _check_same_attributes(first: Arff, file: Arff) -> None:
    for expected, found in zip_longest(first.attributes, file.attributes):
        if expected is None or found is None:
            counts = f"{len(file.attributes)} attributes, but {first.path} has {len(first.attributes)}"
            raise file.error((found or file.attributes[-1] if file.attributes else expected).line, counts)
        same_values = found.kind != "category" or set(found.values) == set(expected.values)
        if (found.name, found.kind) != (expected.name, expected.kind) or not same_values:
            raise file.error(found.line, f"{found.name!r} is not declared as on line {expected.line} of {first.path}")
