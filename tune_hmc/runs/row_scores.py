"""A figure for each test row, in the record: little-endian float16, compressed with zlib, in base64."""

import base64
import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray


def packed(values: NDArray[Any]) -> str:
    return base64.b64encode(zlib.compress(values.astype("<f2").tobytes())).decode()


def unpacked(text: str) -> NDArray[np.float64]:
    return np.frombuffer(zlib.decompress(base64.b64decode(text)), "<f2").astype(np.float64)
