"""What a paper must state about a run, from its record, with the works to cite."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from importlib import resources

from tune_hmc.readers.spec import is_own
from tune_hmc.report.glossary import about, title, titles
from tune_hmc.report.results import Results
from tune_hmc.runs.entries import DatasetEntry
from tune_hmc.runs.record import SettingRecord
from tune_hmc.spaces.domain import Domain
from tune_hmc.spaces.space import Protocol, n_starts, objective_title
from tune_hmc.support.formatting import counted, duration, span

CITATION = re.compile(r" ?\x00([^\x00]*)\x00")  # between two NULs, which no user's name contains
_DATASET_SOURCES = {
    r".*_(fun|go)": "clare2003machine,vens2008decision",
    "enron": "klimt2004enron",
    "diatoms": "dimitrovski2012diatom",
    "imclef07[ad]": "dimitrovski2011annotation",
    "digits": "alpaydin1998optical",
}
_METHODS = {
    "auto": "proposed by Optuna's TPE sampler, which begins at random",
    "tpe": "proposed by Optuna's TPE sampler, which begins at random",
    "random": "drawn at random",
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
    groups = [[setting for setting in settings if setting.entry.protocol == protocol] for protocol in protocols]
    searches = [_search(group, _scope(group, settings)) for group in groups]
    opening = f"We evaluated {titles(models)} on these datasets: {data}."
    paragraph = " ".join(
        [opening, *_sweeps(settings), *searches, *_ensembles(results), *_final_runs(results), _compute(results)]
    )
    return [paragraph, *(_space(model, own) for model, own in by_model.items() if own and own[0].entry.parameters)]


def bibliography(paragraphs: Iterable[str]) -> str:
    cited = {key for text in paragraphs for keys in CITATION.findall(text) for key in keys.split(",")}
    entries = resources.files(__package__).joinpath("references.bib").read_text(encoding="utf-8").strip().split("\n\n")
    return "".join(f"{entry}\n\n" for entry in entries if re.split("[{,]", entry)[1] in cited)


def _cite(keys: str | None) -> str:
    return f" \x00{keys}\x00" if keys else ""


def _dataset(entry: DatasetEntry) -> str:
    is_ours = not is_own(entry.source)  # a user's file may have any name
    source = next((keys for name, keys in _DATASET_SOURCES.items() if is_ours and re.fullmatch(name, entry.name)), None)
    rows = "{train:,} training, {valid:,} validation and {test:,} test rows".format(**entry.rows)
    return f"{entry.name}{_cite(source)} ({rows}; {entry.labels:,} labels)"


def _scope(some: list[SettingRecord], settings: list[SettingRecord]) -> str:
    datasets = dict.fromkeys(setting.entry.dataset for setting in some)
    if some == settings:
        return "For each dataset and model"
    if some == [setting for setting in settings if setting.entry.dataset in datasets]:
        return f"For each model on {', '.join(datasets)}"
    return f"For {', '.join(setting.name for setting in some)}"


def _search(settings: list[SettingRecord], scope: str) -> str:
    protocol = settings[0].entry.protocol
    if protocol.method == "fixed":
        return f"{scope}, the configuration was given, and not searched for."
    tuned = [setting for setting in settings if setting.entry.parameters] or settings
    n_tried = [len({trial.proposal for trial in setting.trials.values()}) for setting in tuned]
    sentences = [f"{scope} we tried {span(n_tried, 'configuration')}.", _origins(protocol, tuned)]
    if protocol.aim == "ensemble":
        sentences.append("The models' budgets were not equal: more time went to those that added more to the ensemble.")
    sentences += _endings(protocol, settings)
    if protocol.folds > 1:
        held_out = f"over {protocol.folds} folds of the training and validation rows"
    else:
        held_out = "on the validation split" + (", or a sample of a large one" if protocol.max_validation_cells else "")
    rule = (
        f"The configuration and its number of epochs were chosen by {objective_title(protocol.objective)} {held_out}."
    )
    return " ".join([*sentences, rule])


def _origins(protocol: Protocol, settings: list[SettingRecord]) -> str:
    """A method is named only if a trial came from it."""
    if protocol.method == "grid":
        return "They were taken from a grid."
    is_given = [t.proposal < n_starts(s.entry.parameters) for s in settings for t in s.trials.values()]
    if all(is_given):
        return "All were starting points that had been chosen beforehand."
    origin = _METHODS[protocol.method] + _cite(None if protocol.method == "random" else "akiba2019optuna")
    if protocol.method == "auto":
        sources = ["a portfolio"] * protocol.portfolio + ["the winners on the other datasets"] * protocol.sharing
        origin = f"taken from {' or '.join(sources)}, or {origin}" if sources else origin
        origin += "; costly ones were tried less until they proved better" if protocol.weigh_cost else ""
    return (
        f"Of all {len(is_given):,} trials, {sum(is_given):,} had starting points that had been chosen beforehand. The "
        f"others' configurations were {origin}."
    )


def _endings(protocol: Protocol, settings: list[SettingRecord]) -> Iterator[str]:
    trials = [trial for setting in settings for trial in setting.trials.values()]
    states = Counter(trial.state for trial in trials)
    if any(trial.epochs > 1 for trial in trials):
        yield f"A trial trained for at most {protocol.max_epochs} epochs, with a patience of {protocol.patience}."
    if states["pruned"]:
        rungs = sorted({trial.epochs for trial in trials if trial.state == "pruned"})
        where = f"epoch {' or '.join(map(str, rungs))}"
        yield f"Successive halving{_cite('li2020system')} stopped {counted(states['pruned'], 'trial')}, at {where}."
    if states["failed"]:
        yield f"{counted(states['failed'], 'trial')} failed."
    if states["cut short"]:
        yield f"A time budget, or an earlier limit of epochs, cut {states['cut short']} of the trials short."
    stops = Counter(str(setting.entry.stopped_by) for setting in settings)
    for cause, words in ("time", "a time budget"), ("no gain", "the ensemble's gain levelling off"):
        if stops[cause]:
            yield f"The search of {counted(stops[cause], 'setting')} was ended early by {words}."


def _sweeps(settings: list[SettingRecord]) -> Iterator[str]:
    points = [setting.entry.point for setting in settings if setting.entry.point]
    for factor in dict.fromkeys(point.factor for point in points):
        models, _, values = map(dict.fromkeys, zip(*(point for point in points if point.factor == factor), strict=True))
        yield f"We swept {factor} over {', '.join(values)}, and tuned {titles(models)} anew at each value."


def _ensembles(results: Results) -> Iterator[str]:
    built = [name for name, each in results.record.ensembles.items() if each.members and results.aims_at_ensembles]
    is_weighted = {results.record.selections[dataset][-1].unseen_score is not None for dataset in built}
    if False in is_weighted:
        yield "An ensemble of equal weights had its members chosen greedily, by the same validation score."
    if True in is_weighted:
        yield (
            "An ensemble was chosen by the same validation score, among means of the best trials' calibrated "
            "probabilities, with equal or least-squares weights. Members that added no more than noise were left out."
        )


def _final_runs(results: Results) -> Iterator[str]:
    tested = [setting for setting in results.settings if setting.results]
    if not tested:
        return
    yield (
        "Each setting's configuration was then trained on the training and validation rows with "
        f"{span([len(setting.results) for setting in tested], 'seed')}, and each run was scored once on the test split."
    )
    for name, what in ("train_share", "those rows"), ("taxonomy_share", "the taxonomy's edges"):
        shares = {float(setting.final_configuration(setting.winner).get(name, 1)) for setting in tested}
        if partial := [f"{100 * share:g}%" for share in sorted(shares) if share < 1]:
            yield f"Where {name} was below 1, trials and final runs had a random {' or '.join(partial)} of {what}."
    lacking = [setting for setting in results.settings if not setting.results]
    if names := ", ".join(setting.name for setting in lacking if setting.jobs):
        yield f"There is no test result for {names}."
    if names := ", ".join(setting.name for setting in lacking if not setting.jobs):
        yield f"These settings never ran: {names}."


def _compute(results: Results) -> str:
    jobs = results.record.log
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
        for setting in (setting for setting in settings if name in setting.entry.parameters):
            datasets.setdefault(_domain(_as_tried(setting, name)), []).append(setting.entry.dataset)
        domains = (
            words + (f" on {titles(where)}" if len(where) < len(settings) else "") for words, where in datasets.items()
        )
        parts.append(f"{name} {', or '.join(domains)}")
    return f"The space of {title(model)}: {'; '.join(parts)}."


def _as_tried(setting: SettingRecord, name: str) -> Domain:
    """A range in which every trial had the same value was not searched."""
    domain = setting.entry.parameters[name]
    values = {trial.configuration[name] for trial in setting.trials.values() if name in trial.configuration}
    return Domain(value=values.pop(), when=domain.when) if len(values) == 1 else domain


def _domain(domain: Domain) -> str:
    where = (f"{name} is {' or '.join(map(str, values))}" for name, values in domain.conditions.items())
    return _values(domain) + (f" where {' and '.join(where)}" if domain.when else "")


def _values(domain: Domain) -> str:
    if domain.choices:
        values = ", ".join(f"{value:g}" if isinstance(value, float) else str(value) for value in domain.choices)
        return f"= {values}" if domain.is_fixed else f"in {{{values}}}"
    return "from {:g} to {:g}".format(*domain.bounds) + (" (log scale)" if domain.is_log else "")
