"""The commands that use a tuned predictor, and take it into production."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from tune_hmc.api import functions
from tune_hmc.cli.options import (
    DataDir,
    DatasetName,
    Encoding,
    MinConfidence,
    ModelName,
    OwnCode,
    Source,
    option,
    with_table_options,
)
from tune_hmc.cli.output import tell
from tune_hmc.support.errors import InputError
from tune_hmc.support.files import encoded_as, write_rows
from tune_hmc.support.formatting import counted

Run = Annotated[Path, typer.Argument(metavar="RUN", help="A run folder.")]
NewFolder = Annotated[Path, option("A new folder to write.")]


def predict(
    source: Source,
    rows: Annotated[
        Path, typer.Argument(metavar="INPUT", help="A table with the training data's columns, or enron:test.")
    ],
    out: Annotated[Path, option("The file to write: .csv, .tsv, .jsonl or .parquet.")],
    dataset: DatasetName = None,
    model: ModelName = None,
    code: OwnCode = None,
    seed: Annotated[
        int | None, option("Take this seed of the model. One that was not kept is trained again.", min=0)
    ] = None,
    scores: Annotated[bool, typer.Option("--scores", help="Write a column per label instead of label sets.")] = False,
    threshold: Annotated[
        float | None, option("Give the labels whose score reaches this. Default: the one chosen on validation.")
    ] = None,
    precision: Annotated[float | None, option("Take a threshold that reached this precision on validation.")] = None,
    top_k: Annotated[
        int | None, option("Suggest this many labels for each row, with their probabilities.", min=1)
    ] = None,
    paths: Annotated[
        int | None, option("Suggest this many paths for each row, with their probabilities.", min=1)
    ] = None,
    confidence: Annotated[
        bool, typer.Option("--confidence", help="Add the chance that a row's labels are exactly right.")
    ] = False,
    min_confidence: MinConfidence = None,
    leaves: Annotated[bool, typer.Option("--leaves", help="Give only a row's deepest labels.")] = False,
    stop_at_parent: Annotated[
        bool, typer.Option("--stop-at-parent", help="End a row's path above a leaf that is too unsure.")
    ] = False,
    encoding: Encoding = None,
    coherent: Annotated[bool, typer.Option("--coherent/--raw", help="Never put a label above its ancestors.")] = True,
) -> None:
    """Label new rows."""
    from tune_hmc.api.predicting import files_behind, predict_file

    if scores and (precision or top_k or leaves or paths or confidence or min_confidence or stop_at_parent):
        raise InputError(
            "--scores writes every label; --precision, --top-k and --leaves are for label sets, as are --paths, "
            "--stop-at-parent and --confidence"
        )
    predictor = functions.load_predictor(source, dataset=dataset, model=model, code=code or (), seed=seed)
    rules: dict[str, Any] = {
        "threshold": threshold,
        "precision": precision,
        "top_k": top_k,
        "paths": paths,
        "leaves": leaves,
    }
    rules |= {"coherent": coherent, "stop_at_parent": stop_at_parent, "min_confidence": min_confidence}
    with encoded_as(encoding):
        n_rows = predict_file(
            predictor, rows, out, needed=files_behind(source), scores=scores, confidence=confidence, **rules
        )
    tell(f"Wrote {counted(n_rows, 'row')} to {out}, with {predictor.manifest.name}.")
    if len(predictor.members) > 1 and not model and not (source / "predictor.json").exists():
        tell("It is the best on validation; --model takes a single model.")
    if confidence and (top_k or (paths or 0) > 1) and not (threshold or precision):
        tell("Several suggestions have no one confidence. Each has its own, under `probabilities`.")
    if scores and not predictor.gives_probabilities:
        tell("These scores only rank the labels; they are not probabilities.")


def relations(
    source: Source,
    dataset: DatasetName = None,
    model: Annotated[str, option("Which box model to read: mbm or mbm-t.")] = "mbm",
    min_probability: Annotated[float, option("Leave out weaker relations.", min=0, max=1)] = 0.01,
    per_label: Annotated[int, option("The most parents to print for a label.", min=1)] = 5,
) -> None:
    """Print, as CSV, the P(parent | child) that a saved MBM has learnt, and whether the taxonomy has each."""
    from tune_hmc.prediction.relations import learnt_relations

    predictor = functions.load_predictor(source, dataset=dataset, model=model)
    found = learnt_relations(predictor, min_probability=min_probability, per_label=per_label)
    shown = found.map(lambda cell: f"{cell:.4f}" if isinstance(cell, float) else cell)
    write_rows(sys.stdout, [shown.columns, *shown.to_numpy(object)])
    tell(f"{counted(len(found), 'relation')}; the taxonomy lacks {len(found) - found['in_taxonomy'].sum()}.")


def review(
    run: Run,
    out: Annotated[Path, option("The file to write: .csv, .tsv, .jsonl or .parquet.")],
    dataset: DatasetName = None,
    model: ModelName = None,
    code: OwnCode = None,
    data_dir: DataDir = None,
) -> None:
    """List the training rows, with those that are probably mislabelled first."""
    rows = functions.review_labels(run, out=out, dataset=dataset, model=model, code=code or (), data_dir=data_dir)
    tell(f"Wrote {counted(len(rows), 'row')} to {out}. Each was scored by models that had not seen it.")


@with_table_options
def refit(
    source: Source,
    out: NewFolder,
    data: Annotated[Path | None, option("Newer rows to train on. Default: its own.", metavar="FILE")] = None,
    add: Annotated[list[Path] | None, option("Further rows to train on.", metavar="FILE")] = None,
    allow_lost_labels: Annotated[
        bool, typer.Option("--allow-lost-labels", help="Go on although the rows lack labels that it knows.")
    ] = False,
    dataset: DatasetName = None,
    model: ModelName = None,
    code: OwnCode = None,
    data_dir: DataDir = None,
    **table_options: Any,
) -> None:
    """Train a predictor again on all the rows, without a new search."""
    rows: dict[str, Any] = {
        "data": data,
        "add": add or (),
        "allow_lost_labels": allow_lost_labels,
        "data_dir": data_dir,
    }
    predictor = functions.refit_predictor(
        source, out=out, dataset=dataset, model=model, code=code or (), **rows | table_options
    )
    tell(f"Wrote {predictor.manifest.name} to {out}.")
    tell("It has seen every row, so it has no test score. `tune-hmc evaluate` gives it one on newer rows.")


def export(
    source: Source, out: NewFolder, dataset: DatasetName = None, model: ModelName = None, code: OwnCode = None
) -> None:
    """Write a predictor that runs without torch, Ray or Numba."""
    difference = functions.export_predictor(source, out=out, dataset=dataset, model=model, code=code or ())
    tell(f"Wrote {out}. On made-up rows, its scores differ from the original's by at most {difference:.1e}.")
    tell(f"To run it elsewhere, install {out / 'requirements.txt'}, and then tune_hmc with --no-deps.")


def serve(
    source: Source,
    host: Annotated[
        str, option("The address to listen on. With 0.0.0.0, anyone who reaches it may ask.")
    ] = "127.0.0.1",
    port: Annotated[int, option("The port to listen on. With 0, a free one is taken.", min=0, max=65535)] = 8000,
    min_confidence: MinConfidence = None,
    dataset: DatasetName = None,
    model: ModelName = None,
    code: OwnCode = None,
) -> None:
    """Answer requests for labels over HTTP."""
    functions.serve_predictor(
        source, host=host, port=port, min_confidence=min_confidence, dataset=dataset, model=model, code=code or ()
    )
