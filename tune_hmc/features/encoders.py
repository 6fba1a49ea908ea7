"""How each kind of column becomes numbers. Each is fitted on training rows, and saved as JSON."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import BaseModel
from scipy import sparse, special

from tune_hmc.spaces.hyperparameters import Scaling

N_QUANTILES, MAX_CATEGORIES, MAX_WORDS = 200, 1000, 4096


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
            return cls(mean=mean, knots=(points.tolist(), normal.tolist()))
        if scaling == "robust":
            low, median, high = np.quantile(known, [0.25, 0.5, 0.75])
            return cls(mean=mean, shift=median, scale=(high - low) or np.ptp(known) / 2 or 1.0, soft_limit=3.0)
        return cls(mean=mean, shift=mean, scale=np.nan_to_num(values, nan=mean).std() if np.ptp(known) else 1.0)

    @property
    def width(self) -> int:
        return 1

    def __call__(self, column: pd.Series) -> NDArray[Any]:
        values = np.nan_to_num(column.to_numpy(np.float64), nan=self.mean)[:, None]
        if self.knots:
            return np.asarray(np.interp(values, *self.knots))
        scaled: NDArray[Any] = (values - self.shift) / self.scale
        return scaled / np.hypot(1, scaled / self.soft_limit) if self.soft_limit else scaled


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


class Text(BaseModel):
    """TF-IDF of the most frequent words, with logarithmic counts and rows of unit length."""

    idf: dict[str, float]

    @classmethod
    def fit(cls, column: pd.Series) -> "Text":
        from sklearn.feature_extraction.text import TfidfVectorizer

        vectoriser = TfidfVectorizer(max_features=MAX_WORDS)
        if not any(map(vectoriser.build_analyzer(), column)):
            return cls(idf={})
        vectoriser.fit(column)
        return cls(idf=dict(zip(vectoriser.get_feature_names_out(), vectoriser.idf_, strict=True)))

    @property
    def width(self) -> int:
        return len(self.idf)

    def __call__(self, column: pd.Series) -> sparse.csr_array:
        from sklearn.feature_extraction.text import TfidfVectorizer

        if not self.idf or column.empty:
            return sparse.csr_array((len(column), self.width))
        vectoriser = TfidfVectorizer(vocabulary=list(self.idf), sublinear_tf=True, dtype=np.float32)
        vectoriser.idf_ = np.array(list(self.idf.values()))
        return sparse.csr_array(vectoriser.transform(column))
