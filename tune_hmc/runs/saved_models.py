"""Which of a run's saved models a user means."""

import warnings
from pathlib import Path

from tune_hmc.errors import InputError
from tune_hmc.runs.artefacts import Artefacts, Key, blend_folder
from tune_hmc.runs.entries import ENSEMBLE
from tune_hmc.runs.record import SettingRecord
from tune_hmc.runs.record_file import read_record


def find_saved_model(run: Path, dataset: str | None, model: str | None) -> Path:
    """The named one, or else the model or ensemble that is best on validation. Never an earlier winner's."""
    remedy = f"`tune-hmc search --out {run}` makes it, given --seeds 1 or more"
    history = read_record(run)
    asked = list(history.settings.values())
    if wants_blend := (model or "").lower() == ENSEMBLE and not any(s.entry.model.lower() == ENSEMBLE for s in asked):
        model = None
    saved = [setting for setting in asked if _is_saved(run, setting)]
    for flag, wanted in ("dataset", dataset), ("model", model):
        names = list(dict.fromkeys(getattr(setting.entry, flag) for setting in asked))
        asked = [setting for setting in asked if not wanted or getattr(setting.entry, flag).lower() == wanted.lower()]
        saved = [setting for setting in saved if setting in asked]
        is_open = len({getattr(setting.entry, flag) for setting in saved}) > 1
        if (names and not asked) or (is_open and (flag == "dataset" or not any(setting.winner for setting in saved))):
            raise InputError(f"{run}: choose with --{flag} among {', '.join(names)}")
    if not saved:
        raise InputError(f"{run}: no saved model of the winning configuration; {remedy}")
    chosen = max(saved, key=lambda setting: (setting.winner and setting.winner.score) or 0.0)
    rivals = [setting.best for setting in asked if setting.best and setting.entry.dataset == chosen.entry.dataset]
    best = max(rivals, key=lambda trial: trial.score or 0.0, default=None)
    if best and chosen.winner and (best.score or 0.0) > (chosen.winner.score or 0.0):
        warnings.warn(
            f"{run}: trial {best.trial} of {best.model} is better on validation, but has no saved model; {remedy}.",
            stacklevel=2,
        )
    blend, folder = history.blends.get(chosen.entry.dataset), blend_folder(run, chosen.entry.dataset)
    has_blend = blend and blend.members and folder.is_dir()
    if wants_blend and not has_blend:
        raise InputError(
            f"{run}: {chosen.entry.dataset} has no ensemble; a search of two models or more makes one, if it helps"
        )
    return (
        folder
        if wants_blend or (has_blend and not model and history.ships_blend(chosen.entry.dataset))
        else Artefacts(run, chosen).served
    )


def _is_saved(run: Path, setting: SettingRecord) -> bool:
    artefacts = Artefacts(run, setting)
    key = artefacts.key_of(artefacts.served)
    # One whose files cannot even tell their key is damaged, which loading it will explain.
    return key == Key(setting.winner_number, 0) or (
        key is None and artefacts.served.is_dir() and len(setting.finals) == 1
    )
