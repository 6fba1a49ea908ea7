"""JSON Lines, or one JSON array, of objects. A nested key is the column `outer.inner`."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from tune_hmc.errors import InputError
from tune_hmc.files import read_text, with_progress
from tune_hmc.tables.table import column_key

Row = dict[str, Any]


def frames(path: Path, names: list[str]) -> list[pd.DataFrame]:
    """Whole, since a key may be missing from any number of rows. Cells keep their type, so a long id loses no digit."""
    text = read_text(path)
    rows = list[Row]()
    kept_whole = set(map(column_key, names))
    is_array = text.lstrip().startswith("[")
    for number, line in enumerate(with_progress([text] if is_array else text.split("\n"), path), start=1):
        try:
            found = json.loads(line) if line.strip() else []
        except json.JSONDecodeError as error:
            raise InputError(f"{path}, line {number + error.lineno - 1}: not valid JSON: {error.msg}") from error
        for row in found if is_array or not line.strip() else [found]:
            if not isinstance(row, dict):
                raise InputError(f'{path}, line {number}: expected an object for each row, such as {{"text": "..."}}')
            is_task = isinstance(row.get("data"), dict) and isinstance(row.get("annotations"), list)
            rows.append(dict(_flat(_of_task(row) if is_task else row, kept_whole)))
    return [pd.DataFrame(rows, dtype=object)]


def _flat(row: Row, kept_whole: set[str], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """An object that is asked for by its name holds labels."""
    for key, value in row.items():
        if isinstance(value, dict) and column_key(prefix + key) not in kept_whole:
            yield from _flat(value, kept_whole, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _of_task(task: Row) -> Row:
    """Of Label Studio's full export: the task's data, and a column for each question that its annotator answered."""
    answers = [
        {result["from_name"]: result["value"] for result in annotation["result"] if "value" in result}
        for annotation in task["annotations"]
        if not annotation.get("was_cancelled")
    ]
    if any(answer != answers[0] for answer in answers):
        raise ValueError(f"task {task.get('id')} has annotations that differ; keep one of them")
    return {"id": task.get("id"), **task["data"], **(answers[0] if answers else {})}
