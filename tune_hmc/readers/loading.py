"""From a dataset's spec to the dataset."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from tune_hmc.data import leaks
from tune_hmc.data.dataset import Dataset, Schema, Split
from tune_hmc.data.splitting import HELD_OUT_SHARE, complete
from tune_hmc.errors import InputError
from tune_hmc.files import format_of
from tune_hmc.formatting import counted
from tune_hmc.readers.benchmarks import catalogue
from tune_hmc.readers.benchmarks.builtin import BUILT_IN
from tune_hmc.readers.labelled_arff import read_labelled_arff
from tune_hmc.readers.labelled_table import read_labelled_tables
from tune_hmc.readers.spec import DatasetSpec

MAX_ROUNDING = 1e-3  # of a column's interquartile range


def load(
    spec: DatasetSpec,
    data_dir: Path | None = None,
    derive: Callable[[pd.DataFrame, Schema], pd.DataFrame] = lambda features, _: features,
) -> Dataset:
    """`derive` adds feature columns that follow from those of the files."""
    if not spec.train and spec.name in BUILT_IN:
        return BUILT_IN[spec.name](split_seed=spec.split_seed)
    paths = spec.paths or catalogue.fetch(spec.name, data_dir)
    notes: list[str] = []
    read = read_labelled_arff(paths, spec) if format_of(paths["train"]) == ".arff" else None
    taxonomy, schema, splits, keys = read or read_labelled_tables(spec, notes)
    if not schema.columns:
        raise InputError(f"{paths['train']}: no feature column. {' '.join(notes)}".strip())
    for name in (name for name, split in splits.items() if not split.labels.nnz):
        if name != "test":
            raise InputError(f"{paths[name]}: no row has a label, which the {name} split needs")
        notes.append("No row of the test split has a label, so its scores mean nothing.")
    if not taxonomy.edges.size:
        notes.append("There is no taxonomy: the models and the metrics that need one are left out.")
    splits, given_columns = _narrowed(splits), splits["train"].features.columns

    def with_derived(splits: dict[str, Split]) -> dict[str, Split]:
        return {name: replace(split, features=derive(split.features, schema)) for name, split in splits.items()}

    if spec.has_old_split:  # these told rows apart by their embeddings, and not by their sentences
        sentences = [column.name for column in schema.columns if column.kind == "sentence"]
        splits = {
            name: replace(s, features=s.features.drop(columns=sentences)) for name, s in with_derived(splits).items()
        }
    if spec.train and not spec.as_format_1:  # the benchmarks stay as they are published
        splits = leaks.group_rows(splits, keys, notes)
        notes += leaks.telltales(splits["train"])
    if not spec.has_old_split:
        splits = with_derived(splits)
    derived = () if spec.has_old_split else tuple(splits["train"].features.columns.difference(given_columns))
    try:
        splits = _with_all_splits(splits, spec, notes)
    except InputError as error:
        raise InputError(f"{paths['train']}: {error}") from error
    return Dataset(spec.name, taxonomy, schema, **splits, notes=tuple(notes), derived_columns=derived)


def _with_all_splits(given: dict[str, Split], spec: DatasetSpec, notes: list[str]) -> dict[str, Split]:
    n_valid = catalogue.PAPER[spec.name].valid if not spec.train and "valid" not in given else None
    splits = complete(
        given, spec.split_seed, n_valid, test_spares_labels=spec.as_format_1, may_exceed=not spec.has_old_split
    )
    for name in sorted(splits.keys() - given.keys()) if spec.train else ():
        share = len(splits[name]) / len(given["train"])
        if (
            abs(len(splits[name]) - HELD_OUT_SHARE * len(given["train"])) > 1
            and not 0.75 < share / HELD_OUT_SHARE < 1.5
        ):
            notes.append(
                f"The {name} split has {counted(len(splits[name]), 'row')}, {share:.0%} and not a fifth, because rows "
                "that must stay together form large groups. To choose it yourself, give it in a dataset file."
            )
    return splits


def _narrowed(splits: dict[str, Split]) -> dict[str, Split]:
    """Numbers become float32, except where that would merge their values, as it does Unix times."""
    numbers = splits["train"].features.select_dtypes(np.float64)
    rounding = (numbers - numbers.astype(np.float32)).abs().median()
    is_harmless = ~(rounding > MAX_ROUNDING * (numbers.quantile(0.75) - numbers.quantile(0.25))) | (rounding < 1e-3)
    kinds = dict.fromkeys(numbers.columns[pd.Series(is_harmless, dtype=bool)], np.float32)
    return {name: replace(split, features=split.features.astype(kinds).copy()) for name, split in splits.items()}
