"""Keeping each dataset's ensemble up with its settings' winners. The driver does this, once their jobs are done."""

import shutil
from collections.abc import Callable, Mapping

from tune_hmc.data.dataset import Dataset
from tune_hmc.runs.artefacts import BLENDED_SEEDS, Artefacts, Key, blend_folder, read_files, write_files
from tune_hmc.runs.entries import ENSEMBLE, BlendEntry
from tune_hmc.runs.history import SettingHistory
from tune_hmc.runs.record import Record, read_history
from tune_hmc.training.blend import Candidate, blend


def update_blends(
    record: Record, datasets: Mapping[str, Dataset], max_members: int, say: Callable[[str], None]
) -> None:
    history = read_history(record.folder)
    for name, dataset in datasets.items():
        settings = [setting for setting in history.settings.values() if setting.entry.dataset == name]
        candidates = {setting: found for setting in settings if (found := _candidate(record, setting))}
        if len(candidates) < 2 or any(setting.entry.model.lower() == ENSEMBLE for setting in settings):
            continue
        offered = {s.entry.model: (s.winner_number, len(candidate.seeds)) for s, candidate in candidates.items()}
        folder, last = blend_folder(record.folder, name), history.blends.get(name)
        is_current = last and (last.offered, last.max_members) == (offered, max_members)
        if last and is_current and (not last.members or read_files(folder)):
            continue
        entry = BlendEntry(dataset=name, offered=offered, max_members=max_members)
        protocol = next(setting.entry.protocol for setting in settings if setting.winner)
        if made := blend(dataset, protocol, list(candidates.values()), max_members):
            write_files(record.folder, folder, Key(0), files := made.predictor.files())
            entry.members = [(member.model, member.seed) for member in made.predictor.manifest.members]
            entry.score, entry.metrics = made.score, made.metrics
            entry.curves = made.curves | {"bytes": sum(map(len, files.values()))}
            say(f"{made.predictor.manifest.name}: validation {history.objective} {made.score:.2f}")
        else:
            shutil.rmtree(folder, ignore_errors=True)
        record.add_blend(entry)


def _candidate(record: Record, setting: SettingHistory) -> Candidate | None:
    """Never a user's own model, whose code an ensemble could not carry."""
    if setting.entry.model_code or not setting.winner:
        return None
    artefacts, trial = Artefacts(record.folder, setting), setting.winner.trial
    seeds = [files for seed in range(BLENDED_SEEDS) if (files := artefacts.read(Key(trial, seed)))]
    validation = artefacts.read(Key(trial)) if seeds else None
    return Candidate(validation, seeds) if validation else None
