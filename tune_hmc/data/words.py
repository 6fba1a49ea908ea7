"""The words of texts in any script.

Python looks at each distinct token once. All that is done for each use of a token is done by Arrow and NumPy.
"""

import re
import unicodedata
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import count, pairwise

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy import sparse

from tune_hmc.data.taxonomy import Indices
from tune_hmc.support import pulse

# Thai, Lao, Myanmar, Khmer, kana and Han put no spaces between words.
UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003134f"
SIMPLE_WORD = re.compile(r"\w\w+")


@cache
def _word() -> re.Pattern[str]:
    """Python's \\w lacks the combining marks, which are the vowels of Hindi and its relatives."""
    marks = "".join(chr(code) for code in range(0x300, 0xFE30) if unicodedata.category(chr(code)).startswith("M"))
    return re.compile(rf"([{UNSPACED}]+)|((?:(?![{UNSPACED}])[\w{marks}]){{2,}})")


def words(text: str) -> list[str]:
    """Where a script has no spaces, each two neighbouring characters stand for a word."""
    if text.isascii() or max(text) < "\u0300":  # below the first combining mark
        return SIMPLE_WORD.findall(text)
    found = _word().findall(text)
    return [word for run, spaced in found for word in ([a + b for a, b in pairwise(run)] or [run or spaced])]


@dataclass(frozen=True)
class Sequences:
    """Lists of strings, as the strings' numbers."""

    names: pa.Array
    """In Arrow, where a million take a fraction of the memory."""
    numbers: NDArray[np.int32]
    starts: Indices
    """Where each list begins among `numbers`, and then where the last ends."""

    @classmethod
    def of(cls, lists: Iterable[Iterable[str]]) -> "Sequences":
        """Numbered in alphabetical order."""
        seen: defaultdict[str, int] = defaultdict(count().__next__)
        numbers = array("i")
        starts = array("q", [0])
        for strings in lists:
            pulse.beat()
            numbers.extend(map(seen.__getitem__, strings))
            starts.append(len(numbers))
        names = sorted(seen)
        ranks = np.argsort(np.fromiter(map(seen.__getitem__, names), np.int32, len(names))).astype(np.int32)
        return cls(pa.array(names, pa.large_string()), ranks[np.asarray(numbers, np.int32)], np.asarray(starts))

    @classmethod
    def of_tokens(cls, texts: pd.Series) -> "Sequences":
        """What stands between spaces. These are as they are written, and in no order."""
        column = pa.array(texts, pa.large_string())
        lists = pa.chunked_array([column]) if isinstance(column, pa.Array) else column
        lists = pc.utf8_split_whitespace(lists)
        tokens = pc.list_flatten(lists)
        # Joining the chunks first would copy every token, but pyarrow 23 cannot join the codes of none.
        codes = (
            tokens.dictionary_encode().combine_chunks()
            if len(tokens)
            else pa.array([], tokens.type).dictionary_encode()
        )
        starts = np.r_[0, pc.list_value_length(lists).to_numpy().cumsum()].astype(np.int64)
        return cls(codes.dictionary, codes.indices.to_numpy(), starts)

    @classmethod
    def of_characters(cls, strings: list[str]) -> "Sequences":
        """Numbered in alphabetical order."""
        codes = np.frombuffer("".join(strings).encode("utf-32-le"), np.int32)
        used = np.flatnonzero(np.bincount(codes))
        names = pa.array(map(chr, used.tolist()), pa.large_string())
        return cls(names, np.searchsorted(used, codes).astype(np.int32), np.cumsum([0, *map(len, strings)]))

    def expanded(self, parts: "Sequences") -> "Sequences":
        """With each string replaced by its own list in `parts`."""
        chosen = parts.matrix()[self.numbers]  # which keeps each list's order
        return Sequences(parts.names, chosen.indices.astype(np.int32, copy=False), chosen.indptr[self.starts])

    def lowered_names(self) -> Iterator[str]:
        return map(str.lower, self.names.to_pylist())

    def matrix(self) -> sparse.csr_array:
        """[lists, names], with an entry for each use."""
        return uses_of(self.numbers, self.starts, len(self.names))


def uses_of(columns: NDArray[np.int32], starts: Indices, width: int) -> sparse.csr_array:
    starts = starts.astype(np.int32) if len(columns) < 2**31 else starts
    return sparse.csr_array((np.ones(len(columns), np.float32), columns.copy(), starts), shape=(len(starts) - 1, width))
