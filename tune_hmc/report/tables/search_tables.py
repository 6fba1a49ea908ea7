"""The tables about the search itself, and about its data."""

from collections import Counter
from dataclasses import replace
from typing import Any

import pandas as pd

from tune_hmc.report.glossary import title
from tune_hmc.report.results import Results
from tune_hmc.report.statistics.studies import ENOUGH_TRIALS, MIN_TRIALS, edges
from tune_hmc.report.tables.table import NO_VALUE, Cell, ReportTable
from tune_hmc.runs.record import SettingRecord


def _table(
    name: str, heading: str, caption: str, rows: list[dict[str, Any]], n_label_columns: int = 1
) -> ReportTable | None:
    return ReportTable.of_frame(name, heading, caption, pd.DataFrame(rows), n_label_columns) if rows else None


def dataset_table(results: Results) -> ReportTable | None:
    rows = [
        {"Dataset": entry.name, "Features": entry.features, "Labels": entry.labels, "Edges": entry.edges}
        | {"Ancestor pairs": entry.ancestor_pairs, **{split.capitalize(): n for split, n in entry.rows.items()}}
        for entry in results.record.datasets.values()
    ]
    return _table("datasets", "Datasets", "Features are counted after encoding, labels without the roots.", rows)


def configuration_table(results: Results) -> ReportTable | None:
    rows = results.best.drop(columns="valid_map").to_dict("records")
    caption = "Each setting's winner on the validation split; best.yaml reruns them."
    if not (table := _table("configurations", "Best configurations", caption, rows, 2)):
        return None
    names = table.header[2:]

    def in_words(cells: list[Cell]) -> Cell:
        pairs = zip(names, (cell.text for cell in cells), strict=True)
        return Cell(", ".join(f"{name}\xa0=\xa0{value}" for name, value in pairs if value != NO_VALUE))

    listed = [[*row[:2], in_words(row[2:])] for row in table.rows]
    header = ["Dataset", "Model", "Configuration"]
    return replace(table, on_page=replace(table, header=header, rows=listed, n_label_columns=3))


def effort_table(results: Results) -> ReportTable | None:
    rows = []
    for model in results.models:
        settings = [setting for setting in results.settings if setting.entry.model == model]
        trials = [trial for setting in settings for trial in setting.trials.values()]
        states = Counter(trial.state for trial in trials)
        searching = sum(trial.seconds for trial in trials)
        finishing = sum(job.seconds for setting in settings for job in setting.jobs) - searching
        counts = {state.capitalize(): states[state] for state in ("complete", "pruned", "failed")}
        minutes = {"Search, min": round(searching / 60, 1), "Final runs, min": round(finishing / 60, 1)}
        rows += [{"Model": title(model)} | counts | minutes | {"Cut short": states["cut short"]}] if settings else []
    return _table("effort", "Trials and compute", "Minutes are summed over the slots that ran side by side.", rows)


def failure_table(results: Results) -> ReportTable | None:
    counts = Counter((s.name, job.error) for s in results.settings for job in s.jobs if job.error)
    rows = [{"Setting": name, "Cause": cause, "Jobs": count} for (name, cause), count in counts.items()]
    return _table("failures", "Failures", "`search --retry-failed` runs them again.", rows, 2)


def edge_table(results: Results) -> ReportTable | None:
    found: dict[tuple[str, str, str], list[str]] = {}
    for setting in results.settings:
        for name, edge in edges(setting).items():
            found.setdefault((title(setting.entry.model), name, edge), []).append(setting.entry.dataset)
    rows = [
        dict(zip(("Model", "Parameter", "Edge"), key, strict=True)) | {"Datasets": ", ".join(datasets)}
        for key, datasets in found.items()
    ]
    caption = (
        "A wider range may do better. An edge is a range's outer 5%, or the first or last of three or more numbers. "
        "One that is a limit of the hyperparameter itself is not listed."
    )
    return _table("edges", "Winners on the edge of their range", caption, rows, 4)


def importance_table(importances: dict[SettingRecord, dict[str, float]]) -> ReportTable | None:
    rows = [{"model": s.entry.model} | shares for s, shares in importances.items() if shares]
    if not rows:
        return None
    means = (100 * pd.DataFrame(rows).groupby("model", sort=False).mean()).round(1)
    frame = means.T.rename(columns=title).rename_axis(index="Parameter", columns=None).reset_index()
    caption = (
        "Optuna's PED-ANOVA on the validation score, in percent, averaged over the datasets with at least "
        f"{MIN_TRIALS} scored trials. A pruned trial counts with its best score. It is only a hint, and from fewer "
        f"than {ENOUGH_TRIALS} trials a weak one."
    )
    return ReportTable.of_frame("importance", "Parameter importance", caption, frame)
