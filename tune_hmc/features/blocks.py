"""Encoded rows."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

Matrix = NDArray[np.float32]
Block: TypeAlias = Matrix | sparse.csr_array
MAX_DENSE_CELLS = 2**25
MAX_DENSE_WIDTH = 2000
CHUNK_CELLS = 2**22
MAX_CHUNK_ROWS = 8192


def chunk_rows(n_labels: int) -> int:
    """How many rows are scored at once."""
    return min(MAX_CHUNK_ROWS, max(1, CHUNK_CELLS // n_labels))


def compact(block: Block) -> Block:
    """With 32-bit indices if it can. Wider ones would spread to all that it is joined with."""
    if isinstance(block, np.ndarray) or block.nnz >= 2**31:
        return block
    parts = block.data, block.indices.astype(np.int32, copy=False), block.indptr.astype(np.int32, copy=False)
    return sparse.csr_array(parts, shape=block.shape)


def _side_by_side(blocks: list[Block]) -> Block:
    if len(blocks) == 1:
        return blocks[0]
    return sparse.hstack(blocks, format="csr") if sparse.issparse(blocks[0]) else np.hstack(blocks)


@dataclass(frozen=True, eq=False)
class Features:
    """A float32 matrix in blocks of columns, in their order: dense for numbers, sparse for categories and words."""

    blocks: tuple[Block, ...]

    @classmethod
    def of(cls, blocks: Iterable[Block]) -> "Features":
        """Neighbours of one kind become one block."""
        runs = groupby((compact(block.astype(np.float32, copy=False)) for block in blocks), sparse.issparse)
        return cls(tuple(_side_by_side([*run]) for _, run in runs))

    @property
    def width(self) -> int:
        return sum(block.shape[1] for block in self.blocks)

    @property
    def n_bytes(self) -> int:
        return sum(block.nbytes if isinstance(block, np.ndarray) else 2 * block.data.nbytes for block in self.blocks)

    def __len__(self) -> int:
        return int(self.blocks[0].shape[0])

    def __getitem__(self, rows: slice | NDArray[np.int64]) -> "Features":
        return Features(tuple(block[rows] for block in self.blocks))

    @property
    def is_bulky(self) -> bool:
        """Whether it should be made dense only some rows at a time."""
        return any(map(sparse.issparse, self.blocks)) and len(self) * self.width >= MAX_DENSE_CELLS

    @property
    def is_wide_and_sparse(self) -> bool:
        return sum(block.shape[1] for block in self.blocks if sparse.issparse(block)) > MAX_DENSE_WIDTH

    def matrix(self) -> Block:
        """In one piece, which is sparse if most of its columns are."""
        if len(self.blocks) == 1:
            return self.blocks[0]
        if 2 * sum(block.shape[1] for block in self.blocks if sparse.issparse(block)) <= self.width:
            return self.dense()
        return sparse.hstack([sparse.csr_array(block) for block in self.blocks], format="csr")

    def dense(self) -> Matrix:
        blocks: list[Matrix] = [block if isinstance(block, np.ndarray) else block.toarray() for block in self.blocks]
        return blocks[0] if len(blocks) == 1 else np.hstack(blocks)
