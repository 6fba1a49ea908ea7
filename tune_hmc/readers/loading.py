"""From a dataset's spec to the dataset."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from tune_hmc.data import leaks
from tune_hmc.data.dataset import Dataset, Split
from tune_hmc.data.splitting import complete
from tune_hmc.errors import InputError
from tune_hmc.files import format_of
from tune_hmc.readers.benchmarks import catalogue
from tune_hmc.readers.benchmarks.builtin import BUILT_IN
from tune_hmc.readers.labelled_arff import read_labelled_arff
from tune_hmc.readers.labelled_table import read_labelled_tables
from tune_hmc.readers.spec import DatasetSpec

MAX_ROUNDING = 1e-3  # of a column's interquartile range


def load(spec: DatasetSpec, data_dir: Path | None = None) -> Dataset:
    if not spec.train and spec.name in BUILT_IN:
        return BUILT_IN[spec.name]()
    if not spec.train and spec.name not in catalogue.files():
        raise InputError(f"{spec.name}: `train` must name the file with the rows")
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
    splits = _narrowed(splits)
    if spec.train and not spec.as_format_1:  # the benchmarks stay as they are published
        splits = leaks.group_rows(splits, keys, notes)
        notes += leaks.telltales(splits["train"])
    n_valid = catalogue.PAPER[spec.name].valid if not spec.train and "valid" not in splits else None
    try:
        splits = complete(splits, spec.split_seed, n_valid, test_spares_labels=spec.as_format_1)
    except InputError as error:
        raise InputError(f"{paths['train']}: {error}") from error
    return Dataset(spec.name, taxonomy, schema, **splits, notes=tuple(notes))


def _narrowed(splits: dict[str, Split]) -> dict[str, Split]:
    """Numbers become float32, except where that would merge their values, as it does Unix times."""
    numbers = splits["train"].features.select_dtypes(np.float64)
    rounding = (numbers - numbers.astype(np.float32)).abs().median()
    is_harmless = ~(rounding > MAX_ROUNDING * (numbers.quantile(0.75) - numbers.quantile(0.25))) | (rounding < 1e-3)
    kinds = dict.fromkeys(numbers.columns[pd.Series(is_harmless, dtype=bool)], np.float32)
    return {name: replace(split, features=split.features.astype(kinds).copy()) for name, split in splits.items()}
