"""Datasets that need no download: scikit-learn's digits under a DAG, and generated ones of any size."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tune_hmc.data.dataset import Column, Dataset, Schema, Split
from tune_hmc.data.splitting import complete
from tune_hmc.data.taxonomy import Taxonomy

# Each digit has a parent for its shape and one for its parity; the shapes have parents of their own.
DIGIT_CHILDREN = {
    "curved": ["closed loop", "open curve"],
    "closed loop": ["0", "6", "8", "9"],
    "open curve": ["2", "3", "5"],
    "straight": ["1", "4", "7"],
    "even": ["0", "2", "4", "6", "8"],
    "odd": ["1", "3", "5", "7", "9"],
}


def digits(split_seed: int = 0) -> Dataset:
    from sklearn.datasets import load_digits

    pixels, classes = load_digits(return_X_y=True)
    edges = [(parent, child) for parent, children in DIGIT_CHILDREN.items() for child in children]
    return _dataset("digits", Taxonomy.from_edges(edges), pixels, [[str(digit)] for digit in classes], split_seed)


def make_dataset(
    *,
    n_rows: int = 1500,
    n_labels: int = 60,
    n_features: int = 24,
    dag: bool = False,
    seed: int = 0,
    name: str | None = None,
    split_seed: int = 0,
) -> Dataset:
    """A learnable random dataset. In a DAG, about a third of the labels have a second parent.

    A label's prototype is its parents' mean plus noise. A row draws one to three labels, the general ones
    more often, and its features are the sum of their prototypes plus noise.
    """
    random = np.random.RandomState(seed)
    names = [f"L{label}" for label in range(n_labels)]
    prototypes = random.normal(size=(n_labels, n_features))
    edges = []
    for child in range(4, n_labels):
        parents = random.randint(child // 8, child // 4 + 1, size=1 + (dag and random.rand() < 1 / 3))
        prototypes[child] = prototypes[parents].mean(axis=0) + 0.7 * prototypes[child]
        edges += [(names[parent], names[child]) for parent in parents]
    popularity = 1 / np.sqrt(np.arange(1, n_labels + 1))
    drawn = random.choice(n_labels, size=(n_rows, 3), p=popularity / popularity.sum())
    rows = [labels[:count] for labels, count in zip(drawn, random.randint(1, 4, n_rows), strict=True)]
    features = np.stack([prototypes[row].sum(axis=0) for row in rows]) + random.normal(size=(n_rows, n_features))
    name = name or ("synthetic_dag" if dag else "synthetic_tree")
    return _dataset(
        name, Taxonomy.from_edges(edges, names), features, [[names[i] for i in row] for row in rows], split_seed
    )


def _dataset(
    name: str, taxonomy: Taxonomy, features: NDArray[np.float64], labels: list[list[str]], split_seed: int
) -> Dataset:
    frame = pd.DataFrame(features.astype(np.float32)).add_prefix("x")
    schema = Schema(columns=tuple(Column(name=column) for column in frame))
    splits = complete({"train": Split(frame, taxonomy.encode(labels))}, split_seed)
    return Dataset(name, taxonomy, schema, splits["train"], splits["valid"], splits["test"])


BUILT_IN: dict[str, Callable[..., Dataset]] = {
    "digits": digits,
    "synthetic_tree": make_dataset,
    "synthetic_dag": partial(make_dataset, dag=True, seed=1),
}
