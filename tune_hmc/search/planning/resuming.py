"""What a search takes over from the run that it goes on with. The flags that are given are laid over that.

When a user's model has been edited, its results so far are shown as `NAME@1`, and the name starts afresh.
"""

from collections.abc import Iterable
from pathlib import Path

from tune_hmc.data.taxonomy import Indices
from tune_hmc.learners.registry import ModelSpec
from tune_hmc.readers import old_splits
from tune_hmc.readers.spec import FILE_KEYS, DatasetSpec
from tune_hmc.runs.backup.store import is_uri
from tune_hmc.runs.entries import Asked, Choices, SettingEntry
from tune_hmc.runs.packing import WHOLE_NUMBERS, unpacked
from tune_hmc.runs.record import Record, SettingRecord
from tune_hmc.search.request import Request
from tune_hmc.spaces.space import Space, load_preset, load_space

NO_BACKUP = "none"
_OF_THE_METHOD = ("method", "sharing")


def backup_of(request: Request, record: Record) -> str | None:
    place = request.backup or record.run.asked.backup
    if place is None or place == NO_BACKUP:
        return None
    return place if is_uri(place) else str(Path(place).expanduser().absolute())


def asked_of(request: Request, space_name: str, record: Record) -> Asked:
    """A search that names its folder but no space inherits the run's choices. Any search keeps its backup."""
    last = record.run.asked
    inherited = last if _inherits(request, record) else Asked()
    if last.space_name == space_name and not request.space:
        space = last.space  # whatever has since become of that file
    else:
        loaded = load_space(request.space) if request.space else load_preset(space_name)
        space = loaded.model_dump(mode="json", exclude_unset=True)
    return Asked(
        space_name=space_name,
        space=space,
        choices=inherited.choices.model_copy(update=_overrides(request)),
        save_models=inherited.save_models if request.save_models is None else request.save_models,
        ensemble_size=inherited.ensemble_size if request.ensemble_size is None else request.ensemble_size,
        backup=backup_of(request, record),
        gpu_price=request.gpu_price or last.gpu_price,
    )


def is_bare_resume(request: Request, record: Record) -> bool:
    """It asks for the run's own settings, and for no others."""
    return _inherits(request, record) and not (request.datasets or request.models)


def unchanged_entry(request: Request, recorded: SettingRecord, model: ModelSpec) -> SettingEntry | None:
    """In a bare resume each setting keeps its own space and budget, although another was given since."""
    if _overrides(request).keys() - {"seeds"} or not model.has_code(recorded.entry.model_code):
        return None
    n_seeds = recorded.entry.n_seeds if request.seeds is None else request.seeds
    return recorded.entry.model_copy(update={"n_seeds": n_seeds, "stopped_by": None, "model_code": model.code_digest})


def with_recorded_method(space: Space, recorded: SettingRecord | None) -> Space:
    """A setting keeps its method, unless the space names one."""
    if not recorded:
        return space
    unset = [key for key in _OF_THE_METHOD if key not in space.model_fields_set]
    return space.model_copy(update={key: getattr(recorded.entry.protocol, key) for key in unset})


def split_as_recorded(spec: DatasetSpec, record: Record) -> DatasetSpec:
    source = record.datasets[spec.name].source if spec.name in record.datasets else None
    if isinstance(source, dict) and (version := old_splits.with_one_key(source).get("as_format")):
        return spec.model_copy(update={"as_format": version})
    return spec


def recorded_splits(spec: DatasetSpec, record: Record) -> Indices | None:
    """None unless results rest on them, and the dataset is read as it was. Its files may have moved."""
    entry = record.datasets.get(spec.name)
    if not (entry and entry.splits and record.has_results(spec.name)):
        return None
    then, now = (
        {key: key in FILE_KEYS or value for key, value in source.items()} if isinstance(source, dict) else source
        for source in (entry.source, spec.source)
    )
    return unpacked(entry.splits, WHOLE_NUMBERS) if then == now else None


def recorded_folds(dataset: str, record: Record) -> dict[int, Indices]:
    stored = record.datasets[dataset].folds if record.has_results(dataset) else {}
    return {n_folds: unpacked(text, WHOLE_NUMBERS) for n_folds, text in stored.items()}


def _inherits(request: Request, record: Record) -> bool:
    return bool(request.out and not request.space_name and record.run.asked.space_name)


def _overrides(request: Request) -> dict[str, object]:
    return request.model_dump(include=Choices.model_fields.keys() - {"datasets", "models"}, exclude_none=True)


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
