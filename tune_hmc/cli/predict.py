"""The commands that use a saved model."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from tune_hmc.api import functions
from tune_hmc.cli.options import AsJson, option
from tune_hmc.cli.output import print_table, tell
from tune_hmc.errors import InputError
from tune_hmc.files import reading, spreadsheet_text
from tune_hmc.formatting import counted

Source = Annotated[Path, typer.Argument(metavar="RUN_OR_MODEL", help="A run folder, or a folder under its models/.")]
DatasetName = Annotated[str | None, option("Needed if the run has several.")]
ModelName = Annotated[str | None, option("A name, ensemble, or FILE.py:Class. Default: the best on validation.")]
N_SHOWN = 10


def predict(
    source: Source,
    rows: Annotated[Path, typer.Argument(metavar="INPUT", help="A table with the training data's columns.")],
    out: Annotated[Path, option("The file to write: .csv, .tsv, .jsonl or .parquet.")],
    dataset: DatasetName = None,
    model: ModelName = None,
    scores: Annotated[bool, typer.Option("--scores", help="Write a column per label instead of label sets.")] = False,
    threshold: Annotated[
        float | None, option("In the units of --scores. Default: the one chosen on validation.")
    ] = None,
    precision: Annotated[float | None, option("Take a threshold that reached this precision on validation.")] = None,
    top_k: Annotated[int | None, option("Each row's likeliest labels, best first.", min=1)] = None,
    leaves: Annotated[bool, typer.Option("--leaves", help="Only a row's deepest labels.")] = False,
    coherent: Annotated[bool, typer.Option("--coherent/--raw", help="Never put a label above its ancestors.")] = True,
) -> None:
    """Label new rows."""
    from tune_hmc.api.predicting import predict_file

    if scores and (precision or top_k or leaves):
        raise InputError("--scores writes every label; --precision, --top-k and --leaves are for label sets")
    predictor = functions.load_predictor(source, dataset=dataset, model=model)
    rules = {"threshold": threshold, "precision": precision, "top_k": top_k, "leaves": leaves}
    n_rows = predict_file(predictor, rows, out, scores=scores, coherent=coherent, **rules)
    tell(f"Wrote {counted(n_rows, 'row')} to {out}, with {predictor.manifest.name}.")
    if len(predictor.members) > 1 and not model and not (source / "predictor.json").exists():
        tell("It is the best on validation; --model takes a single model.")
    if scores and not predictor.gives_probabilities:
        tell("These scores only rank the labels; they are not probabilities.")


def evaluate(
    source: Source,
    rows: Annotated[Path, typer.Argument(metavar="LABELLED", help="A file like the training data's.")],
    dataset: DatasetName = None,
    model: ModelName = None,
    label_column: Annotated[str | None, option("Default: as in the training data.")] = None,
    out: Annotated[Path | None, option("Write labels.csv and levels.csv into this folder.")] = None,
    as_json: AsJson = False,
) -> None:
    """Score a predictor on labelled rows, over all and by label and level."""
    from tune_hmc.report.tables.table import write_csv

    predictor = functions.load_predictor(source, dataset=dataset, model=model)
    found = predictor.evaluate(rows, label_column=label_column)
    threshold = found.metrics.get("threshold")
    at = "each label's own threshold" if threshold is None else f"a threshold of {threshold:.3g}"
    tell(
        f"{counted(found.rows, 'row')}, with {predictor.manifest.name}."
        + f" Precision, recall and F1 are at {at}." * ("h_f1" in found.metrics)
    )
    if unknown := found.unknown_labels:
        named = ", ".join(f"{name!r} ({counted(n_rows, 'row')})" for name, n_rows in list(unknown.items())[:N_SHOWN])
        more = ", ..." * (len(unknown) > N_SHOWN)
        tell(f"Left out {counted(len(unknown), 'label')} that it does not know: {named}{more}")
    if out:
        with reading(out):
            out.mkdir(parents=True, exist_ok=True)
            write_csv(found.labels, out / "labels.csv")
            write_csv(found.levels, out / "levels.csv")
    if as_json:
        print(json.dumps(found.metrics | {"rows": found.rows, "unknown_labels": unknown}, indent=2))
        return
    print_table([(name, f"{value:.2f}") for name, value in found.metrics.items()])
    worst = found.labels[found.labels["support"] > 0].sort_values(["f1", "support"], ascending=[True, False])
    for frame in found.levels, worst.iloc[:N_SHOWN, :8]:
        print()
        print_table([list(frame), *frame.round(1).astype(object).fillna("–").to_numpy().tolist()])


def relations(
    source: Source,
    dataset: DatasetName = None,
    model: Annotated[str, option("mbm or mbm-t.")] = "mbm",
    min_probability: Annotated[float, option("Leave out weaker relations.", min=0, max=1)] = 0.01,
    per_label: Annotated[int, option("Parents per label, at most.", min=1)] = 5,
) -> None:
    """Print, as CSV, the P(parent | child) that a saved MBM has learnt, and whether the taxonomy has each."""
    from tune_hmc.prediction.relations import learnt_relations

    predictor = functions.load_predictor(source, dataset=dataset, model=model)
    found = learnt_relations(predictor, min_probability=min_probability, per_label=per_label)
    found.map(spreadsheet_text).to_csv(sys.stdout, index=False, float_format="%.4f", lineterminator="\n")
    tell(f"{counted(len(found), 'relation')}; the taxonomy lacks {len(found) - found['in_taxonomy'].sum()}.")
