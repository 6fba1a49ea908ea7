"""From a dataset's spec to the dataset."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from tune_hmc.data import leaks
from tune_hmc.data.dataset import Dataset, Embedder, Schema, Split
from tune_hmc.data.splitting import HELD_OUT_SHARE, SPLITS, as_for_benchmarks, divided, draw_splits, held_out_rows
from tune_hmc.data.taxonomy import Indices, Taxonomy
from tune_hmc.data.telltales import telltale_note, telltales
from tune_hmc.readers import old_splits
from tune_hmc.readers.benchmarks import catalogue
from tune_hmc.readers.benchmarks.builtin import BUILT_IN
from tune_hmc.readers.labelled_arff import read_labelled_arff
from tune_hmc.readers.labelled_table import read_labelled_tables
from tune_hmc.readers.labels.names import as_rows, with_names
from tune_hmc.readers.spec import DatasetSpec, Known
from tune_hmc.readers.times import spelt
from tune_hmc.support.errors import InputError, naming
from tune_hmc.support.files import encoded_as, format_of
from tune_hmc.support.formatting import counted
from tune_hmc.tables.table import column_key

MANY_UNLABELLED = 0.05
EXACT_ENOUGH = 2**14  # up to here, float32 rounds by less than 1e-3
MAX_ROUNDING = 1e-3  # of a column's interquartile range


def load(
    spec: DatasetSpec,
    data_dir: Path | None = None,
    derive: Callable[[pd.DataFrame, Schema], pd.DataFrame] = lambda features, _: features,
    embedder: Embedder | None = None,
    drawn: Indices | None = None,
    *,
    frame: pd.DataFrame | None = None,
    known: Known | None = None,
) -> Dataset:
    """`derive` adds feature columns that follow from those of the files. `drawn` is an earlier `Dataset.drawn`.

    A `frame` takes the place of the training file. Rows that are read like `known` ones are not split any further.
    """
    if not spec.train and spec.name in BUILT_IN:
        return replace(BUILT_IN[spec.name](split_seed=spec.split_seed), source=spec.source)
    paths = spec.paths or catalogue.fetch(spec.name, data_dir)
    notes: list[str] = []
    with encoded_as(spec.encoding):
        read = read_labelled_arff(paths, spec, notes) if format_of(paths["train"]) == ".arff" else None
    read, names, lists_labels = with_names(read or read_labelled_tables(spec, notes, frame, known), spec, notes)
    taxonomy, schema, splits, keys, _ = read
    schema = schema.model_copy(update={"embedder": embedder, "drops_unlabelled": spec.unlabelled == "drop"})
    if labelling := schema.labelling:
        aliases = {alias: label for alias, label in labelling.aliases.items() if label in taxonomy.index}
        schema = schema.model_copy(update={"labelling": labelling.model_copy(update={"aliases": aliases})})
    if not schema.columns:
        raise InputError(f"{paths['train']}: no feature column. {' '.join(notes)}".strip())
    for name in (name for name, split in splits.items() if not split.labels.nnz and not (known and name != "train")):
        if name != "test":
            raise InputError(f"{paths[name]}: no row has a label, which the {name} split needs")
        notes.append("No row of the test split has a label, so its scores mean nothing.")
    if not taxonomy.edges.size:
        notes.append("There is no taxonomy: the models and the metrics that need one are left out.")
    splits, given_columns = _narrowed(splits), splits["train"].features.columns

    telling: tuple[str, ...] = ()
    if spec.train:  # the benchmarks stay as they are published
        splits = (
            old_splits.group_rows(splits, keys, spec.as_format)
            if spec.as_format
            else leaks.group_rows(splits, keys, notes, schema)
        )
        telling = () if known else _telltales(splits["train"], schema, taxonomy, spec)
        notes += [telltale_note(telling)] if telling else []
        splits = _with_unlabelled_as_asked(splits, spec, notes)
    splits = {name: replace(split, features=derive(split.features, schema)) for name, split in splits.items()}
    derived = tuple(splits["train"].features.columns.difference(given_columns))
    if known:
        splits = dict.fromkeys(SPLITS, splits["train"].take(np.arange(0))) | splits
    if drawn is None or len(drawn) != len(splits["train"]):
        with naming(f"{paths['train']}, by {schema.time.name!r}" if schema.time else paths["train"]):
            drawn = _drawn(splits, spec)
    splits = _with_all_splits(splits, drawn, spec, schema, notes)
    if spec.as_format in (1, 2, 3):  # its folds are random
        splits = {name: replace(split, times=None) for name, split in splits.items()}
        schema = schema.model_copy(update={"time": None})
    pa.default_memory_pool().release_unused()  # of the files' text, which Arrow would keep for later use
    return Dataset(
        spec.name,
        taxonomy,
        schema,
        splits["train"],
        splits["valid"],
        splits["test"],
        label_names=as_rows(names, taxonomy, schema, splits["train"].features) if names else None,
        lists_labels=lists_labels,
        notes=tuple(dict.fromkeys(notes)),
        derived_columns=derived,
        drawn=drawn if drawn.any() else None,
        source=spec.source if frame is None else None,
        telltales=telling,
    )


def _telltales(train: Split, schema: Schema, taxonomy: Taxonomy, spec: DatasetSpec) -> tuple[str, ...]:
    kept = {column_key(name): name for name in spec.keep_columns}
    if unknown := kept.keys() - set(map(column_key, schema.names)):
        raise InputError(f"{spec.train}: --keep-columns names {kept[min(unknown)]!r}, which is not among the features")
    columns = dict.fromkeys(column.name for column in schema.columns_of(telltales(train, schema, taxonomy)).values())
    return tuple(name for name in columns if column_key(name) not in kept)


def _with_unlabelled_as_asked(splits: dict[str, Split], spec: DatasetSpec, notes: list[str]) -> dict[str, Split]:
    n_rows = sum(map(len, splits.values()))
    n_unlabelled = n_rows - sum(np.count_nonzero(np.diff(split.labels.indptr)) for split in splits.values())
    if spec.unlabelled == "drop" and n_unlabelled:
        notes.append(f"Dropped {n_unlabelled:,} of {n_rows:,} rows, since they have no label.")
        if empty := next((name for name, split in splits.items() if not split.labels.nnz), None):
            raise InputError(f"{spec.paths[empty]}: no row has a label, so --unlabelled drop leaves no {empty} split")
        return {name: split.labelled() for name, split in splits.items()}
    if spec.unlabelled is None and n_unlabelled > MANY_UNLABELLED * n_rows:
        share = n_unlabelled / n_rows
        notes.append(
            f"{n_unlabelled:,} of {n_rows:,} rows have no label, and count as having none. They hold MAP below about "
            f"{100 * (1 - share):.0f}, and lower every probability and precision. If nobody has labelled them yet, "
            "give --unlabelled drop; if they truly have none, give --unlabelled keep."
        )
    return splits


def _drawn(given: dict[str, Split], spec: DatasetSpec) -> Indices:
    seed = spec.split_seed
    if spec.as_format:
        return draw_splits(given, partial(old_splits.hold_out, seed=seed, version=spec.as_format))
    if not spec.train:
        return draw_splits(
            given,
            partial(as_for_benchmarks, seed=seed),
            catalogue.PAPER[spec.name].valid if "valid" not in given else None,
        )
    return draw_splits(given, lambda rows, n_rows, _: held_out_rows(rows, n_rows, seed=seed))


def _with_all_splits(
    given: dict[str, Split], drawn: Indices, spec: DatasetSpec, schema: Schema, notes: list[str]
) -> dict[str, Split]:
    splits = divided(given, drawn)
    for name in sorted(splits.keys() - given.keys()) if spec.train else ():
        if schema.time and (times := splits[name].times) is not None:
            span = f"from {spelt(times.min(), schema.time)} to {spelt(times.max(), schema.time)}"
            notes.append(f"By {schema.time.name!r}, the {name} split has the rows {span}.")
        share = len(splits[name]) / len(given["train"])
        if (
            abs(len(splits[name]) - HELD_OUT_SHARE * len(given["train"])) > 1
            and not 0.75 < share / HELD_OUT_SHARE < 1.5
        ):
            notes.append(
                f"The {name} split has {counted(len(splits[name]), 'row')}, {share:.0%} and not a fifth, because rows "
                f"that must stay together{', as those of the same time do,' * bool(schema.time)} form large groups. To "
                "choose it yourself, give it in a dataset file."
            )
    return splits


def _narrowed(splits: dict[str, Split]) -> dict[str, Split]:
    """Numbers become float32, except where that would merge their values, as it does Unix times."""
    numbers = splits["train"].features.select_dtypes(np.float64)
    narrow = {name for name, column in numbers.items() if _survives_rounding(column.to_numpy())}

    def narrowed(features: pd.DataFrame) -> pd.DataFrame:
        columns = {name: c.to_numpy(np.float32) if name in narrow else c.array for name, c in features.items()}
        return pd.DataFrame(columns, features.index)

    return {name: replace(split, features=narrowed(split.features)) for name, split in splits.items()}


def _survives_rounding(values: NDArray[np.float64]) -> bool:
    if not (np.abs(values) > EXACT_ENOUGH).any():
        return True
    rounding = np.nanmedian(np.abs(values - values.astype(np.float32)))
    low, high = np.nanquantile(values, [0.25, 0.75])
    return bool(rounding < 1e-3 or rounding <= MAX_ROUNDING * (high - low))
