"""From format 1 of a run folder to format 2."""

import json
import shutil
import sqlite3
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tune_hmc.runs.artefacts import INDEX, Artefacts, index_of
from tune_hmc.runs.record import Record

Body = dict[str, Any]
MODEL_FILES = ("predictor.json", "weights.safetensors")


def migrate_record(database: sqlite3.Connection) -> None:
    """In one transaction."""

    def rewrite(table: str, change: Callable[[Body], Body], where: str = "1") -> None:
        for row, text in database.execute(f"SELECT rowid, body FROM {table} WHERE {where}").fetchall():
            body = json.loads(text)
            database.execute(f"UPDATE {table} SET body = ? WHERE rowid = ?", (json.dumps(body | change(body)), row))

    with database:
        database.execute("BEGIN")
        rewrite("datasets", lambda body: {"source": _with_old_split(body["source"])})
        rewrite("settings", lambda body: {"n_asked": body["n_trials"]})
        rewrite("jobs", lambda body: {"proposal": body["trial"], "score": body["valid_map"]}, "kind = 'trial'")
        database.execute("PRAGMA user_version = 2")


def _with_old_split(source: str | Body) -> str | Body:
    return source | {"as_format_1": True} if isinstance(source, dict) else source


def migrate_models(run: Path, history: Record) -> None:
    """Give each saved model its key and checksums. If this is interrupted, it can be done again."""
    waiting = run / ".ensemble-members"
    for setting in history.settings.values():
        artefacts = Artefacts(run, setting)
        for folder in [artefacts.served, *(waiting / artefacts.place).glob("[0-9]*")]:
            if (
                not (folder / INDEX).exists()
                and (key := artefacts.key_of(folder))
                and (folder / MODEL_FILES[1]).exists()
            ):
                files = {path.name: path.read_bytes() for path in map(folder.joinpath, MODEL_FILES)}
                if folder == artefacts.served:  # left in place, so that no kill can lose it
                    (folder / INDEX).write_bytes(index_of(key, files))
                else:
                    artefacts.write(key, files)
    shutil.rmtree(waiting, ignore_errors=True)
