"""The commands that take a tuned predictor into production."""

from pathlib import Path
from typing import Annotated, Any

import typer

from tune_hmc.api import functions
from tune_hmc.cli.options import (
    DataDir,
    DatasetName,
    MinConfidence,
    ModelName,
    OwnCode,
    Source,
    option,
    with_table_options,
)
from tune_hmc.cli.output import tell
from tune_hmc.support.formatting import counted

Run = Annotated[Path, typer.Argument(metavar="RUN", help="A run folder.")]
NewFolder = Annotated[Path, option("A new folder to write.")]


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
