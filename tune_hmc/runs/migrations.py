"""The records of earlier releases, turned into today's.

| Commit  | Record | Predictor | Export |
|---------|--------|-----------|--------|
| 87ccca7 | 1      | 1         |        |
| f4c2c73 | 2      | 2         |        |
| 7b24956 | 3      | 2         | 1      |
| 15a0dd0 | 4      | 3         | 2      |
"""

import json
import re
import sqlite3
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from tune_hmc.runs.artefacts import INDEX
from tune_hmc.spaces.sweeps import point_of
from tune_hmc.support.storing import Files, Json, checksums, setting_path

MANIFEST = "predictor.json"
WEIGHTS = "weights.safetensors"
DAMAGE = (OSError, ValueError, LookupError, TypeError)
# These learners once took the hyperparameters of networks, which had no effect on them.
_CLASSIC = ("linear", "kernel", "forest", "label-tree")
_OF_NETWORKS = {"lr", "weight_decay", "batch_size", "hidden_dim", "layers", "activation", "layer_norm", "dropout"}
_OF_NETWORKS |= {"input_dropout", "row_weighting", "averaging_epochs", "pretrained", "pretrained_lr", "max_tokens"}
# Settings did not record the limits of their hyperparameters.
_LIMITS: dict[str, list[float]] = {
    **{name: [1] for name in ("epochs", "max_terms", "batch_size", "hidden_dim", "layers", "trees", "min_leaf")},
    **{"feature_share": [1], "label_trees": [1], "sample_negatives_below": [1], "label_sample_percent": [100]},
    **{"target_cv": [100], "word_ngrams": [1, 5], "char_ngrams": [8], "max_tokens": [8], "max_children": [3]},
    "volume_temperature": [0.5, 100],
}


def in_effect(hyperparameters: Json, owner: Json) -> Json:
    is_classic = (owner.get("base") or owner["model"]) in _CLASSIC
    return {name: value for name, value in hyperparameters.items() if not (is_classic and name in _OF_NETWORKS)}


class Tables(NamedTuple):
    """The rows of a record. Each job has its `kind`."""

    run: Json
    datasets: list[Json]
    settings: list[Json]
    jobs: list[Json]


def record(database: sqlite3.Connection, version: int) -> Tables:
    def rows(columns: str, table: str) -> list[Any]:
        return database.execute(f"SELECT {columns} FROM {table} ORDER BY rowid").fetchall()

    datasets, settings = ([json.loads(body) for (body,) in rows("body", table)] for table in ("datasets", "settings"))
    jobs = [json.loads(body) | {"kind": kind} for kind, body in rows("kind, body", "jobs")]
    if version < 4:
        meta = {key: json.loads(body) for key, body in rows("key, body", "meta")}
        return _from_format_4(_to_format_4(Tables(meta, datasets, settings, jobs), version))
    run: Json = next((json.loads(body) for (body,) in rows("body", "run")), {})
    return _from_format_4(Tables(run, datasets, settings, jobs))


def _from_format_4(old: Tables) -> Tables:
    """A name held the version and the point. It stays the key."""
    settings: list[Json] = []
    for setting in old.settings:
        name = setting["model"]
        name = "".join(name.rsplit(f"@{setting['version']}", 1)) if setting.get("is_superseded") else name
        settings.append(setting | {"plain_name": name, "point": point_of(name)})
    keys = {(setting["dataset"], setting["model"]) for setting in settings}
    datasets = [_dataset(dataset, 4) for dataset in old.datasets]
    return Tables(old.run, datasets, settings, [_with_one_meaning(job, keys) for job in old.jobs])


def _with_one_meaning(job: Json, settings: set[tuple[str, str]]) -> Json:
    """A seed mean was an ensemble, a selection's round was its trial, and `curves` held all that a report shows."""
    if job["kind"] == "selection":
        return job | {"round": job["trial"], "trial": -1}
    if job["kind"] == "ensemble" and (job["dataset"], job["model"]) in settings:
        return job | {"kind": "seed mean"}
    curves = job.get("curves", {})
    embeddings = {name: curves[name] for name in ("roc", "n_descendants", "sizes", "boxes") if name in curves}
    usage = curves | {"n_bytes": curves.get("bytes")}
    return job | {"round": job.get("selection"), "embeddings": embeddings, "usage": usage}


def _to_format_4(old: Tables, version: int) -> Tables:
    """Formats 1 to 3. `old.run` has the rows of their table `meta`."""
    meta = dict(old.run)
    jobs = old.jobs
    if version == 1:
        meta["keeping"] = {"ensemble_size": 0}
        jobs = [{"proposal": job["trial"], "score": job.get("valid_map")} | job for job in jobs]
    if version < 3:  # what they called an ensemble is a seed mean. Their ensembles were "blends", and no jobs
        jobs = [job | {"kind": "seed mean"} if job["kind"] == "ensemble" else job for job in jobs]
        for blend in (body for key, body in old.run.items() if key.startswith("blend of ")):
            jobs.append(blend | {"kind": "ensemble"})
            meta["keeping"] = {"ensemble_size": blend["max_members"]}
    jobs = [{"model": "ensemble", "trial": -1} | job for job in jobs]  # an ensemble's entry may name neither
    run: Json = {key: meta[key] for key in ("id", "versions", "left_out") if key in meta}
    if "space_name" in meta:
        run["asked"] = {key: meta[key] for key in ("space_name", "space", "choices")} | meta.get("keeping", {})
    by_setting: dict[tuple[str, str], list[Json]] = {}
    for job in jobs:
        by_setting.setdefault((job["dataset"], job["model"]), []).append(job)
    return Tables(
        run,
        [_dataset(dataset, version) for dataset in old.datasets],
        [_setting(setting, by_setting.get((setting["dataset"], setting["model"]), [])) for setting in old.settings],
        [today for job in jobs for today in _jobs(job, by_setting)],
    )


def _dataset(dataset: Json, version: int) -> Json:
    source = dataset["source"]
    if not (isinstance(source, dict) and "train" in source):
        return dataset
    return dataset | {"source": {"as_format": version} | source}


def _setting(setting: Json, jobs: list[Json]) -> Json:
    """`n_trials` was lowered where a time budget ended the search, and raised for each trial that was cut short."""
    states = [job["state"] for job in jobs if job["kind"] == "trial"]
    n_asked = setting["n_asked" if "n_asked" in setting else "n_trials"]
    ran_out_of_time = len(states) >= setting["n_trials"] and len(states) - states.count("cut short") < n_asked
    parameters = in_effect(setting["parameters"], setting)
    limits = {name: _LIMITS[name] for name in parameters if name in _LIMITS}
    changed = {"n_trials": n_asked, "parameters": parameters, "limits": limits}
    return setting | changed | {"stopped_by": "time" if ran_out_of_time else None}


def _jobs(job: Json, by_setting: dict[tuple[str, str], list[Json]]) -> Iterator[Json]:
    """A seed mean only counted its members. An ensemble had equal weights, and chose its members itself."""
    if job["kind"] == "trial":
        yield job | {"configuration": in_effect(job["configuration"], job)}
    elif job["kind"] == "seed mean":
        finals = (other for other in by_setting[job["dataset"], job["model"]] if other["kind"] == "final")
        seeds = sorted(final["seed"] for final in finals if final["trial"] == job["trial"] and not final["error"])
        seeds = seeds if job["error"] else seeds[: job["members"]]
        members = [(job["model"], job["trial"], seed, 1 / len(seeds)) for seed in seeds]
        yield job | {"kind": "ensemble", "members": members}
    elif job["kind"] == "ensemble":
        trials = {model: trial for model, (trial, _) in job["offered"].items()}
        n_seeds = Counter(model for model, _ in job["members"])
        weights = [(model, trials[model], 1 / len(n_seeds)) for model in n_seeds]
        chosen = {"kind": "selection", "trial": 0, "offered": list(trials.items()), "weights": weights}
        yield job | chosen | {"seconds": 0}
        members = [(model, trials[model], seed, 1 / len(n_seeds) / n_seeds[model]) for model, seed in job["members"]]
        if members:
            yield job | {"members": members, "selection": 0}
    else:
        yield job


def artefacts(run: Path, tables: Tables) -> list[Any]:
    """Formats 1 and 2 did not list them. Gives the dataset, model, trial, seed and folder of each."""
    found = dict(item for setting in tables.settings for item in _artefacts_of(run, setting, tables.jobs))
    for job in tables.jobs:
        folder = run / "models" / setting_path(job["dataset"], "ensemble")
        if job["model"] == job["kind"] == "ensemble" and folder.is_dir():
            found[job["dataset"], "ensemble", -1, None] = folder
    return [(*key, folder.relative_to(run).as_posix()) for key, folder in found.items()]


def _artefacts_of(run: Path, setting: Json, jobs: list[Json]) -> Iterator[tuple[tuple[Any, ...], Path]]:
    names = setting["dataset"], setting["model"]
    jobs = [job for job in jobs if (job["dataset"], job["model"]) == names]
    configurations = {job["trial"]: job["configuration"] for job in jobs if job["kind"] == "trial"}
    confirmed = {job["trial"]: configurations.get(job["trial"], {}) for job in jobs if job["kind"] == "final"}
    path = setting_path(*names)
    served = run / "models" / path
    # An upgrade that was killed may have left copies, whose names end in a hash.
    kept = [each for each in (run / "artefacts" / path).glob("*") if not re.search("-[0-9a-f]{12}$", each.name)]
    for folder in [*(run / ".ensemble-members" / path).glob("*"), *kept, served]:
        try:
            if (folder / INDEX).exists():
                index = json.loads((folder / INDEX).read_bytes())
                yield (*names, index["trial"], index["seed"]), folder
                continue
            manifest = json.loads((folder / MANIFEST).read_bytes())  # in format 1, its hyperparameters tell its trial
            alike = [trial for trial, own in confirmed.items() if own.items() <= manifest["hyperparameters"].items()]
            yield (*names, (list(confirmed) if len(confirmed) == 1 else alike)[-1], manifest["seed"]), folder
        except DAMAGE:
            if folder == served and folder.is_dir() and len(confirmed) == 1:  # loading it will say what is wrong
                yield (*names, *confirmed, 0), folder


def artefact_files(folder: Path) -> Files | None:
    """Of formats 1 and 2. None if they are damaged, which format 1 had no index to tell by."""
    with suppress(*DAMAGE):
        saved = json.loads((folder / INDEX).read_bytes())["sha256"] if (folder / INDEX).exists() else None
        files = {name: (folder / name).read_bytes() for name in saved or (MANIFEST, WEIGHTS)}
        if saved in (None, checksums(files)):
            return files
    return None
