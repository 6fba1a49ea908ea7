"""JSON Lines, or one JSON array, of objects."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from tune_hmc.support.errors import InputError
from tune_hmc.support.files import read_text, with_progress
from tune_hmc.tables.records import flattened, frame_of

Row = dict[str, Any]


def frames(path: Path, names: list[str]) -> list[pd.DataFrame]:
    """Whole, since a key may be missing from any number of rows."""
    return [frame_of(list(flattened(_objects(read_text(path), path), names)))]


def _objects(text: str, path: Path) -> Iterator[Row]:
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
            yield _of_task(row) if is_task else row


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
