"""What a paper must state about a run, from its record, with the works to cite."""

import re
from collections.abc import Iterable, Iterator
from importlib import resources
from itertools import chain

from tune_hmc.formatting import duration, span
from tune_hmc.report.models import about
from tune_hmc.report.results import Results
from tune_hmc.report.titles import title, titles
from tune_hmc.runs.entries import DatasetEntry
from tune_hmc.runs.record import SettingRecord
from tune_hmc.spaces.domain import Domain
from tune_hmc.spaces.space import OBJECTIVE_TITLES, Protocol

CITATION = re.compile(r" ?\x00([^\x00]*)\x00")  # between two NULs, which no user's name contains
_DATASET_SOURCES = {
    r".*_(fun|go)": "clare2003machine,vens2008decision",
    "enron": "klimt2004enron",
    "diatoms": "dimitrovski2012diatom",
    "imclef07[ad]": "dimitrovski2011annotation",
    "digits": "alpaydin1998optical",
}
_METHODS = {
    "auto": "taken from given starting points{portfolio} and from Optuna's TPE sampler",
    "tpe": "proposed by Optuna's TPE sampler",
    "random": "drawn at random",
    "grid": "taken from a grid",
}


def methods(results: Results) -> list[str]:
    """Paragraphs of plain text, in which `CITATION` marks BibTeX keys. There are none without a run."""
    if not (settings := [setting for setting in results.settings if setting.jobs]):
        return []
    datasets = dict.fromkeys(setting.entry.dataset for setting in settings)
    data = "; ".join(_dataset(results.record.datasets[name]) for name in datasets)
    by_model = {model: [s for s in settings if s.entry.model == model] for model in results.models}
    models = [title(model) + _cite(about(own[0].entry.tuned_as).citation) for model, own in by_model.items() if own]
    protocols = {setting.entry.protocol.model_dump_json(): setting.entry.protocol for setting in settings}.values()
    searches = [_search(p, [s for s in settings if s.entry.protocol == p], len(protocols) > 1) for p in protocols]
    opening = f"We evaluated {titles(models)} on these datasets: {data}."
    paragraph = " ".join([opening, *searches, *_final_runs(results, settings), _compute(results, settings)])
    return [paragraph, *(_space(model, own) for model, own in by_model.items() if own and own[0].entry.parameters)]


def bibliography(paragraphs: Iterable[str]) -> str:
    cited = {key for text in paragraphs for keys in CITATION.findall(text) for key in keys.split(",")}
    entries = resources.files(__package__).joinpath("references.bib").read_text(encoding="utf-8").strip().split("\n\n")
    return "".join(f"{entry}\n\n" for entry in entries if re.split("[{,]", entry)[1] in cited)


def _cite(keys: str | None) -> str:
    return f" \x00{keys}\x00" if keys else ""


def _dataset(entry: DatasetEntry) -> str:
    is_ours = not isinstance(entry.source, dict) or "train" not in entry.source  # a user's file may have any name
    source = next((keys for name, keys in _DATASET_SOURCES.items() if is_ours and re.fullmatch(name, entry.name)), None)
    rows = "{train:,} training, {valid:,} validation and {test:,} test rows".format(**entry.rows)
    return f"{entry.name}{_cite(source)} ({rows}; {entry.labels:,} labels)"


def _search(protocol: Protocol, settings: list[SettingRecord], is_one_of_several: bool) -> str:
    scope = f"For {', '.join(s.name for s in settings)}" if is_one_of_several else "For each dataset and model"
    if protocol.method == "fixed":
        return f"{scope}, the configuration was given, and not searched for."
    n_trials = span([len(setting.trials) for setting in settings if setting.entry.parameters] or [1], "configuration")
    sampler = _cite("akiba2019optuna" if protocol.method in ("auto", "tpe") else None)
    origin = _METHODS[protocol.method].format(portfolio=", from a portfolio," if protocol.portfolio else "")
    sentences = [
        f"{scope} we tried {n_trials}, {origin}{sampler}.",
        f"A trial trained for at most {protocol.max_epochs} epochs, with a patience of {protocol.patience}.",
    ]
    if protocol.rungs:
        rungs = f"epoch{'s' if len(protocol.rungs) > 1 else ''} {titles(map(str, protocol.rungs))}"
        sentences.append(f"Successive halving{_cite('li2020system')} could stop it at {rungs}.")
    if protocol.aim == "ensemble":
        sentences.append(
            "The models' budgets were not equal: each got time in proportion to its weight in the ensemble."
        )
    if protocol.weigh_cost:
        sentences.append("Costly configurations got fewer trials until they proved better.")
    if n_cut := sum(trial.state == "cut short" for setting in settings for trial in setting.trials.values()):
        sentences.append(f"A time budget cut {n_cut} of the trials short.")
    if protocol.folds > 1:
        held_out = f"over {protocol.folds} folds of the training and validation rows"
    else:
        held_out = "on the validation split" + (", or a sample of a large one" if protocol.max_validation_cells else "")
    rule = (
        f"The configuration and its number of epochs were chosen by {OBJECTIVE_TITLES[protocol.objective]} {held_out}."
    )
    return " ".join([*sentences, rule])


def _final_runs(results: Results, settings: list[SettingRecord]) -> Iterator[str]:
    if n_seeds := [len(setting.results) for setting in settings if setting.results]:
        yield (
            f"That configuration was then trained on the training and validation rows with {span(n_seeds, 'seed')}, "
            "and each run was scored once on the test split."
        )
    built = [dataset for dataset, ensemble in results.record.ensembles.items() if ensemble.members]
    is_weighted = {results.record.selections[dataset][-1].unseen_score is not None for dataset in built}
    if False in is_weighted:
        yield "An ensemble of equal weights had its members chosen greedily, by the same validation score."
    if True in is_weighted:
        yield (
            "An ensemble was chosen by its score on the same held-out rows, among means of the best trials' calibrated "
            "probabilities, with equal or least-squares weights. Members that added no more than noise were left out."
        )


def _compute(results: Results, settings: list[SettingRecord]) -> str:
    jobs = list(chain.from_iterable(setting.jobs for setting in settings))
    devices = {(job.device.partition(" on ")[0], job.processor) for job in jobs if job.device}
    names = sorted({f"CPU cores ({processor})" if name == "CPU" and processor else name for name, processor in devices})
    software = dict.fromkeys(f"{name} {v}" for used in results.record.run.versions for name, v in used.items())
    sentence = (
        f"The jobs, scheduled by Ray Tune{_cite('liaw2018tune')}, took {duration(sum(j.seconds for j in jobs))} in all"
    )
    sentence += f", on {titles(names)}." if names else "."
    return sentence + (f" The software was {', '.join(software)}." if software else "")


def _space(model: str, settings: list[SettingRecord]) -> str:
    """Where a domain differs between datasets, each is given with its datasets."""
    parts = []
    for name in dict.fromkeys(name for setting in settings for name in setting.entry.parameters):
        datasets: dict[str, list[str]] = {}
        for entry in (setting.entry for setting in settings if name in setting.entry.parameters):
            datasets.setdefault(_domain(entry.parameters[name]), []).append(entry.dataset)
        domains = (
            words + (f" on {titles(where)}" if len(where) < len(settings) else "") for words, where in datasets.items()
        )
        parts.append(f"{name} {', or '.join(domains)}")
    return f"The space of {title(model)}: {'; '.join(parts)}."


def _domain(domain: Domain) -> str:
    where = (f"{name} is {' or '.join(map(str, values))}" for name, values in domain.conditions.items())
    return _values(domain) + (f" where {' and '.join(where)}" if domain.when else "")


def _values(domain: Domain) -> str:
    if domain.choices:
        values = ", ".join(f"{value:g}" if isinstance(value, float) else str(value) for value in domain.choices)
        return f"= {values}" if domain.is_fixed else f"in {{{values}}}"
    return "from {:g} to {:g}".format(*domain.bounds) + (" (log scale)" if domain.is_log else "")
