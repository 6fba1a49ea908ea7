"""Columns that are tied to the labels: those that give them away, and those that name an item of several rows."""

import re
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from tune_hmc.data.dataset import Schema, Split
from tune_hmc.data.taxonomy import Indices, Taxonomy

SAMPLED_ROWS = 5000
SPELT_ROWS = 200
MIN_TELLING_ROWS = 10
MAX_TELLING_VALUES = 0.8  # per row; a column with more can neither decide the labels nor follow from them
MIN_ITEMS = 0.1  # per row
NEARLY_ALWAYS = 0.98
MAX_BY_CHANCE = 0.9


def telltales(split: Split, schema: Schema, taxonomy: Taxonomy) -> list[str]:
    """The features that follow from a row's labels, from which these follow, or that spell them out."""
    rows, starts = split.by_group()
    sample = split.take(np.random.RandomState(0).permutation(rows[starts[:-1]])[:SAMPLED_ROWS])
    labels = _label_set_numbers(sample)
    found = [name for name, codes in _repeating(sample.features) if _decides(codes, labels) or _decides(labels, codes)]
    sample = sample.take(np.arange(min(len(sample), SPELT_ROWS))).labelled()
    strings = (column.name for column in schema.columns if column.kind != "sparse" and column.name in sample.features)
    return found + [name for name in strings if _spells_out(sample.features[name], sample, schema, taxonomy)]


def item_columns(split: Split) -> list[str]:
    """Such as the title that a product's sizes share. It decides the labels, and has far more values."""
    sample = split.take(np.arange(min(len(split), SAMPLED_ROWS)))
    labels = _label_set_numbers(sample)
    n_least = max(MIN_ITEMS * len(sample), 2 * labels.max())
    columns = _repeating(sample.features.select_dtypes(exclude="number"))
    return [name for name, codes in columns if codes.max() > n_least and _decides(codes, labels)]


def telltale_note(columns: Sequence[str]) -> str:
    found = ", ".join(map(repr, columns[:5])) + ", ..." * (len(columns) > 5)
    return (
        f"The labels are given away by {found}. If new rows will not have such a column, name it in --ignore-columns, "
        "or as a level in --label-column. If they will, name it in --keep-columns."
    )


def _label_set_numbers(split: Split) -> Indices:
    label_sets = np.split(split.labels.indices, split.labels.indptr[1:-1])
    return np.asarray(pd.factorize(np.array([labels.tobytes() for labels in label_sets], object))[0])


def _repeating(features: pd.DataFrame) -> Iterator[tuple[str, Indices]]:
    columns = ((name, pd.factorize(column, use_na_sentinel=False)[0]) for name, column in features.items())
    return ((name, codes) for name, codes in columns if codes.max() < MAX_TELLING_VALUES * len(codes))


def _decides(causes: Indices, effects: Indices) -> bool:
    """Whether two rows with one cause nearly always have one effect, and any two rows do not."""

    def n_pairs(codes: Indices) -> int:
        counts = np.bincount(pd.factorize(codes)[0])
        return int(counts @ (counts - 1))

    if np.count_nonzero(np.bincount(causes)[causes] > 1) < max(MIN_TELLING_ROWS, len(causes) / 2):
        return False
    is_varied = n_pairs(effects) <= MAX_BY_CHANCE * len(effects) * (len(effects) - 1)
    return is_varied and n_pairs(causes * len(effects) + effects) >= NEARLY_ALWAYS * n_pairs(causes)


def _spells_out(cells: pd.Series, split: Split, schema: Schema, taxonomy: Taxonomy) -> bool:
    """Whether the cells are URLs or paths that hold their own row's first or last label, and seldom another row's."""
    if len(cells) < MIN_TELLING_ROWS or cells.dtype.kind == "f" or cells.str.count("[/>]").median() < 2:
        return False

    def letters(text: str) -> str:
        return re.sub(r"[\W_]+|\band\b", "", text.casefold())

    paths = list(map(letters, cells))
    for labels in split.labels.indices[split.labels.indptr[:-1]], split.labels.indices[split.labels.indptr[1:] - 1]:
        names = [letters(schema.last_level(taxonomy.labels[label])) for label in labels]
        own, other = (np.mean(list(map(str.__contains__, paths, each))) for each in (names, names[1:] + names[:1]))
        if own >= MAX_BY_CHANCE and own - other > 1 - MAX_BY_CHANCE:
            return True
    return False
