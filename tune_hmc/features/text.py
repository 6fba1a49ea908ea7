"""Text as TF-IDF of its words and of their pieces."""

from collections.abc import Sequence
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np
import pandas as pd
from pydantic import BaseModel
from scipy import sparse

from tune_hmc.data.taxonomy import Indices
from tune_hmc.features.terms import Counts, Terms
from tune_hmc.spaces.hyperparameters import Recipe


class Counted(NamedTuple):
    """Some rows of a column whose terms have been counted before."""

    terms: Terms
    rows: Indices | slice = slice(None)


class Text(BaseModel):
    """Counts are logarithmic. A row's words make a vector of the given `length`, and so do its pieces."""

    idf: dict[str, float]
    word_ngrams: int = 1
    char_ngrams: int = 0
    any_script: bool = False
    """Format 1 knew only words of letters between spaces."""
    length: float = 1.0

    @classmethod
    def fit(cls, counted: Counted, recipe: Recipe, length: float = 1.0) -> "Text":
        idf: dict[str, float] = {}
        for counts in counted.terms.of_kinds(recipe.word_ngrams, recipe.char_ngrams):
            matrix = counts.matrix[counted.rows]
            uses = np.bincount(matrix.indices, matrix.data, matrix.shape[1])
            used = np.flatnonzero(uses)
            kept = np.sort(used[np.argsort(-uses[used], kind="stable")[: recipe.max_terms]])
            n_rows = np.bincount(matrix.indices, minlength=matrix.shape[1])[kept]
            idf |= zip(counts.spell(kept), (1 + np.log((1 + matrix.shape[0]) / (1 + n_rows))).tolist(), strict=True)
        kinds = {"word_ngrams": recipe.word_ngrams, "char_ngrams": recipe.char_ngrams}
        return cls(idf=idf, any_script=True, length=length, **kinds)

    @property
    def width(self) -> int:
        return len(self.idf)

    def select(self, counted: Counted) -> sparse.csr_array:
        """From counts in which all of its terms have been spelt, as they have in those that it was fitted on."""
        first, *others = (
            self._weighted(counts, counted.rows)
            for counts in counted.terms.of_kinds(self.word_ngrams, self.char_ngrams)
        )
        return sum(others, first)

    def _weighted(self, counts: Counts, rows: Indices | slice) -> sparse.csr_array:
        matrix = counts.matrix[rows]
        columns = np.full(counts.matrix.shape[1], -1, np.int32)
        columns[list(counts.spelt.values())] = [self._numbers.get(term, -1) for term in counts.spelt]
        indices = columns[matrix.indices]
        is_known = indices >= 0
        starts = np.r_[np.int32(0), is_known.cumsum(dtype=matrix.indptr.dtype)][matrix.indptr]
        values = (1 + np.log(matrix.data[is_known])) * self._weights[indices[is_known]]
        weighted = sparse.csr_array((values, indices[is_known], starts), shape=(matrix.shape[0], self.width))
        weighted.sort_indices()
        squares = sparse.csr_array((weighted.data**2, weighted.indices, weighted.indptr), shape=weighted.shape)
        weighted.data /= np.repeat(np.sqrt(squares.sum(axis=1)) / self.length, np.diff(starts))
        return weighted

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {term: number for number, term in enumerate(self.idf)}

    @cached_property
    def _weights(self) -> np.ndarray:
        return np.fromiter(self.idf.values(), np.float32)


class Pooled(BaseModel):
    """The words of several columns together, so that what is learnt of a word in one also holds in the others."""

    columns: list[str]
    text: Text

    @property
    def width(self) -> int:
        return self.text.width


def joined(features: pd.DataFrame, columns: Sequence[str]) -> pd.Series:
    return reduce(lambda texts, name: texts + " " + features[name], columns[1:], features[columns[0]])
