"""Entering a plan into a run's record, which may already hold some of it."""

import uuid
from itertools import product
from pathlib import Path

from tune_hmc.runs.artefacts import own_files
from tune_hmc.runs.entries import ENSEMBLE, Asked, Choices, RunEntry
from tune_hmc.runs.record import Record, changed_parts
from tune_hmc.runs.record_file import FILE_NAME
from tune_hmc.runs.served import copy_folder
from tune_hmc.runs.writer import RecordWriter
from tune_hmc.search.checks import machine
from tune_hmc.search.planning.plan import Plan
from tune_hmc.spaces.space import OBJECTIVE_TITLES
from tune_hmc.support.errors import InputError

REMEDY = "Results of the two cannot be mixed: undo the change, or start a new run with --out."


def enter(plan: Plan, writer: RecordWriter, *, retry_failed: bool) -> None:
    """Data and settings on which nothing has succeeded may be redefined, so that a mistake can be mended in place."""
    record = writer.record
    changed_datasets = _changed_datasets(plan, record, writer.folder)
    changed_settings = _changed_settings(plan, record, writer.folder)
    entries = {setting.key: setting.entry for setting in plan.settings}
    retried = [*entries, *((dataset, ENSEMBLE) for dataset in plan.datasets)] if retry_failed else []
    writer.forget_failures(
        [*retried, *changed_settings, *(key for key in record.settings if key[0] in changed_datasets)]
    )

    for setting in plan.settings:
        if (recorded := record.settings.get(setting.key)) and setting.model.learner().has_epochs:
            writer.reopen_trials(recorded, setting.entry.protocol.max_epochs)

    included = {*plan.datasets, *(f"{entry.dataset} / {entry.name}" for entry in entries.values())}
    left_out = {name: why for name, why in record.run.left_out.items() if name not in included}
    versions = machine.versions()
    run = RunEntry(
        id=record.run.id or uuid.uuid4().hex,
        asked=_with_earlier_sources(plan.asked, record.run.asked.choices),
        versions=[*(other for other in record.run.versions if other != versions), versions],
        left_out=left_out | {name: why for name, why in plan.left_out.items() if name not in record.datasets},
        metrics=plan.metrics,
        gpu_time=record.run.gpu_time,
        code=record.run.code | _code(plan),
    )
    writer.declare(run, plan.dataset_entries.values(), [*plan.changed_versions, *entries.values()])
    writer.reload()


def check(plan: Plan, record: Record, folder: Path) -> None:
    """All that would keep the plan from being entered."""
    _changed_datasets(plan, record, folder)
    _changed_settings(plan, record, folder)
    _check_scoring(plan, record, folder)
    _check_models_folder(plan, record, folder)


def _check_models_folder(plan: Plan, record: Record, folder: Path) -> None:
    """A predictor that the record does not know is the user's, or another run's."""
    known = {(job.dataset, job.model) for job in record.log if job.kind != "trial"}
    known |= {(key[0], setting.entry.plain_name) for key, setting in record.settings.items() if key in known}
    names = [(setting.entry.dataset, setting.entry.name) for setting in plan.settings]
    for key in [*names, *((dataset, ENSEMBLE) for dataset in plan.datasets)]:
        if key not in known and (files := own_files(copy_folder(folder, *key))):
            raise InputError(
                f"{files[0]} would be overwritten, and {folder / FILE_NAME} has no account of it. Choose another "
                "--out, or move it away. If the run has lost its record, --backup restores that."
            )


def _code(plan: Plan) -> dict[str, dict[str, str]]:
    own = {each.entry.class_version: each.model.code for each in plan.settings if each.model.code}
    own |= {metric.name: metric.code for metric in plan.own_metrics}
    return {name: {file.relative_path: file.text for file in code} for name, code in own.items()}


def _with_earlier_sources(asked: Asked, earlier: Choices) -> Asked:
    sources = {}
    for kind in "datasets", "models":
        both = [*(getattr(earlier, kind) or []), *getattr(asked.choices, kind)]
        sources[kind] = list({_name(source): source for source in both}.values())
    return asked.model_copy(update={"choices": asked.choices.model_copy(update=sources)})


def _changed_datasets(plan: Plan, record: Record, folder: Path) -> list[str]:
    changed = []
    for name, entry in plan.dataset_entries.items():
        if name in record.datasets and (parts := changed_parts(record.datasets[name], entry)):
            if record.has_results(name):
                raise InputError(
                    f"{folder}: {name} has changed since this run began, or this version of tune_hmc reads "
                    f"it otherwise ({parts}). {REMEDY}"
                )
            changed.append(name)
    return changed


def _changed_settings(plan: Plan, record: Record, folder: Path) -> list[tuple[str, str]]:
    changed = []
    for setting in plan.settings:
        entry = setting.entry
        if not (recorded := record.settings.get(setting.key)):
            continue
        changes = entry.differences(recorded.entry)
        if not setting.model.has_code(recorded.entry.model_code):
            changes.append("it was another model")
        if changes:
            if recorded.has_success:
                raise InputError(f"{folder}: the space of {recorded.name} has changed: {'; '.join(changes)}. {REMEDY}")
            changed.append(setting.key)
    return changed


def _check_scoring(plan: Plan, record: Record, folder: Path) -> None:
    """The validation scores of one dataset's models must be comparable."""
    planned = {setting.key: setting.entry for setting in plan.settings}
    for name in (setting.entry.protocol.objective.lstrip("-") for setting in record.settings.values() if setting.best):
        if name not in OBJECTIVE_TITLES and (
            name not in plan.metrics or plan.metrics[name].code != record.run.metrics[name].code
        ):
            raise InputError(f"{folder}: its trials were scored by {name}, which has changed or is not given. {REMEDY}")
    others = [setting.entry for key, setting in record.settings.items() if key not in planned and setting.best]
    for new, old in product(planned.values(), others):
        if new.dataset == old.dataset and (was := old.protocol.scoring) != new.protocol.scoring:
            raise InputError(f"{folder}: the models of {new.dataset} are compared by {was}. {REMEDY}")


def _name(source: str | dict[str, str]) -> str:
    return source["name"] if isinstance(source, dict) else source.rpartition(":")[2]
