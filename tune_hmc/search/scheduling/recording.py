"""What becomes of a job's outcome: its entry, its artefact, and what the user is told."""

from collections.abc import Callable

from tune_hmc.errors import RunError
from tune_hmc.formatting import percentages
from tune_hmc.runs.entries import EnsembleEntry, FinalEntry, JobEntry, SelectionEntry, TrialEntry
from tune_hmc.search.scheduling.wanted import DatasetNeeds
from tune_hmc.storing import Files

HOPELESS_FAILURES = 6


def is_repeat(entry: JobEntry, recorded: JobEntry | None) -> bool:
    """Whether this job had succeeded before, and was done again for its artefact."""
    if isinstance(entry, EnsembleEntry) and isinstance(recorded, EnsembleEntry):
        return not recorded.error and (entry.selection, entry.members) == (recorded.selection, recorded.members)
    return recorded is not None and not recorded.error


def record_job(entry: JobEntry, files: Files | None, needs: DatasetNeeds, say: Callable[[str], None]) -> None:
    """A job that was done again keeps its first entry, unless that would misdescribe a predictor that is served."""
    writer = needs.writer
    name = f"{entry.dataset} / {entry.model}"
    recorded = writer.record.entry_of(entry.kind, entry.key)
    is_new = not is_repeat(entry, recorded)
    if recorded and not is_new and _figure(entry) != _figure(recorded):
        is_new = _is_served(entry, needs) or _brings_metrics(entry, recorded)
        say(
            f"Warning: {name} was made again, and now scores {_figure(entry):.4f} in place of "
            f"{_figure(recorded):.4f}, as it may on a GPU, on another machine or with other versions. "
            f"The {'new' if is_new else 'first'} figure is the one reported."
        )
    elif recorded and not is_new and _brings_metrics(entry, recorded):
        is_new = True
        entry = entry.model_copy(update=recorded.model_dump(include={"seconds", "finished_at", "device", "processor"}))
    cannot_be_saved = isinstance(entry, FinalEntry) and not entry.can_be_saved
    writer.add(entry, files, only_files=not (is_new or cannot_be_saved))
    if writer.record.run.asked.save_models and isinstance(entry, FinalEntry | EnsembleEntry):
        writer.publish(entry.dataset, entry.model)
    if files or not isinstance(entry, TrialEntry):
        writer.discard(needs.spare_artefacts())

    if isinstance(entry, SelectionEntry | EnsembleEntry) and entry.error:
        say(f"{name}: {'its seed mean ' if entry.model in needs.settings else ''}FAILED, {entry.error}")
    elif isinstance(entry, EnsembleEntry) and entry.members and entry.score is not None:
        say(f"{name} ({percentages(entry.weights)}): validation {writer.record.objective} {entry.score:.2f}")


def _figure(entry: JobEntry) -> float:
    if isinstance(entry, FinalEntry | EnsembleEntry):
        return entry.metrics.get("map", 0.0)
    assert isinstance(entry, TrialEntry)
    return entry.score or 0.0


def _brings_metrics(entry: JobEntry, recorded: JobEntry) -> bool:
    if not (isinstance(entry, FinalEntry) and isinstance(recorded, FinalEntry)):
        return False
    return bool(entry.metric_code.items() - recorded.metric_code.items())


def _is_served(entry: JobEntry, needs: DatasetNeeds) -> bool:
    if isinstance(entry, FinalEntry):
        return needs.settings[entry.model].record.place_among_seeds(entry.key) == 0
    return isinstance(entry, EnsembleEntry)


class Hope:
    """One error in everything, across models and datasets, lies with the installation or the space."""

    def __init__(self, datasets: set[str], models: set[str]) -> None:
        self._n_datasets = min(2, len(datasets))
        self._n_models = min(3, len(models))
        self._failures: list[JobEntry] | None = []  # None once a job has ended in any other way

    def check(self, entry: JobEntry, *, has_more_work: bool) -> None:
        if self._failures is None or not entry.error or (self._failures and entry.error != self._failures[0].error):
            self._failures = None
            return
        self._failures.append(entry)
        hits_many_models = len({failure.model for failure in self._failures}) >= self._n_models
        hits_many_datasets = len({failure.dataset for failure in self._failures}) >= self._n_datasets
        if len(self._failures) >= HOPELESS_FAILURES and hits_many_models and hits_many_datasets and has_more_work:
            raise RunError(
                f"stopped early, since all {len(self._failures)} trials so far failed alike: {entry.error}\n"
                "Mend the cause, then run the same command with --retry-failed."
            )
