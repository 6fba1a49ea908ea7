"""The ways in which scikit-learn's users give labels and a taxonomy."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from tune_hmc.data.taxonomy import Indices, Taxonomy
from tune_hmc.support.errors import InputError

Edges = list[tuple[Any, Any]]


def named_edges(taxonomy: Iterable[Any] | None) -> Edges:
    if isinstance(taxonomy, Mapping):
        return [(parent, child) for parent, children in taxonomy.items() for child in _listed(children)]
    try:
        return [(parent, child) for parent, child in getattr(taxonomy, "edges", () if taxonomy is None else taxonomy)]
    except (TypeError, ValueError) as error:
        raise InputError("the taxonomy must be (parent, child) pairs, a dict of children, or a DiGraph") from error


@dataclass(frozen=True)
class Targets:
    classes: NDArray[Any]
    taxonomy: Taxonomy
    is_single: bool
    """Whether each row has one class."""

    @classmethod
    def of(cls, y: Any, edges: Edges, labels: Sequence[Any] | None) -> "Targets":
        if y is None:
            raise InputError("HierarchicalClassifier requires y to be passed, but the target y is None")
        in_edges = [name for edge in edges for name in edge]
        is_single = False
        if (matrix := _indicators(y)) is not None:
            classes = np.asarray(getattr(y, "columns", range(matrix.shape[1]) if labels is None else labels))
            if len(classes) != matrix.shape[1]:
                raise InputError(f"`labels` has {len(classes)} names, but y has {matrix.shape[1]} columns")
            if unknown := sorted(set(map(str, in_edges)) - set(map(str, classes))):
                remedy = "" if hasattr(y, "columns") else "; name the columns of an array with `labels`"
                raise InputError(f"the taxonomy names {unknown[0]!r}, which is not a column of y{remedy}")
        elif _are_lists(y):
            found = {*(name for names in y for name in names), *in_edges}
            classes = np.array(
                sorted(found, key=lambda name: (isinstance(name, str), name)) if labels is None else labels
            )
        else:
            check_classification_targets(single := column_or_1d(y, warn=True))
            classes = np.unique(single)
            is_single = True
        return cls(classes, Taxonomy.from_edges([(str(a), str(b)) for a, b in edges], map(str, classes)), is_single)

    @property
    def columns(self) -> Indices:
        """The taxonomy's number of each class."""
        return np.array([self.taxonomy.index[str(name)] for name in self.classes])

    def encode(self, y: Any) -> sparse.csr_array:
        """With the ancestors. A DataFrame's columns are matched by name, and labels that are not known are dropped."""
        if not self.is_single and (matrix := _indicators(y)) is not None:
            names = np.asarray(getattr(y, "columns", self.classes))
            if len(names) != matrix.shape[1] or not self.taxonomy.index.keys() >= set(map(str, names)):
                raise InputError(
                    f"y does not have the columns that were fitted: {', '.join(map(str, self.classes[:9]))}"
                )
            y = [names[row] for row in np.split(matrix.indices, matrix.indptr[1:-1])]
        rows = [[name] for name in column_or_1d(y)] if self.is_single else y
        return self.taxonomy.encode([[str(name) for name in row if str(name) in self.taxonomy.index] for row in rows])


def _listed(names: Any) -> list[Any]:
    return (
        [] if names is None else list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]
    )


def _are_lists(y: Any) -> bool:
    is_sequence = isinstance(y, Sequence) or getattr(y, "ndim", 0) == 1
    return is_sequence and all(isinstance(row, list | tuple | set | frozenset | np.ndarray) for row in y)


def _indicators(y: Any) -> sparse.csr_array | None:
    if _are_lists(y) and (len(set(map(len, y))) > 1 or not all(name in (0, 1) for row in y for name in row)):
        return None
    matrix = y if sparse.issparse(y) else np.asarray(list(y) if _are_lists(y) else y)
    if matrix.ndim != 2 or (matrix.shape[1] == 1 and not hasattr(y, "columns")):
        return None
    if not np.isin(sparse.coo_array(matrix).data if sparse.issparse(matrix) else matrix, (0, 1)).all():
        raise InputError("y must be a 0/1 matrix of rows × labels, a list of each row's labels, or one class per row")
    return sparse.csr_array(matrix != 0)
