"""When a user's model has been edited, its results so far are shown as `NAME@1`, and the name starts afresh."""

from collections.abc import Iterable

from tune_hmc.learners.registry import ModelSpec
from tune_hmc.runs.entries import SettingEntry
from tune_hmc.runs.record import Record, SettingRecord


def mark_superseded(models: Iterable[ModelSpec], record: Record) -> list[SettingEntry]:
    """On every dataset, and for every variant of their classes. An edit that is undone brings its version back.

    Gives the entries that it has changed.
    """
    changed = []
    for model in models:
        for entry in (setting.entry for setting in _of_class(model, record)):
            if entry.is_superseded == model.has_code(entry.model_code):
                entry.is_superseded = not entry.is_superseded
                changed.append(entry)
    return changed


def version_of(model: ModelSpec, record: Record) -> int:
    """A version with which nothing has succeeded leaves its number to the next."""
    entries = [setting.entry for setting in _of_class(model, record) if setting.has_success]
    same = (entry.version for entry in entries if not entry.is_superseded)
    return next(same, 1 + max((entry.version for entry in entries), default=0))


def recorded_setting(model: ModelSpec, dataset: str, record: Record) -> SettingRecord | None:
    """The one that this model goes on with."""
    of_class = _of_class(model, record)
    version = version_of(model, record)
    for setting in (each for each in record.settings_of(dataset) if each.entry.plain_name == model.name):
        if setting.entry.version == version if setting in of_class else not setting.entry.is_superseded:
            return setting
    return None


def _of_class(model: ModelSpec, record: Record) -> list[SettingRecord]:
    own = (setting for setting in record.settings.values() if setting.entry.model_code and model.code)
    return [setting for setting in own if setting.entry.class_name == model.class_name]
