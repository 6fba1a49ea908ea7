"""Counting the words, phrases and pieces of words in texts of any script."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy import sparse

from tune_hmc.data.taxonomy import Indices
from tune_hmc.data.words import SIMPLE_WORD, Sequences, uses_of, words
from tune_hmc.support import pulse

SHORTEST_PIECE = 2
PIECE = "#"  # before a piece, so that it is never taken for a word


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
        self._words_of = words if any_script else SIMPLE_WORD.findall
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
        added = uses_of(at_each_place[places], np.searchsorted(places, lists.starts), len(keys))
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
