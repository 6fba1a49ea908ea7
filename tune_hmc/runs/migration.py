"""Run folders of formats 1 and 2, as they would be in today's."""

import json
import sqlite3
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from tune_hmc.runs.artefacts import ARTEFACTS, INDEX, Files, read_files, setting_path
from tune_hmc.runs.entries import ENSEMBLE, Key
from tune_hmc.runs.record import Record, SettingRecord

Body = dict[str, Any]
WAITING_SEEDS = ".ensemble-members"  # where format 1 kept the seeds' predictors until their mean was scored


def migrate_tables(database: sqlite3.Connection, version: int) -> None:
    """Within the caller's transaction."""

    def rewrite(table: str, change: Callable[[Body], Body], where: str = "1") -> None:
        for row, text in database.execute(f"SELECT rowid, body FROM {table} WHERE {where}").fetchall():
            body = json.loads(text)
            database.execute(f"UPDATE {table} SET body = ? WHERE rowid = ?", (json.dumps(body | change(body)), row))

    # Each release has split users' files in its own way, and a run must stay on the split that it began with.
    old_split = {f"as_format_{version}": True}
    rewrite(
        "datasets", lambda body: {"source": body["source"] | old_split}, "json_type(body, '$.source.train') = 'text'"
    )
    if version == 1:
        rewrite("settings", lambda body: {"n_asked": body["n_trials"]})
        rewrite("jobs", lambda body: {"proposal": body["trial"], "score": body["valid_map"]}, "kind = 'trial'")
    # What these formats called an ensemble is a seed mean. Their ensembles were "blends", and no jobs.
    database.execute("UPDATE jobs SET kind = 'seed mean' WHERE kind = 'ensemble'")
    for key, text in database.execute("SELECT key, body FROM meta WHERE key LIKE 'blend of %'").fetchall():
        blend = json.loads(text)
        database.execute("INSERT INTO jobs VALUES (?, ?, 'ensemble', -1, 0, 0, ?)", (blend["dataset"], ENSEMBLE, text))
        database.execute("DELETE FROM meta WHERE key = ?", (key,))
        keeping = json.dumps({"ensemble_size": blend["max_members"]})
        database.execute("INSERT OR REPLACE INTO meta VALUES ('keeping', ?)", (keeping,))


def find_artefacts(run: Path, record: Record) -> dict[Key, str]:
    """These formats did not list their artefacts. Each folder told its own key."""
    found = dict(item for setting in record.settings.values() for item in _of_setting(run, setting))
    for dataset, ensemble in record.last_ensembles.items():
        if ensemble.members and (folder := run / "models" / setting_path(dataset, ENSEMBLE)).is_dir():
            found[ensemble.key] = folder
    return {key: folder.relative_to(run).as_posix() for key, folder in found.items()}


def old_files(folder: Path) -> Files | None:
    """None if they are damaged. Format 1 had no index to tell that by."""
    if (folder / INDEX).exists():
        return read_files(folder)
    paths = [folder / "predictor.json", folder / "weights.safetensors"]
    return {path.name: path.read_bytes() for path in paths} if all(map(Path.is_file, paths)) else None


def _of_setting(run: Path, setting: SettingRecord) -> Iterator[tuple[Key, Path]]:
    path = setting_path(setting.entry.dataset, setting.entry.model)
    for folder in [*(run / WAITING_SEEDS / path).glob("*"), *(run / ARTEFACTS / path).glob("*"), run / "models" / path]:
        try:
            key = _key_of(folder, setting)
        except (OSError, ValueError, LookupError, TypeError):
            # It is damaged. If it can only be the first seed's, loading it will say what is wrong.
            is_first_seed = folder == run / "models" / path and folder.is_dir() and len(setting.finals) == 1
            key = setting.key(setting.winner_number, 0) if is_first_seed else None
        if key:
            yield key, folder


def _key_of(folder: Path, setting: SettingRecord) -> Key | None:
    if (folder / INDEX).exists():
        index = json.loads((folder / INDEX).read_bytes())
        return setting.key(index["trial"], index["seed"])
    # In format 1, a predictor's hyperparameters tell its trial.
    manifest = json.loads((folder / "predictor.json").read_bytes())
    for trial in reversed(setting.finals):
        configuration = setting.final_configuration(setting.trials.get(trial))
        if len(setting.finals) == 1 or configuration.items() <= manifest["hyperparameters"].items():
            return setting.key(trial, manifest["seed"])
    return None
