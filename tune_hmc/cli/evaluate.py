"""The command that scores a saved model on labelled rows."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tune_hmc.api import functions
from tune_hmc.cli.options import AsJson, DatasetName, Encoding, ModelName, OwnCode, Source, option
from tune_hmc.cli.output import print_frame, tell
from tune_hmc.support.formatting import counted, failed_promises, how_often_right, wrapped
from tune_hmc.support.outputs import output_folder

if TYPE_CHECKING:
    import pandas as pd

    from tune_hmc.prediction.evaluation import Comparison, Evaluation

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
    tell(wrapped(f"With {predictor.manifest.name}."))
    if found.seen_rows:
        tell(f"Left out {counted(found.seen_rows, 'row')} that it was trained on.")
    if unknown := found.unknown_labels:
        tell(wrapped(f"It does not know {counted(len(unknown), 'label')}, and so misses: {_listed(unknown)}"))
    if out:
        from tune_hmc.api.predicting import files_behind

        with output_folder(out, "evaluation", [rows, *files_behind(source), *files_behind(against or source)]) as draft:
            _write(found, comparison, draft, predictor.manifest.columns.label_separator)
    if as_json:
        print(json.dumps(_summary(found, comparison), indent=2))
        return
    if "exact_match" in found.metrics:
        lead = how_often_right(found.right.to_dict("records"), counted(found.rows, "row"))
        failures = failed_promises(found.acceptance.to_dict("records"), "Not kept on these rows")
        print(*map(wrapped, lead + failures), sep="\n")
    if comparison:
        _print_comparison(comparison, against)
    else:
        _print_evaluation(found, predictor.rules.gives_whole_paths)


def _write(found: "Evaluation", comparison: "Comparison | None", out: Path, label_separator: str) -> None:
    from tune_hmc.prediction.writing import write_frames
    from tune_hmc.report.tables.table import write_csv

    frames = {"labels": found.labels, "levels": found.levels, "acceptance": found.acceptance}
    if comparison:
        frames |= {"differences": comparison.metrics, "label_differences": comparison.labels}
    for name, frame in frames.items():
        write_csv(frame, out / f"{name}.csv")
    write_frames(iter([found.answers]), out / "rows.csv", label_separator)


def _summary(found: "Evaluation", comparison: "Comparison | None") -> dict[str, Any]:
    def records(frame: "pd.DataFrame") -> Any:
        return json.loads(frame.to_json(orient="records"))

    summary: dict[str, Any] = found.metrics | {"rows": found.rows, "seen_rows": found.seen_rows}
    summary |= {"unknown_labels": found.unknown_labels, "acceptance": records(found.acceptance)}
    summary["right"] = records(found.right)
    if comparison:
        summary["against"] = {"metrics": records(comparison.metrics), "labels": records(comparison.labels)}
        summary["against"] |= {"only_this": comparison.only_this, "only_other": comparison.only_other}
    return summary


def _print_evaluation(found: "Evaluation", gives_whole_paths: bool) -> None:
    promised = found.acceptance.drop(columns="fails").round({"accepted": 1, "accuracy": 1})
    print_frame("If only the rows from some confidence on are accepted (in percent):", promised)
    if promised.empty:
        print("It promises no accuracy: too few of its held-out rows were right to be sure.")
    at = "of each row's likeliest path" if gives_whole_paths else "at the thresholds that were chosen on validation"
    print(f"\nPrecision, recall and F1 are {at}.")
    figures = [f"{name:<18}{value:7.2f}" for name, value in found.metrics.items()]
    print(*("  ".join(figures[start : start + 3]) for start in range(0, len(figures), 3)), sep="\n")
    worst = found.labels[found.labels["support"] > 0].sort_values(["f1", "support"], ascending=[True, False])
    print_frame("By level:", found.levels.drop(columns="confusion").round(1))
    print_frame("The worst labels:", worst[["label", "support", "f1", "confused_with"]][:N_SHOWN].round(1))


def _print_comparison(comparison: "Comparison", other: Path | None) -> None:
    metrics = comparison.metrics
    labels = comparison.labels
    verdicts = {"better": metrics["low"] > 0, "worse": metrics["high"] < 0}
    for verdict, holds in verdicts.items():
        if holds.any():
            print(wrapped(f"It is {verdict} than {other} in {', '.join(metrics['metric'][holds])}."))
    if not any(holds.any() for holds in verdicts.values()):
        print(wrapped(f"It is neither clearly better nor clearly worse than {other}: every interval includes 0."))
    print_frame("Both, with a 95% interval of each difference:", metrics.round(2))
    print_frame("The labels whose F1 gained most:", labels.query("difference > 0")[:N_SHOWN].round(1))
    print_frame("The labels whose F1 lost most:", labels.query("difference < 0")[::-1][:N_SHOWN].round(1))
    for whose, only in {"this predictor": comparison.only_this, "the other": comparison.only_other}.items():
        if only:
            print("\n" + wrapped(f"Only {whose} knows {counted(len(only), 'label')}: {_listed(only)}"))


def _listed(n_rows: dict[str, int]) -> str:
    names = [f"{name!r} ({counted(count, 'row')})" for name, count in n_rows.items()]
    return ", ".join(names if len(names) <= N_SHOWN else [*names[:N_SHOWN], "..."])
