"""Entering a plan into a run's record, which may already hold some of it."""

from itertools import product

from tune_hmc.errors import InputError
from tune_hmc.runs.record import Record, changed_parts
from tune_hmc.runs.record_file import RecordWriter
from tune_hmc.search.checks import machine
from tune_hmc.search.planning.plan import Plan


def enter(plan: Plan, record: RecordWriter, history: Record, *, retry_failed: bool) -> None:
    """A setting without any success may be redefined, so that a broken model can be mended in place."""
    _check_compatible(plan, history, record)
    entries = {(setting.entry.dataset, setting.entry.model): setting.entry for setting in plan.settings}
    redefined = [
        key
        for key, entry in entries.items()
        if key in history.settings and entry.differences(history.settings[key].entry)
    ]
    for key in entries.keys() & history.settings.keys():  # a trial that was cut short is run again
        n_cut_short = sum(trial.state == "cut short" for trial in history.settings[key].trials.values())
        entries[key].n_trials = entries[key].n_asked + n_cut_short
    record.forget_failures(entries if retry_failed else redefined)

    choices, recorded = dict(plan.choices), history.meta.get("choices", {})
    for kind in "datasets", "models":
        choices[kind] = list({_name(source): source for source in recorded.get(kind, []) + choices[kind]}.values())
    included = {*plan.datasets, *(f"{dataset} / {model}" for dataset, model in entries)}
    left_out = {name: why for name, why in history.meta.get("left_out", {}).items() if name not in included}
    versions = machine.versions()
    record.declare(
        plan.dataset_entries.values(),
        entries.values(),
        space=plan.base_space.model_dump(mode="json", exclude_unset=True),
        choices=choices,
        space_name=plan.space_name,
        left_out=left_out | {name: why for name, why in plan.left_out.items() if name not in history.datasets},
        versions=[*(other for other in history.meta.get("versions", []) if other != versions), versions],
    )


def _check_compatible(plan: Plan, history: Record, record: RecordWriter) -> None:
    remedy = "Results of the two cannot be mixed: undo the change, or start a new run with --out."
    for name, entry in plan.dataset_entries.items():
        if name in history.datasets and (parts := changed_parts(history.datasets[name], entry)):
            raise InputError(f"{record.folder}: {name} has changed since this run began ({parts}). {remedy}")
    planned = {(setting.entry.dataset, setting.entry.model): setting.entry for setting in plan.settings}
    kept = [setting.entry for key, setting in history.settings.items() if key not in planned and setting.best]
    for new, old in product(planned.values(), kept):
        if new.dataset == old.dataset and (was := old.protocol.scoring) != new.protocol.scoring:
            raise InputError(f"{record.folder}: the models of {new.dataset} are compared by {was}. {remedy}")
    for setting in plan.settings:
        recorded = history.settings.get((setting.entry.dataset, setting.entry.model))
        has_success = recorded and any(not job.error for job in recorded.jobs)
        if recorded and has_success and (changes := setting.entry.differences(recorded.entry)):
            raise InputError(
                f"{record.folder}: the space of {recorded.name} has changed: {'; '.join(changes)}. {remedy}"
            )


def _name(source: str | dict[str, str]) -> str:
    return source["name"] if isinstance(source, dict) else source.rpartition(":")[2]
