"""When a user's model has been edited, its results so far become those of `NAME@1`, and the name starts afresh."""

from collections.abc import Iterable

from tune_hmc.errors import InputError
from tune_hmc.learners.registry import ModelSpec
from tune_hmc.runs.record import Record, Renaming, SettingRecord


def renaming_for(models: Iterable[ModelSpec], record: Record) -> Renaming:
    """It covers every dataset and every variant of their classes. An edit that is undone brings its version back."""
    renaming = Renaming()
    for model in models:
        settings = _of_class(model, record)
        with_results = {setting.entry.version for setting in settings if setting.has_success}
        for entry in (setting.entry for setting in settings if setting.entry.version in with_results):
            is_latest = model.has_code(entry.model_code)
            if is_latest == entry.is_superseded:
                renaming[entry.dataset, entry.model] = entry.plain_name if is_latest else entry.versioned_name
    for key in {(dataset, name) for (dataset, _), name in renaming.items()} - renaming.keys():
        if (taken := record.settings.get(key)) and taken.has_success:
            raise InputError(f"the run has a model named {key[1]!r} already; start a new run with --out")
    return renaming


def version_of(model: ModelSpec, record: Record) -> int:
    settings = [setting for setting in _of_class(model, record) if setting.has_success]
    same = (setting.entry.version for setting in settings if model.has_code(setting.entry.model_code))
    return next(same, 1 + max((setting.entry.version for setting in settings), default=0))


def _of_class(model: ModelSpec, record: Record) -> list[SettingRecord]:
    own = (setting for setting in record.settings.values() if setting.entry.model_code and model.code)
    return [setting for setting in own if setting.entry.class_name == model.class_name]
