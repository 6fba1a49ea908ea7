"""Which of a setting's artefacts are worth their room."""

from tune_hmc.runs.entries import Keeping, Key
from tune_hmc.runs.record import SettingRecord

ENSEMBLE_SEEDS = 3  # the most that one model brings to an ensemble


def n_kept_seeds(keeping: Keeping) -> int:
    if not keeping.save_models:
        return 0
    return ENSEMBLE_SEEDS if keeping.ensemble_size > 1 else 1


def awaits_seed_mean(setting: SettingRecord) -> bool:
    return setting.entry.n_seeds > 1 and setting.best_number not in setting.seed_means


def worth_keeping(setting: SettingRecord, keeping: Keeping) -> set[Key]:
    """The validation scores and first seeds' predictors of the best trial, and of the winner if that is another."""
    kept = set()
    for trial in {setting.best_number, setting.winner_number}:
        if trial is not None:
            finals = setting.successful_finals(trial)
            mean = setting.seed_means.get(trial)
            needs_all_seeds = (trial == setting.best_number and awaits_seed_mean(setting)) or (mean and mean.error)
            if not needs_all_seeds:
                finals = finals[: n_kept_seeds(keeping)]
            kept |= {setting.key(trial), *(final.key for final in finals)}
    return kept
