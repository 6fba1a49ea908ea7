"""Parquet. A named index is a column."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from tune_hmc.files import open_bytes


def frames(path: Path, n_rows: int) -> Iterator[pd.DataFrame]:
    from pyarrow import parquet

    with open_bytes(path) as source:
        file = parquet.ParquetFile(source)
        for batch in [file.read()] if file.metadata.num_rows <= n_rows else file.iter_batches(n_rows):
            frame = batch.to_pandas(integer_object_nulls=True)
            yield frame.reset_index(drop=not any(frame.index.names))
