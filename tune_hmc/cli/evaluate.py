"""The command that scores a saved model on labelled rows."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tune_hmc.api import functions
from tune_hmc.cli.options import AsJson, DatasetName, Encoding, ModelName, OwnCode, Source, option
from tune_hmc.cli.output import print_frame, print_table, tell
from tune_hmc.support.files import reading
from tune_hmc.support.formatting import counted

if TYPE_CHECKING:
    import pandas as pd

    from tune_hmc.prediction.comparison import Comparison
    from tune_hmc.prediction.evaluation import Evaluation

N_SHOWN = 10


def evaluate(
    source: Source,
    rows: Annotated[Path, typer.Argument(metavar="LABELLED", help="A file like the training data's, or enron:test.")],
    dataset: DatasetName = None,
    model: ModelName = None,
    code: OwnCode = None,
    label_column: Annotated[
        str | None, option("The column that holds the labels. Default: as in the training data.")
    ] = None,
    encoding: Encoding = None,
    include_seen: Annotated[
        bool, typer.Option("--include-seen", help="Also score the rows that it was trained on.")
    ] = False,
    against: Annotated[Path | None, option("Another run or model to compare with.", metavar="OTHER")] = None,
    out: Annotated[Path | None, option("Write the errors by row, label and level into this folder.")] = None,
    as_json: AsJson = False,
) -> None:
    """Score a predictor on labelled rows, and show where it goes wrong."""
    predictor = functions.load_predictor(source, dataset=dataset, model=model, code=code or ())
    other = functions.load_predictor(against, dataset=dataset, code=code or ()) if against else None
    options: dict[str, Any] = {"label_column": label_column, "encoding": encoding, "include_seen": include_seen}
    found = predictor.evaluate(rows, **options)
    comparison = predictor.compare(other, rows, **options) if other else None
    has_own_thresholds = predictor.manifest.decisions.label_thresholds or "threshold" not in found.metrics
    at = "each label's own threshold" if has_own_thresholds else f"a threshold of {found.metrics['threshold']:.3g}"
    tell(f"{counted(found.rows, 'row')}, with {predictor.manifest.name}.")
    if found.seen_rows:
        tell(f"Left out {counted(found.seen_rows, 'further row')} that it was trained on.")
    if predictor.manifest.decisions.ends_at_leaves:
        tell("Precision, recall and F1 are of each row's likeliest path.")
    elif "h_f1" in found.metrics:
        tell(f"Precision, recall and F1 are at {at}.")
    if unknown := found.unknown_labels:
        tell(f"Left out {counted(len(unknown), 'label')} that it does not know: {_listed(unknown)}")
    if out:
        _write(found, comparison, out, predictor.manifest.columns.label_separator)
    if as_json:
        print(json.dumps(_summary(found, comparison), indent=2))
    elif comparison:
        _print_comparison(comparison, against)
    else:
        _print_evaluation(found)


def _write(found: "Evaluation", comparison: "Comparison | None", out: Path, label_separator: str) -> None:
    from tune_hmc.prediction.writing import write_frames
    from tune_hmc.report.tables.table import write_csv

    frames = {"labels": found.labels, "levels": found.levels, "acceptance": found.acceptance}
    if comparison:
        frames |= {"differences": comparison.metrics, "label_differences": comparison.labels}
    with reading(out):
        out.mkdir(parents=True, exist_ok=True)
        for name, frame in frames.items():
            write_csv(frame, out / f"{name}.csv")
    write_frames(iter([found.answers]), out / "rows.csv", label_separator)


def _summary(found: "Evaluation", comparison: "Comparison | None") -> dict[str, Any]:
    def records(frame: "pd.DataFrame") -> Any:
        return json.loads(frame.to_json(orient="records"))

    summary: dict[str, Any] = found.metrics | {"rows": found.rows, "seen_rows": found.seen_rows}
    summary |= {"unknown_labels": found.unknown_labels, "acceptance": records(found.acceptance)}
    if comparison:
        summary["against"] = {"metrics": records(comparison.metrics), "labels": records(comparison.labels)}
        summary["against"] |= {"only_this": comparison.only_this, "only_other": comparison.only_other}
    return summary


def _print_evaluation(found: "Evaluation") -> None:
    print_table([(name, f"{value:.2f}") for name, value in found.metrics.items()])
    worst = found.labels[found.labels["support"] > 0].sort_values(["f1", "support"], ascending=[True, False])
    print_frame("By level:", found.levels.round(1))
    print_frame("The worst labels:", worst.iloc[:N_SHOWN, :8].round(1))
    print_frame(
        "If only the rows from some confidence on are accepted (in percent):",
        found.acceptance.round({"promised": 0, "accepted": 1, "accuracy": 1, "min_confidence": 4}),
    )


def _print_comparison(comparison: "Comparison", other: Path | None) -> None:
    metrics = comparison.metrics
    labels = comparison.labels
    verdicts = {"better": metrics["low"] > 0, "worse": metrics["high"] < 0}
    for verdict, holds in verdicts.items():
        if holds.any():
            print(f"It is {verdict} than {other} in {', '.join(metrics['metric'][holds])}.")
    if not any(holds.any() for holds in verdicts.values()):
        print(f"It is neither clearly better nor clearly worse than {other}: every interval includes 0.")
    print_frame("Over the labels that both know, with a 95% interval of each difference:", metrics.round(2))
    print_frame("The labels whose F1 gained most:", labels.query("difference > 0")[:N_SHOWN].round(1))
    print_frame("The labels whose F1 lost most:", labels.query("difference < 0")[::-1][:N_SHOWN].round(1))
    for whose, only in {"this predictor": comparison.only_this, "the other": comparison.only_other}.items():
        if only:
            print(f"\nOnly {whose} knows {counted(len(only), 'label')}: {_listed(only)}")


def _listed(n_rows: dict[str, int]) -> str:
    names = [f"{name!r} ({counted(count, 'row')})" for name, count in n_rows.items()]
    return ", ".join(names if len(names) <= N_SHOWN else [*names[:N_SHOWN], "..."])
