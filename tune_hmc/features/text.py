"""Text as TF-IDF of its words and of their pieces, in any script."""

import re
import unicodedata
from array import array
from collections import Counter
from collections.abc import Iterator
from functools import cache, cached_property
from itertools import chain, pairwise

import numpy as np
import pandas as pd
from pydantic import BaseModel
from scipy import sparse

from tune_hmc import pulse
from tune_hmc.data.scripts import UNSPACED
from tune_hmc.spaces.hyperparameters import Recipe

SHORTEST_PIECE = 2
PIECE = "#"  # before a piece, so that it is never taken for a word


@cache
def _word() -> re.Pattern[str]:
    """Python's \\w lacks the combining marks, which are the vowels of Hindi and its relatives."""
    marks = "".join(chr(code) for code in range(0x300, 0xFE30) if unicodedata.category(chr(code)).startswith("M"))
    return re.compile(rf"([{UNSPACED}]+)|((?:(?![{UNSPACED}])[\w{marks}]){{2,}})")


def words(text: str) -> list[str]:
    """Where a script has no spaces, each two neighbouring characters stand for a word."""
    if text.isascii():
        return re.findall(r"\w\w+", text)
    found = _word().findall(text)
    return [word for run, spaced in found for word in ([a + b for a, b in pairwise(run)] or [run or spaced])]


def pieces(token: str, longest: int) -> Iterator[str]:
    padded = f" {token} "
    lengths = range(min(SHORTEST_PIECE, longest), longest + 1)
    return (PIECE + padded[start : start + n] for n in lengths for start in range(len(padded) - n + 1))


class Text(BaseModel):
    """Counts are logarithmic. A row's words have unit length, and so have its pieces."""

    idf: dict[str, float]
    word_ngrams: int = 1
    char_ngrams: int = 0
    any_script: bool = False
    """Format 1 knew only words of letters between spaces."""

    @classmethod
    def fit(cls, column: pd.Series, recipe: Recipe) -> "Text":
        blank = cls(idf={}, word_ngrams=recipe.word_ngrams, char_ngrams=recipe.char_ngrams, any_script=True)
        idf: dict[str, float] = {}
        for counts, terms in blank._counts(column, None):
            # The most frequent, in alphabetical order.
            ordered = np.array(sorted(range(len(terms)), key=terms.__getitem__), np.int64)
            kept = ordered[np.sort((-counts.sum(axis=0)[ordered]).argsort(kind="stable")[: recipe.max_terms])]
            n_rows = np.bincount(counts.indices, minlength=len(terms))[kept]
            idf |= zip(
                (terms[term] for term in kept), (1 + np.log((1 + len(column)) / (1 + n_rows))).tolist(), strict=True
            )
        return blank.model_copy(update={"idf": idf})

    @property
    def width(self) -> int:
        return len(self.idf)

    def __call__(self, column: pd.Series) -> sparse.csr_array:
        total = sparse.csr_array((len(column), self.width), dtype=np.float32)
        for counts, _ in self._counts(column, self._numbers):
            counts.data = (1 + np.log(counts.data)) * self._weights[counts.indices]
            lengths = np.sqrt((counts * counts).sum(axis=1))
            counts.data /= np.repeat(lengths, np.diff(counts.indptr))
            total += counts
        return total

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {term: number for number, term in enumerate(self.idf)}

    @cached_property
    def _weights(self) -> np.ndarray:
        return np.fromiter(self.idf.values(), np.float32)

    def _counts(self, column: pd.Series, known: dict[str, int] | None) -> Iterator[tuple[sparse.csr_array, list[str]]]:
        """Of the words, then of the pieces. Without `known` terms it also gives those that it finds."""
        texts = [text.lower() for text in column.tolist()]
        yield _counted(map(self._phrases, texts), known)
        if self.char_ngrams:  # tokens repeat, so each is cut up only once
            by_token, tokens = _counted((iter(text.split()) for text in texts), None)
            by_piece, terms = _counted((pieces(token, self.char_ngrams) for token in tokens), known)
            yield by_token @ by_piece, terms

    def _phrases(self, text: str) -> Iterator[str]:
        found = words(text) if self.any_script else re.findall(r"\w\w+", text)
        runs = (zip(*(found[start:] for start in range(n)), strict=False) for n in range(2, self.word_ngrams + 1))
        return chain(found, map(" ".join, chain.from_iterable(runs)))


def _counted(rows: Iterator[Iterator[str]], known: dict[str, int] | None) -> tuple[sparse.csr_array, list[str]]:
    numbers = {} if known is None else known
    indices, counts, ends = array("i"), array("f"), array("q", [0])
    for terms in rows:
        pulse.beat()
        if known is None:
            tally = Counter(numbers.setdefault(term, len(numbers)) for term in terms)
        else:
            tally = Counter(map(numbers.get, terms))  # type: ignore[arg-type]
            del tally[None]
        indices.extend(tally)
        counts.extend(tally.values())
        ends.append(len(indices))
    matrix = sparse.csr_array(tuple(map(np.array, (counts, indices, ends))), shape=(len(ends) - 1, len(numbers)))
    return matrix, list(numbers) if known is None else []
