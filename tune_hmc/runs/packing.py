"""A number for each row of a dataset, as it is stored: little-endian, compressed with zlib, in base64."""

import base64
import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

FIGURES = "<f2"
WHOLE_NUMBERS = "<u2"
BYTES = "u1"
DIGESTS = "<i8"
GROUPS = "groups of rows"  # among the figures by row, where some rows are variants of each other


def packed(values: NDArray[Any], kind: str = FIGURES) -> str:
    return base64.b64encode(zlib.compress(values.astype(kind).tobytes())).decode()


def unpacked(text: str, kind: str = FIGURES) -> NDArray[Any]:
    values = np.frombuffer(zlib.decompress(base64.b64decode(text)), kind)
    return values.astype(np.float64 if kind == FIGURES else np.int64)
