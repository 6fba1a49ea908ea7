"""JSON Lines, or one JSON array, of objects. A nested key is the column `outer.inner`."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from tune_hmc.errors import InputError
from tune_hmc.files import read_text


def frames(path: Path, n_rows: int) -> Iterator[pd.DataFrame]:
    """Whole, since a key may be missing from any number of rows. Cells keep their type, so a long id loses no digit."""
    text, rows = read_text(path), list[dict[str, Any]]()
    is_array = text.lstrip().startswith("[")
    for number, line in enumerate([text] if is_array else text.split("\n"), start=1):
        try:
            found = json.loads(line) if is_array else [json.loads(line)] if line.strip() else []
        except json.JSONDecodeError as error:
            raise InputError(f"{path}, line {number + error.lineno - 1}: not valid JSON: {error.msg}") from error
        if not all(isinstance(row, dict) for row in found):
            raise InputError(f'{path}, line {number}: expected an object for each row, such as {{"text": "..."}}')
        rows += (dict(_flat(row)) for row in found)
    frame = pd.DataFrame(rows, dtype=object)
    return (frame.iloc[start : start + n_rows] for start in range(0, max(1, len(frame)), n_rows))


def _flat(row: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in row.items():
        yield from _flat(value, f"{prefix}{key}.") if isinstance(value, dict) else [(prefix + key, value)]
