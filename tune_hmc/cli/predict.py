"""The commands that use a saved model."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from tune_hmc.api import functions
from tune_hmc.cli.options import option
from tune_hmc.cli.output import tell
from tune_hmc.files import spreadsheet_text
from tune_hmc.wording import counted

Source = Annotated[Path, typer.Argument(metavar="RUN_OR_MODEL", help="A run folder, or a folder under its models/.")]
DatasetName = Annotated[str | None, option("Needed if the run has several.")]


def predict(
    source: Source,
    rows: Annotated[Path, typer.Argument(metavar="INPUT", help="A table with the training data's columns.")],
    out: Annotated[Path, option("The CSV file to write.")],
    dataset: DatasetName = None,
    model: Annotated[
        str | None, option("A name, or FILE.py:Class for your own. Default: the best on validation.")
    ] = None,
    scores: Annotated[bool, typer.Option("--scores", help="Write a column per label instead of label sets.")] = False,
    threshold: Annotated[
        float | None, option("In the units of --scores. Default: the one chosen on validation.")
    ] = None,
    coherent: Annotated[bool, typer.Option("--coherent/--raw", help="Never put a label above its ancestors.")] = True,
) -> None:
    """Label new rows."""
    from tune_hmc.prediction.files import predict_file

    predictor = functions.load_predictor(source, dataset=dataset, model=model)
    n_rows = predict_file(predictor, rows, out, scores=scores, coherent=coherent, threshold=threshold)
    tell(f"Wrote {counted(n_rows, 'row')} to {out}, with {predictor.manifest.name}.")
    if scores and not predictor.gives_probabilities:
        tell("These scores only rank the labels; they are not probabilities.")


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
