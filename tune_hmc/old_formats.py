"""What earlier releases stored, turned into what is stored today. No other module knows an old format.

| Commit  | Record | Predictor | Export |
|---------|--------|-----------|--------|
| 87ccca7 | 1      | 1         |        |
| f4c2c73 | 2      | 2         |        |
| 7b24956 | 3      | 2         | 1      |
"""

import json
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from tune_hmc.storing import Files, Json, checksum, checksums, damaged, setting_path

_INDEX = "artefact.json"
_MANIFEST = "predictor.json"
_WEIGHTS = "weights.safetensors"
_DAMAGE = (OSError, ValueError, LookupError, TypeError)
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


class Reading(NamedTuple):
    """How users' files become a dataset. A run goes on with the way of the release that began it."""

    groups_rows: bool = True
    keeps_arff_sparse: bool = True
    test_spares_labels: bool = False
    splits_may_exceed: bool = True
    embeds_whole_texts: bool = True
    knows_business_tables: bool = True
    """Dates, amounts, codes and lists; more ways to write paths; blank labels; and splits that keep to time."""


_FORMAT_3 = Reading(knows_business_tables=False)
_FORMAT_2 = _FORMAT_3._replace(splits_may_exceed=False, embeds_whole_texts=False)
READINGS = {
    None: Reading(),
    1: _FORMAT_2._replace(groups_rows=False, keeps_arff_sparse=False, test_spares_labels=True),
    2: _FORMAT_2,
    3: _FORMAT_3,
}


def dataset_keys(keys: Json) -> Json:
    """Of a record's dataset, or of a `best.yaml`."""
    today = {key: value for key, value in keys.items() if key not in ("as_format_1", "as_format_2")}
    if keys.get("as_format_1") or keys.get("as_format_2"):
        today["as_format"] = 1 if keys.get("as_format_1") else 2
    return today


def predictor(fields: Json, folder: Path, content: bytes) -> Json:
    """Formats 1 and 2 of `predictor.json`, whose bytes are `content`."""
    # Format 1 had its one member's fields at the top.
    members: list[Json] = fields["members"] if fields["format_version"] == 2 else [fields | {"label_frequencies": None}]
    # Only a run's index has their checksum. Users were told to edit those of their own models.
    if not any(member["model_code"] for member in members):
        saved = None
        with suppress(*_DAMAGE):
            saved = json.loads((folder / _INDEX).read_bytes())["sha256"][_MANIFEST]
        if saved and saved != checksum(content):
            raise damaged(folder / _MANIFEST)
    names = [_WEIGHTS, *(f"weights-{number}.safetensors" for number in range(2, len(members) + 1))]
    sums = {name: member.get("weights_sha256") for name, member in zip(names, members, strict=True)}
    members = [member | {"hyperparameters": _in_effect(member["hyperparameters"], member)} for member in members]
    decisions = fields.get("decisions", {})
    is_favouring = decisions.get("favours_rare_labels", False)
    objective = "macro_f1" if decisions.get("label_thresholds") and not is_favouring else "map"
    fields = fields | {"decisions": decisions | {"objective": objective, "may_favour_rare_labels": is_favouring}}
    return fields | {"members": members, "sha256": {name: saved for name, saved in sums.items() if saved}}


def _in_effect(hyperparameters: Json, owner: Json) -> Json:
    is_classic = (owner.get("base") or owner["model"]) in _CLASSIC
    return {name: value for name, value in hyperparameters.items() if not (is_classic and name in _OF_NETWORKS)}


class Tables(NamedTuple):
    """The rows of a record. Each job has its `kind`."""

    run: Json
    datasets: list[Json]
    settings: list[Json]
    jobs: list[Json]


def record(old: Tables, version: int) -> Tables:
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
    return dataset | {"source": {"as_format": version} | dataset_keys(source)}


def _setting(setting: Json, jobs: list[Json]) -> Json:
    """`n_trials` was lowered where a time budget ended the search, and raised for each trial that was cut short."""
    states = [job["state"] for job in jobs if job["kind"] == "trial"]
    n_asked = setting["n_asked" if "n_asked" in setting else "n_trials"]
    ran_out_of_time = len(states) >= setting["n_trials"] and len(states) - states.count("cut short") < n_asked
    parameters = _in_effect(setting["parameters"], setting)
    limits = {name: _LIMITS[name] for name in parameters if name in _LIMITS}
    changed = {"n_trials": n_asked, "parameters": parameters, "limits": limits}
    return setting | changed | {"stopped_by": "time" if ran_out_of_time else None}


def _jobs(job: Json, by_setting: dict[tuple[str, str], list[Json]]) -> Iterator[Json]:
    """A seed mean only counted its members. An ensemble had equal weights, and chose its members itself."""
    if job["kind"] == "trial":
        yield job | {"configuration": _in_effect(job["configuration"], job)}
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


def artefacts(run: Path, tables: Tables) -> dict[tuple[Any, ...], str]:
    """Formats 1 and 2 did not list them. Gives the folder of each dataset, model, trial and seed."""
    found = dict(item for setting in tables.settings for item in _artefacts_of(run, setting, tables.jobs))
    for job in tables.jobs:
        folder = run / "models" / setting_path(job["dataset"], "ensemble")
        if job["model"] == job["kind"] == "ensemble" and folder.is_dir():
            found[job["dataset"], "ensemble", -1, None] = folder
    return {key: folder.relative_to(run).as_posix() for key, folder in found.items()}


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
            if (folder / _INDEX).exists():
                index = json.loads((folder / _INDEX).read_bytes())
                yield (*names, index["trial"], index["seed"]), folder
                continue
            manifest = json.loads((folder / _MANIFEST).read_bytes())  # in format 1, its hyperparameters tell its trial
            alike = [trial for trial, own in confirmed.items() if own.items() <= manifest["hyperparameters"].items()]
            yield (*names, (list(confirmed) if len(confirmed) == 1 else alike)[-1], manifest["seed"]), folder
        except _DAMAGE:
            if folder == served and folder.is_dir() and len(confirmed) == 1:  # loading it will say what is wrong
                yield (*names, *confirmed, 0), folder


def artefact_files(folder: Path) -> Files | None:
    """Of formats 1 and 2. None if they are damaged, which format 1 had no index to tell by."""
    with suppress(*_DAMAGE):
        saved = json.loads((folder / _INDEX).read_bytes())["sha256"] if (folder / _INDEX).exists() else None
        files = {name: (folder / name).read_bytes() for name in saved or (_MANIFEST, _WEIGHTS)}
        if saved in (None, checksums(files)):
            return files
    return None
