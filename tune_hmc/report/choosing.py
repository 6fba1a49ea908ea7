"""`report --models`, `--datasets` and `--metrics`: the part of the results that a report is of."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from tune_hmc.readers.benchmarks import catalogue
from tune_hmc.report.glossary import PAPER_MODELS, title
from tune_hmc.report.results import Results
from tune_hmc.runs.record import Record
from tune_hmc.spaces.sweeps import unswept
from tune_hmc.support.errors import InputError
from tune_hmc.support.formatting import split_names

Names = str | Sequence[str] | None


def chosen(results: Results, models: Names = None, datasets: Names = None, metrics: Names = None) -> Results:
    """In the order that is given. Without `models`, it leaves out the superseded versions of a user's."""
    superseded = {setting.entry.model for setting in results.settings if setting.entry.is_superseded}
    latest = [model for model in results.models if model not in superseded]
    suites = {"paper": PAPER_MODELS, "all": results.models}
    kept_models = _matches("--models", models, results.models, _other_names(results) | suites) or latest
    kept_datasets = _matches("--datasets", datasets, results.datasets, catalogue.suites()) or results.datasets
    titles = {metric.title: [key] for key, metric in results.metrics.items()}
    scores = results.scores
    if len(scores):
        scores = scores[scores["dataset"].isin(kept_datasets) & scores["model"].isin(kept_models)]
    part = replace(
        results,
        record=_part_of(results.record, kept_datasets, kept_models),
        scores=scores,
        order=(kept_datasets, kept_models),
        compared=_matches("--metrics", metrics, list(results.metrics), titles),
        left_out_versions=[] if models else sorted(superseded),
    )
    if (models or datasets) and not part.models:
        raise InputError("none of these --models was run on any of these --datasets")
    if lacking := [key for key in part.compared if key not in part.metrics]:
        raise InputError(f"--metrics: none of these models has {lacking[0]} on these datasets")
    return part


def _other_names(results: Results) -> dict[str, list[str]]:
    """A model's name also stands for all its values in a sweep. A latest version may be named with its number."""
    names: dict[str, list[str]] = {}
    numbered = {s.entry.model: s.entry.versioned_name for s in results.settings if s.entry.model_code}
    for model in results.models:
        for name in {model, title(model), numbered.get(model, model)}:
            for spelling in {name, unswept(name)}:
                names.setdefault(spelling, []).append(model)
    return names


def _matches(flag: str, asked: Names, known: list[str], groups: Mapping[str, list[str]]) -> list[str]:
    """Names may have any letter case. A group gives those of its members that are there."""
    meanings = {**groups, **{name: [name] for name in known if name not in groups.get(name, ())}}
    meanings = {name.lower(): members for name, members in meanings.items()} | meanings
    found = []
    for name in split_names(asked) if isinstance(asked, str) else asked or ():
        members = [member for member in meanings.get(name) or meanings.get(name.lower()) or () if member in known]
        if not members:
            raise InputError(f"{flag}: there are no results for {name!r}; choose among {', '.join(known)}")
        found += members
    return list(dict.fromkeys(found))


def _part_of(record: Record, datasets: list[str], models: list[str]) -> Record:
    """An ensemble stays only with all the models that it was chosen from."""
    part = Record({name: record.datasets[name] for name in datasets if name in record.datasets}, run=record.run)
    part.settings = {
        key: setting for key, setting in record.settings.items() if key[0] in datasets and key[1] in models
    }
    part.artefacts = record.artefacts
    for dataset in datasets:
        selections = record.selections.get(dataset, [])
        kept = [each for each in selections if dict(each.offered).keys() <= set(models)]
        ensemble = record.ensembles.get(dataset)
        if kept and kept[-1] is selections[-1]:
            part.selections[dataset] = kept
            if ensemble and ensemble.weights.keys() <= set(models):
                part.ensembles[dataset] = ensemble
    part.last_ensembles = {name: entry for name, entry in record.last_ensembles.items() if name in part.selections}
    part.log = [
        job for job in record.log if (job.dataset, job.model) in part.settings or job.dataset in part.selections
    ]
    return part
