"""How each kind of column becomes numbers. Each is fitted on training rows, and saved as JSON."""

import re
from collections import Counter
from collections.abc import Iterable
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import BaseModel
from scipy import sparse, special

from tune_hmc.data.dataset import VALUE_BREAK
from tune_hmc.data.sparse_rows import MAX_WIDTH, as_matrix
from tune_hmc.spaces.hyperparameters import Scaling

N_QUANTILES = 200
MAX_CATEGORIES = 1000
MAX_K_MERS = 4096
TREND_REACH, CYCLE_REACH = 1.7, 0.5  # so that the days have a variance of 1, and the cycles together about as much
CODE_WEIGHT = 0.4
LONGEST_PREFIX = 6
NUCLEOTIDES = set("ACGTUN-")
ROWS_AT_ONCE = 8192
LIMIT = 1e4  # far beyond any training row, and far below where a model overflows


class Number(BaseModel):
    """Missing values become the mean. Then an affine map, or a piecewise linear one through `knots`."""

    mean: float
    shift: float = 0.0
    scale: float = 1.0
    soft_limit: float | None = None
    knots: tuple[list[float], list[float]] | None = None

    @classmethod
    def fit(cls, column: pd.Series, scaling: Scaling) -> "Number":
        values = column.to_numpy(np.float64)
        known = values[~np.isnan(values)]
        mean = known.mean() if len(known) else 0.0
        if np.isin(known, (0, 1)).all():
            return cls(mean=mean)
        if scaling == "quantile":
            # Tied values share the middle of their quantiles.
            shares = (np.arange(N_QUANTILES) + 0.5) / N_QUANTILES
            points, tie = np.unique(np.quantile(known, shares), return_inverse=True)
            normal = special.ndtri(np.bincount(tie, shares) / np.bincount(tie))
            # Where one value fills nearly all quantiles, as 0 does in a sparse column, the rare others need a knot.
            if np.count_nonzero(tie == 0) > 1 and known.min() < points[0]:
                points = np.r_[known[known < points[0]].max(), points]
                normal = np.r_[special.ndtri(shares[0]), normal]
            if np.count_nonzero(tie == tie[-1]) > 1 and known.max() > points[-1]:
                points = np.r_[points, known[known > points[-1]].min()]
                normal = np.r_[normal, special.ndtri(shares[-1])]
            return cls(mean=mean, knots=(points.tolist(), normal.tolist()))
        if scaling == "robust":
            low, median, high = np.quantile(known, [0.25, 0.5, 0.75])
            return cls(mean=mean, shift=median, scale=(high - low) or np.ptp(known) / 2 or 1.0, soft_limit=3.0)
        return cls(mean=mean, shift=mean, scale=np.nan_to_num(values, nan=mean).std() if np.ptp(known) else 1.0)

    @classmethod
    def of_date(cls, feature: pd.Series, days: pd.Series) -> "Number":
        """A later date counts as the last one known, since a trend seldom goes on. A season must have come twice."""
        if not feature.max() > feature.min():
            return cls(mean=0, knots=([0], [0]))
        reach = TREND_REACH if feature.name == days.name else CYCLE_REACH
        if "[year" in str(feature.name) and days.max() - days.min() < 2 * 365:
            reach = 0
        return cls(mean=feature.mean(), knots=([feature.min(), feature.max()], [-reach, reach]))

    @property
    def width(self) -> int:
        return 1


class Numbers:
    """Several at once."""

    def __init__(self, numbers: list[Number]) -> None:
        table = [(number.mean, number.shift, number.scale, number.soft_limit or np.inf) for number in numbers]
        self._mean, self._shift, self._scale, self._soft_limit = np.array(table).T
        self._knots = {place: np.array(number.knots) for place, number in enumerate(numbers) if number.knots}

    def __call__(self, columns: pd.DataFrame) -> NDArray[Any]:
        given = columns.to_numpy()
        encoded = np.empty(given.shape, np.float32)
        for start in range(0, len(given), ROWS_AT_ONCE):
            rows = slice(start, start + ROWS_AT_ONCE)
            values = (np.where(np.isnan(given[rows]), self._mean, given[rows]) - self._shift) / self._scale
            for place, knots in self._knots.items():
                values[:, place] = np.interp(values[:, place], *knots)
            encoded[rows] = np.clip(values / np.sqrt(1 + (values / self._soft_limit) ** 2), -LIMIT, LIMIT)
        return encoded


class Category(BaseModel):
    """One-hot; a missing or unknown value is all zeros."""

    categories: list[str]

    @classmethod
    def fit(cls, column: pd.Series) -> "Category":
        return cls(categories=sorted(column[column != ""].value_counts().index[:MAX_CATEGORIES]))

    @property
    def width(self) -> int:
        return len(self.categories)

    def __call__(self, column: pd.Series) -> sparse.csr_array:
        codes = pd.Index(self.categories).get_indexer(column)
        rows = np.flatnonzero(codes >= 0)
        return sparse.csr_array((np.ones(len(rows)), (rows, codes[rows])), shape=(len(column), self.width))


class Parts(BaseModel):
    """A feature for each common part of a cell: a list's values, a code's beginnings, or a sequence's k-mers.

    It is 1 for one use of that part, and grows with the logarithm of more.
    """

    kind: Literal["list", "code", "sequence"]
    parts: list[str]
    longest: int

    @classmethod
    def fit(cls, column: pd.Series, kind: Any) -> "Parts":
        counts = column.value_counts(sort=False)
        longest = LONGEST_PREFIX
        if kind == "sequence":
            longest = 5 if set("".join(counts.index[:100]).upper()) <= NUCLEOTIDES else 3
        cutter = cls(kind=kind, parts=[], longest=longest)
        n_rows: Counter[str] = Counter()
        for cell, count in counts.items():
            n_rows.update(
                dict.fromkeys(cutter.cut(cell), count) if count > 1 else iter(dict.fromkeys(cutter.cut(cell)))
            )
        common = n_rows.most_common(MAX_K_MERS if kind == "sequence" else MAX_CATEGORIES)
        return cls(kind=kind, parts=sorted(part for part, count in common if count > 1), longest=longest)

    @property
    def width(self) -> int:
        return len(self.parts)

    def cut(self, cell: str) -> Iterable[str]:
        if self.kind == "list":
            return filter(None, cell.split(VALUE_BREAK))
        cell = cell.upper().replace(" ", "")
        lengths = range(1, self.longest + 1)
        if self.kind == "code":
            known = re.sub(r"(?<=\d)(-\d{4}|[X*]+)$|^[X*]+$", "", cell)  # without a mask, or the end of a ZIP+4
            return filter(None, dict.fromkeys([*(known[:length] for length in lengths), known]))
        return (cell[start : start + length] for length in lengths for start in range(len(cell) - length + 1))

    def __call__(self, column: pd.Series) -> sparse.csr_array:
        codes, distinct = pd.factorize(column)
        places = {part: place for place, part in enumerate(self.parts)}
        found = [
            np.fromiter((places[part] for part in self.cut(cell) if part in places), np.int32)
            for cell in distinct.tolist()
        ]
        indices = np.concatenate([np.zeros(0, np.int32), *found])
        starts = np.cumsum([0, *map(len, found)])
        counts = sparse.csr_array((np.ones(len(indices), np.float32), indices, starts), (len(found), self.width))
        counts.sum_duplicates()
        counts.data = np.log2(1 + counts.data) * np.float32(CODE_WEIGHT if self.kind == "code" else 1)
        return counts[codes]


class Sparse(BaseModel):
    """The columns that training rows use, each divided by its largest size. Zeros stay zeros."""

    columns: list[int]
    scales: list[float]

    @classmethod
    def fit(cls, column: pd.Series) -> "Sparse":
        matrix = as_matrix(column)
        columns, place = np.unique(matrix.indices, return_inverse=True)
        np.maximum.at(scales := np.zeros(len(columns)), place, np.abs(matrix.data))
        return cls(columns=columns[scales > 0].tolist(), scales=scales[scales > 0].tolist())

    @property
    def width(self) -> int:
        return len(self.columns)

    def __call__(self, column: pd.Series) -> sparse.csr_array:
        matrix = as_matrix(column)
        columns, scales = self._arrays
        places = np.searchsorted(columns, matrix.indices)
        is_known = columns[places] == matrix.indices
        values = np.clip(matrix.data[is_known] / scales[places[is_known]], -LIMIT, LIMIT)
        ends = np.concatenate([[0], is_known.cumsum()])[matrix.indptr]
        return sparse.csr_array((values, places[is_known], ends), shape=(len(column), self.width))

    @cached_property
    def _arrays(self) -> tuple[NDArray[Any], NDArray[Any]]:
        return np.array([*self.columns, MAX_WIDTH]), np.array(self.scales)
