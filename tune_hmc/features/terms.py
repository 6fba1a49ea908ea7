"""Counting the words, phrases and pieces of words in texts of any script.

Python looks at each distinct token once. All that is done for each use of a token is done by Arrow and NumPy.
"""

import re
import unicodedata
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import count, pairwise

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy import sparse

from tune_hmc.data.scripts import UNSPACED
from tune_hmc.data.taxonomy import Indices
from tune_hmc.support import pulse

SHORTEST_PIECE = 2
PIECE = "#"  # before a piece, so that it is never taken for a word
_SIMPLE_WORD = re.compile(r"\w\w+")


@cache
def _word() -> re.Pattern[str]:
    """Python's \\w lacks the combining marks, which are the vowels of Hindi and its relatives."""
    marks = "".join(chr(code) for code in range(0x300, 0xFE30) if unicodedata.category(chr(code)).startswith("M"))
    return re.compile(rf"([{UNSPACED}]+)|((?:(?![{UNSPACED}])[\w{marks}]){{2,}})")


def words(text: str) -> list[str]:
    """Where a script has no spaces, each two neighbouring characters stand for a word."""
    if text.isascii() or max(text) < "\u0300":  # below the first combining mark
        return _SIMPLE_WORD.findall(text)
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
        tokens = pc.list_flatten(lists).dictionary_encode().combine_chunks()
        starts = np.r_[0, pc.list_value_length(lists).to_numpy().cumsum()].astype(np.int64)
        return cls(tokens.dictionary, tokens.indices.to_numpy(), starts)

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
        return _uses(self.numbers, self.starts, len(self.names))


def _uses(columns: NDArray[np.int32], starts: Indices, width: int) -> sparse.csr_array:
    starts = starts.astype(np.int32) if len(columns) < 2**31 else starts
    return sparse.csr_array((np.ones(len(columns), np.float32), columns.copy(), starts), shape=(len(starts) - 1, width))


@dataclass(eq=False)
class Counts:
    """Of one kind of term. The terms are numbered in alphabetical order."""

    matrix: sparse.csr_array
    """[texts, terms]."""
    names_of: Callable[[Indices], pa.Array]
    spelt: dict[str, int] = field(default_factory=dict)
    """The terms whose text has been asked for. Most phrases occur once, and are never spelt out."""

    def spell(self, terms: Indices) -> list[str]:
        names: list[str] = self.names_of(terms).to_numpy(zero_copy_only=False).tolist()
        self.spelt |= zip(names, terms.tolist(), strict=True)
        return names


class Terms:
    """The counts of some texts' terms, each worked out when it is first asked for."""

    def __init__(self, texts: pd.Series, *, any_script: bool = True) -> None:
        self._tokens = Sequences.of_tokens(texts)
        pa.default_memory_pool().release_unused()
        self._words_of = words if any_script else _SIMPLE_WORD.findall
        self._phrases: dict[int, Counts] = {}
        self._pieces: dict[int, Counts] = {}

    def of_kinds(self, word_ngrams: int, char_ngrams: int) -> list[Counts]:
        """Of the runs of up to so many words, and then of the pieces of up to so many characters, if any."""
        if word_ngrams not in self._phrases:
            words = self._tokens.expanded(self._words_by_token)
            self._phrases[word_ngrams] = _count_runs(words, 1, word_ngrams, between=" ")
        if char_ngrams and char_ngrams not in self._pieces:
            padded = Sequences.of_characters([token and f" {token} " for token in self._tokens.lowered_names()])
            by_token = _count_runs(padded, min(SHORTEST_PIECE, char_ngrams), char_ngrams, before=PIECE)
            by_text = (self._tokens.matrix() @ by_token.matrix).tocsc().tocsr()  # the fastest way to sort each row
            self._pieces[char_ngrams] = Counts(by_text, by_token.names_of)
        return [self._phrases[word_ngrams], *([self._pieces[char_ngrams]] if char_ngrams else [])]

    @cached_property
    def _words_by_token(self) -> Sequences:
        return Sequences.of(map(self._words_of, self._tokens.lowered_names()))


def _count_runs(
    lists: Sequences, shortest: int, longest: int, *, before: str | None = None, between: str = ""
) -> Counts:
    """Of neighbouring words, or characters. A run is a shorter run and one more, so one integer can stand for it."""
    names = lists.names
    base = len(names) + 1
    matrix = (
        lists.matrix() if shortest == 1 else sparse.csr_array((len(lists.starts) - 1, len(names)), dtype=np.float32)
    )
    matrix.sum_duplicates()
    runs = np.arange(len(names), dtype=np.int32)[:, None]  # [runs, their members], padded with -1
    at_each_place = lists.numbers  # the longest run so far that begins there, or -1
    for length in range(2, longest + 1):
        pulse.beat()
        fits = at_each_place >= 0
        # The last of each list's shorter runs has nothing after it.
        fits[np.maximum(lists.starts[1:] - (length - 1), lists.starts[:-1])[np.diff(lists.starts) > 0]] = False
        places = np.flatnonzero(fits)
        longer = at_each_place[places].astype(np.int64) * base + lists.numbers[places + length - 1] + 1
        # Sorted together with the shorter ones, which keeps all in alphabetical order.
        keys, numbers = _numbered(np.concatenate([np.arange(len(runs)) * base, longer]))
        shorter = numbers[: len(runs)]
        at_each_place = np.full(len(fits), -1, np.int32)
        at_each_place[places] = numbers[len(runs) :]
        runs = np.column_stack([runs[keys // base], (keys % base - 1).astype(np.int32)])
        added = _uses(at_each_place[places], np.searchsorted(places, lists.starts), len(keys))
        added.sum_duplicates()
        matrix = added + sparse.csr_array((matrix.data, shorter[matrix.indices], matrix.indptr), shape=added.shape)

    def names_of(terms: Indices) -> pa.Array:
        members = (names.take(pa.array(column, mask=column < 0)) for column in runs[terms].T)
        first, separator = pa.array([before, between], names.type)
        return pc.binary_join_element_wise(first, *members, separator, null_handling="skip")

    return Counts(matrix.copy(), names_of)  # a copy leaves behind the room that repeats took


def _numbered(keys: Indices) -> tuple[Indices, NDArray[np.int32]]:
    """The distinct keys in order, and each key's place among them. `np.unique` takes twice the memory for this."""
    order = keys.argsort()
    keys = keys[order]
    is_new = np.r_[True, keys[1:] != keys[:-1]][: len(keys)]
    numbers = np.empty(len(keys), np.int32)
    numbers[order] = is_new.cumsum(dtype=np.int32) - 1
    return keys[is_new], numbers
