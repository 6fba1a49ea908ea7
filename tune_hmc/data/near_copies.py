"""Finding rows whose texts are nearly the same, such as a product's sizes or the letters of one template.

Rare words count most. MinHash proposes a few pairs for each row, so the time grows linearly, and each pair is then
checked exactly. MinHash libraries take one row at a time in Python, and no weights, so this is done in NumPy.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from scipy import sparse

from tune_hmc.data.sparse_rows import unit_rows
from tune_hmc.data.taxonomy import Indices
from tune_hmc.data.words import Sequences, words

MIN_COSINE = 0.7
RARITY_PER_DIFFERENCE = 6
N_BANDS = 16
HASHES_PER_BAND = 3
PAIRS_AT_ONCE = 20_000


def near_copies(texts: pd.DataFrame) -> Indices:
    """[2, pairs] of rows. Each column of text counts alike. Of many near copies, enough pairs are given to join all."""
    n_rows = len(texts)
    rarities = [_rarities(column) for _, column in texts.items()]
    rarity = sparse.hstack(rarities, format="csr")
    vectors = unit_rows(sparse.hstack(list(map(unit_rows, rarities)), format="csr"))
    del rarities
    pairs = np.stack(np.divmod(np.unique(np.concatenate(list(_proposals(vectors)))), n_rows))
    found = []
    for part in np.array_split(pairs, 1 + pairs.shape[1] // PAIRS_AT_ONCE, axis=1):
        cosines = (vectors[part[0]] * vectors[part[1]]).sum(axis=1)
        is_near = cosines >= MIN_COSINE
        first, second = part[:, is_near]
        shared = rarity[first].minimum(rarity[second]).sum(axis=1)
        # What they share must be too rare for chance, and the more so the more they differ. A few words are not.
        needed = np.log(n_rows) * (1 + RARITY_PER_DIFFERENCE * (1 - cosines[is_near]))
        found.append(np.stack([first, second])[:, shared >= needed])
    return np.concatenate(found, axis=1)


def _rarities(texts: pd.Series) -> sparse.csr_array:
    """[rows, words]: log(rows / rows with that word), where a row has the word."""
    tokens = Sequences.of_tokens(texts)
    pa.default_memory_pool().release_unused()
    matrix = tokens.expanded(Sequences.of(map(words, tokens.lowered_names()))).matrix()
    del tokens
    pa.default_memory_pool().release_unused()
    matrix.sum_duplicates()
    n_rows_with = np.bincount(matrix.indices, minlength=matrix.shape[1])
    matrix.data = np.log((len(texts) + 1) / n_rows_with.clip(min=1), dtype=np.float32)[matrix.indices]
    return matrix


def _proposals(vectors: sparse.csr_array) -> Iterator[Indices]:
    """Pairs, as first × rows + second. A row is paired with the first and the last before it that hash as it does."""
    n_rows, n_words = vectors.shape
    rows = np.flatnonzero(np.diff(vectors.indptr))
    weights = vectors.power(2).sum(axis=0) / np.bincount(vectors.indices, minlength=n_words).clip(min=1)
    random = np.random.RandomState(0)

    def min_hashes() -> NDArray[np.float32]:
        """The words race, each at the speed of its weight. A row's hash is the time of its winner."""
        times = (random.exponential(size=n_words) / weights.clip(min=1e-12)).astype(np.float32)
        return np.minimum.reduceat(times[vectors.indices], vectors.indptr[rows])

    for _ in range(N_BANDS):
        band = pd.DataFrame({number: min_hashes() for number in range(HASHES_PER_BAND)})
        alike = pd.Series(rows).groupby(pd.util.hash_pandas_object(band, index=False).to_numpy())
        for others in alike.transform("first").to_numpy(), alike.shift(fill_value=n_rows).to_numpy():
            yield (others * n_rows + rows)[others < rows]
