"""The commands that read run folders. They also work while a search is running."""

import json
from pathlib import Path
from typing import Annotated

import typer

from tune_hmc.api import functions
from tune_hmc.cli import options
from tune_hmc.cli.options import option
from tune_hmc.cli.output import print_report, print_table


def status(
    run: Annotated[str, typer.Argument(help="A run folder, or the URI of its backup.", metavar="RUN_OR_URI")],
    as_json: options.AsJson = False,
) -> None:
    """How far a run has come."""
    from tune_hmc.runs.backup.copying import read_run

    record = read_run(run)
    counts = record.status()
    if as_json:
        print(json.dumps(counts, indent=2))
        return
    rows = [
        (
            setting.name,
            "failed" if setting.failure else "finished" if setting.is_finished else "open",
            f"{len(setting.trials)}/{setting.entry.n_trials}",
            f"{len(setting.results)}/{setting.entry.n_seeds}",
            f"{setting.best.score:.2f}" if setting.best else "",
        )
        for setting in record.settings.values()
    ]
    print_table(
        [("Setting", "State", "Trials", "Final runs", f"Validation {record.objective}"), *rows], n_label_columns=2
    )
    print(f"\n{counts['settings_finished']} of {counts['settings_total']} settings are finished.")
    for setting in (setting for setting in record.settings.values() if setting.failure):
        print(f"No result for {setting.name}: {setting.failure}")


def report(
    runs: Annotated[
        list[str] | None, typer.Argument(help="Run folders, or backups' URIs.", metavar="RUN_OR_URI...")
    ] = None,
    out: Annotated[Path | None, option("Default: RUN/report, or ./report for a URI.")] = None,
    scores: Annotated[
        list[Path] | None, option("A table of results: dataset, model, an optional seed, metrics.")
    ] = None,
    control: Annotated[
        str | None, option("The model that Holm's test compares with the rest. Default: the best.")
    ] = None,
    lower_is_better: Annotated[list[str] | None, option("A column of --scores in which lower is better.")] = None,
) -> None:
    """Write the tables, the tests of significance, the figures and the page."""
    print_report(functions.report_on(runs or [], out, scores or [], control, lower_is_better or [])[1])
