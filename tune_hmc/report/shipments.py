"""For each dataset, the predictor that `predict` takes, and where it errs."""

import shlex
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from tune_hmc.report.glossary import title, titles
from tune_hmc.report.results import Results
from tune_hmc.report.tables.table import Column, ReportTable, with_digits
from tune_hmc.runs import served
from tune_hmc.runs.backup.store import is_uri
from tune_hmc.runs.entries import ENSEMBLE, EnsembleEntry, Usage
from tune_hmc.runs.record import Record
from tune_hmc.runs.served import Shippable
from tune_hmc.support.formatting import counted

_HEADINGS = {"f1": "F1", "average_precision": "AP", "support": "Rows", "confusion": "Commonest confusion"}


@dataclass(frozen=True)
class Shipment:
    dataset: str
    model: str
    facts: dict[str, str]
    remark: str
    commands: list[str]
    tables: list[ReportTable]
    why_no_ensemble: str | None

    @property
    def summary(self) -> str:
        reason = f" There is no ensemble, because {self.why_no_ensemble}." if self.why_no_ensemble else ""
        return f"{self.dataset}: `predict` uses {self.model}.{reason}"


def shipments(results: Results) -> list[Shipment]:
    found = (_shipment(results, dataset, number) for number, dataset in enumerate(results.datasets, start=1))
    return list(filter(None, found))


def _shipment(results: Results, dataset: str, number: int) -> Shipment | None:
    record = results.record
    if not (shipped := served.shipped(record, dataset)):
        return None
    job = shipped.job
    score = shipped.score
    metrics = shipped.job.metrics
    usage = shipped.job.usage
    members = (
        [(part.model, part.seed) for part in job.members] if isinstance(job, EnsembleEntry) else [(job.model, job.seed)]
    )
    models, seeds = (list(dict.fromkeys(column)) for column in zip(*members, strict=True))
    name = f"the mean of {len(members)} runs of {title(models[0])}" if shipped.is_ensemble else title(job.model)
    name = f"the ensemble of {titles(models)}" if len(models) > 1 else name
    run = results.folders[dataset, models[0]]
    facts = {f"Validation {record.objective}": f"{score:.2f}"} if score else {}
    shown = (
        results.metrics[key] for key in dict.fromkeys([results.objective.key, "exact_match", "h_f1"]) if key in metrics
    )
    facts |= {f"Test {metric.title}": f"{metrics[metric.key]:.2f}" for metric in shown}
    facts["Seeds" if len(seeds) > 1 else "Seed"] = ", ".join(map(str, seeds))
    if "threshold" in metrics or "macro_f1" in metrics:
        facts["Threshold"] = f"{metrics['threshold']:.3g}" if "threshold" in metrics else "one per label"
    facts |= {"Size": f"{usage.n_bytes / 1e6:.2f} MB"} if usage.n_bytes else {}
    facts |= {"Speed": f"{float(f'{rate:.2g}'):,.0f} rows/s"} if (rate := usage.rows_per_second) else {}
    remark, commands = _commands(record, shipped, run, models)
    lacks_ensemble = len(record.settings_of(dataset)) > 1 and not served.predictor_of(record, dataset, ENSEMBLE)
    reason = served.why_no_ensemble(record, dataset) if lacks_ensemble else None
    return Shipment(dataset, name, facts, remark, commands, _error_tables(usage, dataset, number), reason)


def _commands(record: Record, shipped: Shippable, place: str, models: list[str]) -> tuple[str, list[str]]:
    """What must be done first, if anything, and all the commands up to a prediction."""
    dataset = shipped.key.dataset
    model = shipped.key.model
    run = "runs/restored" if is_uri(place) else place
    entries = [record.settings[dataset, name].entry for name in models]
    own_code = [entry.base or entry.model_source for entry in entries if entry.model_code]
    if own_code and not (shipped.is_ensemble or entries[0].base):
        model = own_code[0]
        own_code = []
    code = [argument for source in own_code for argument in ("--code", source)]
    commands = [["predict", run, "new.csv", "--dataset", dataset, "--model", model, *code, "--out", "predictions.csv"]]
    remark = ""
    has_files = shipped.is_saved and (is_uri(place) or Path(run, record.artefacts[shipped.key]).is_dir())
    if not has_files:
        remark = "It is not saved. The first command trains it again, and any others that the run lacks."
        commands.insert(0, ["search", "--out", run, "--save-models"])
    if is_uri(place):
        remark = "It is in a backup. The first command restores the run."
        commands = [["search", "--out", run, "--backup", place, "--save-models"], commands[-1]]
    return remark, [f"tune-hmc {shlex.join(arguments)}" for arguments in commands]


def _error_tables(usage: Usage, dataset: str, number: int) -> list[ReportTable]:
    layouts = {
        "worst_labels": ("Worst labels", "By F1, of those with enough test rows to tell.", slice(7)),
        "levels": (
            "Errors by level",
            "Level 1 is the most general. AP is its labels' mean average precision.",
            slice(None),
        ),
    }
    layouts["acceptance"] = (
        "Rows that can be accepted",
        "From this confidence on, validation promised that accuracy. Accepted and accuracy are on the test split, in "
        "percent; a row is right if its whole label set is. A promise that clearly fails there is withdrawn.",
        slice(None),
    )
    tables = []
    for key, (heading, caption, columns) in layouts.items():
        if rows := [row for row in getattr(usage, key) if row.get("promised", 1)]:  # older ones also accept all
            frame = pd.DataFrame(rows).iloc[:, columns]
            if "fails" in frame:
                frame["promise"] = frame.pop("fails").map({True: "withdrawn", False: "stands"})
            frame = frame.round({name: 4 if name == "min_confidence" else 1 for name in frame})
            frame.columns = [_HEADINGS.get(name, name.replace("_", " ").capitalize()) for name in frame]
            digits = {name: 4 if name == "Min confidence" else 1 for name in frame.select_dtypes(float)}
            shown = {name: Column(name, with_digits(count)) for name, count in digits.items()}
            tables.append(ReportTable.of_frame(f"{key}_{number}", f"{heading} of {dataset}", caption, frame, 1, shown))
    return tables


def member_table(results: Results) -> ReportTable | None:
    rows = [
        (dataset, part.model, part.trial, part.seed, part.weight)
        for dataset, ensemble in results.record.ensembles.items()
        for part in sorted(ensemble.members, key=lambda part: -part.weight)
    ]
    columns = {"dataset": Column("Dataset"), "model": Column("Model", title), "trial": Column("Trial")}
    columns |= {"seed": Column("Seed"), "weight": Column("Weight", "{:.0%}".format)}
    caption = "Each member is a final run with the configuration of that trial."
    frame = pd.DataFrame(rows, columns=list(columns))
    return ReportTable.of_frame("members", "Members of the ensembles", caption, frame, 2, columns) if rows else None


def ensemble_table(results: Results) -> ReportTable | None:
    rows = []
    objective = results.objective
    validation = results.grid("score", frame=results.validation)
    test = results.grid(objective.key)
    for dataset, ensemble in results.record.ensembles.items():
        if ensemble.members and ensemble.score and (best := served.best_single(results.record, dataset)):
            single = best.entry.model
            rows.append(
                {"Dataset": dataset, "Models": titles(ensemble.weights), "Members": len(ensemble.members)}
                | {
                    "Validation": ensemble.score,
                    "Test": ensemble.metrics.get(objective.key),
                    "Best single": title(single),
                }
                | {"Its validation": validation.loc[dataset, single], "Its test": test.loc[dataset, single]}
            )
    caption = (
        f"{objective.title} of the weighted mean that was selected on validation, beside that of the "
        f"best model alone, on {counted(len(rows), 'dataset')}. It is no single model, and enters no rank or test."
    )
    return (
        ReportTable.of_frame("blends", "Ensembles of several models", caption, pd.DataFrame(rows), 2) if rows else None
    )
