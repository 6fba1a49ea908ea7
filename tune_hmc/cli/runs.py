"""The commands that read run folders. They also work while a search is running."""

import json
import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tune_hmc.api import functions
from tune_hmc.cli import options
from tune_hmc.cli.options import option
from tune_hmc.cli.output import print_report, print_table
from tune_hmc.support.formatting import counted, duration

if TYPE_CHECKING:
    from tune_hmc.runs.record import Record, SettingRecord

N_STEPS_SHOWN = 5


def status(
    run: Annotated[str, typer.Argument(help="A run folder, or the URI of its backup.", metavar="RUN_OR_URI")],
    as_json: options.AsJson = False,
) -> None:
    """Show how far a run has come, what is running, and what has failed."""
    from tune_hmc.runs.activity import read_activity
    from tune_hmc.runs.backup.copying import read_run

    record = read_run(run).by_name()
    activity = read_activity(Path(run))
    counts = record.status()
    settings = list(record.settings.values())
    if as_json:
        best = {setting.name: setting.best.score for setting in settings if setting.best}
        now = activity.model_dump(exclude={"written_at"}) if activity else {"running": [], "seconds_left": None}
        ensembles = {name: found for name in record.datasets if (found := _ensemble(record, name))}
        hours = {name: seconds / 3600 for name, seconds in record.run.gpu_time}
        print(json.dumps(counts | {"best": best, "ensembles": ensembles, "gpu_hours": hours} | now, indent=2))
        return
    running = activity.running if activity else []
    rows = [_row(setting, any(job.setting == setting.name for job in running)) for setting in settings]
    header = "Setting", "State", "Trials", "Final runs", f"Validation {record.objective}", "Failed jobs"
    print_table([header, *rows], n_label_columns=2)
    if running:
        jobs = [(job.setting, job.job, job.node or "waiting for a worker", duration(job.seconds)) for job in running]
        print()
        print_table([("Running", "Job", "Node", "So far"), *jobs], n_label_columns=3)
    for dataset in record.datasets:
        _print_ensemble(record, dataset)
    print(f"\n{counts['settings_finished']} of {counts['settings_total']} settings are finished.")
    if record.run.bill:
        print(record.run.bill)
    if activity and activity.seconds_left:
        print(f"About {duration(activity.seconds_left)} left, at the pace so far.")
    for setting in settings:
        if setting.failure:
            print(f"No result for {setting.name}: {setting.failure}")
        elif errors := [job.error for job in setting.jobs if job.error]:
            print(f"{setting.name}: {counted(len(errors), 'job')} failed, the last with {errors[-1]}")


def _ensemble(record: "Record", dataset: str) -> dict[str, Any] | None:
    """As it was last selected, and its score after each selection."""
    if not ((last := record.last_selection(dataset)) and last.weights):
        return None
    members = [{"model": model, "trial": trial, "weight": weight} for model, trial, weight in last.weights]
    judged = (each for each in record.selections[dataset] if each.unseen_score is not None)
    return {
        "members": sorted(members, key=lambda member: member["weight"], reverse=True),
        "progress": [{"seconds": each.searched_seconds, "score": each.unseen_score} for each in judged],
    }


def _print_ensemble(record: "Record", dataset: str) -> None:
    if not (ensemble := _ensemble(record, dataset)):
        return
    members = [(member["model"], member["trial"], f"{member['weight']:.0%}") for member in ensemble["members"]]
    print()
    print_table([(f"Ensemble of {dataset}", "Trial", "Weight"), *members])
    if progress := ensemble["progress"]:
        shown = progress[::-1][:: math.ceil(len(progress) / N_STEPS_SHOWN)][::-1]
        steps = ", ".join(f"{step['score']:.2f} after {duration(step['seconds'])}" for step in shown)
        print(f"{record.objective} on rows that the weights were not chosen on: {steps} of trials.")


def _row(setting: "SettingRecord", is_running: bool) -> tuple[object, ...]:
    state = "running" if is_running else "failed" if setting.failure else "finished" if setting.is_finished else "open"
    if setting.entry.is_superseded:
        state = "superseded"
    if state == "finished" and setting.entry.stopped_by:
        state = {"time": "out of time", "no gain": "levelled off"}[setting.entry.stopped_by]
    return (
        setting.name,
        state,
        f"{len(setting.trials)}/{setting.entry.n_trials}",
        f"{len(setting.results)}/{max(setting.entry.n_seeds, len(setting.results))}",
        f"{setting.best.score:.2f}" if setting.best else "",
        sum(bool(job.error) for job in setting.jobs) or "",
    )


def report(
    runs: Annotated[
        list[str] | None, typer.Argument(help="Run folders, or backups' URIs.", metavar="RUN_OR_URI...")
    ] = None,
    out: Annotated[Path | None, option("The folder to write. Default: RUN/report, or ./report for a URI.")] = None,
    scores: Annotated[
        list[Path] | None, option("Results from elsewhere: a table with dataset, model, metrics and optionally seed.")
    ] = None,
    control: Annotated[
        str | None, option("The model that the others are compared with. Default: the variants' base, else the best.")
    ] = None,
    lower_is_better: Annotated[list[str] | None, option("A metric of your own in which lower is better.")] = None,
    models: Annotated[
        str | None,
        option("Only these, in this order. Also paper, all, or a version: NAME@1.", metavar="A,B"),
    ] = None,
    datasets: Annotated[str | None, option("Only these datasets or suites, in this order.", metavar="A,B")] = None,
    metrics: Annotated[str | None, option("Compare by these; the first decides the ranking.", metavar="A,B")] = None,
) -> None:
    """Write the tables, the tests of significance, the figures and the page."""
    choice = {"models": models, "datasets": datasets, "metrics": metrics}
    print_report(functions.report_on(runs or [], out, scores or [], control, lower_is_better or [], **choice)[1])
