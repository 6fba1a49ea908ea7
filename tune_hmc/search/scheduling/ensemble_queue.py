"""Keeping each dataset's ensemble up with its settings' winners. The driver does this, once their jobs are done."""

import shutil
from collections.abc import Callable, Mapping
from math import prod

from tune_hmc.data.dataset import Dataset
from tune_hmc.runs.artefacts import (
    BLENDED_SEEDS,
    MAX_KEPT_SCORES,
    Artefacts,
    Key,
    blend_folder,
    read_files,
    write_files,
)
from tune_hmc.runs.entries import ENSEMBLE, EnsembleEntry
from tune_hmc.runs.record import SettingRecord
from tune_hmc.runs.record_file import RecordWriter, read_record
from tune_hmc.training.ensemble import Candidate, blend
from tune_hmc.training.phases import held_out_labels


def update_blends(
    record: RecordWriter, datasets: Mapping[str, Dataset], max_members: int, say: Callable[[str], None]
) -> None:
    history = read_record(record.folder)
    for name, dataset in datasets.items():
        settings = [setting for setting in history.settings.values() if setting.entry.dataset == name]
        winners = [setting for setting in settings if setting.winner and setting.results]
        if len(winners) < 2 or any(setting.entry.model.lower() == ENSEMBLE for setting in settings):
            continue
        protocol = winners[0].entry.protocol
        if max_members > 1 and prod(held_out_labels(dataset, protocol.folds).shape) > MAX_KEPT_SCORES:
            say(f"{name} gets no ensemble: its validation rows × labels are more than {MAX_KEPT_SCORES:,}.")
            continue
        candidates = {setting: found for setting in winners if (found := _candidate(record, setting))}
        if len(candidates) < 2:
            continue
        offered = {s.entry.model: (s.winner_number, len(candidate.seeds)) for s, candidate in candidates.items()}
        folder, last = blend_folder(record.folder, name), history.blends.get(name)
        is_current = last and (last.offered, last.max_members) == (offered, max_members)
        if last and is_current and (not last.members or read_files(folder)):
            continue
        entry = EnsembleEntry(dataset=name, offered=offered, max_members=max_members)
        if made := blend(dataset, protocol, list(candidates.values()), max_members):
            write_files(record.folder, folder, Key(0), files := made.predictor.files())
            entry.members = [(member.model, member.seed) for member in made.predictor.manifest.members]
            entry.score, entry.metrics = made.score, made.metrics
            entry.curves = made.curves | {"bytes": sum(map(len, files.values()))}
            say(f"{made.predictor.manifest.name}: validation {history.objective} {made.score:.2f}")
        else:
            shutil.rmtree(folder, ignore_errors=True)
        record.add_blend(entry)


def _candidate(record: RecordWriter, setting: SettingRecord) -> Candidate | None:
    """Never a user's own model, whose code an ensemble could not carry."""
    if setting.entry.model_code:
        return None
    artefacts, trial = Artefacts(record.folder, setting), setting.winner_number
    seeds = [files for seed in range(BLENDED_SEEDS) if (files := artefacts.read(Key(trial, seed)))]
    validation = artefacts.read(Key(trial)) if seeds else None
    return Candidate(validation, seeds) if validation else None
