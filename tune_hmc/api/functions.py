"""The public functions. Each imports what it needs, so that reports load neither torch nor Ray."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError

from tune_hmc.support.errors import InputError, explain, needing_extra
from tune_hmc.support.formatting import split_names

if TYPE_CHECKING:
    import pandas as pd

    from tune_hmc.api.predicting import FilePredictor
    from tune_hmc.data.dataset import Dataset
    from tune_hmc.report.build import Report
    from tune_hmc.report.choosing import Names
    from tune_hmc.report.results import Results
    from tune_hmc.search.request import Request

PathLike = str | Path


def load_dataset(source: "PathLike | pd.DataFrame", *, data_dir: PathLike | None = None, **options: Any) -> "Dataset":
    """A benchmark or built-in dataset by name, a path, or a DataFrame. `options` are the keys of a dataset file."""
    from tune_hmc.features.datasets import load_with_features
    from tune_hmc.readers.spec import resolve

    if not isinstance(source, str | Path | dict):
        (spec,) = resolve([{"name": "data", "train": "data"}], **options)
        return load_with_features(spec.model_copy(update={"train": Path("the DataFrame")}), frame=source)
    specs = resolve([source], **options)
    if len(specs) > 1:
        raise InputError(f"{source} is a suite of {len(specs)} datasets; name one of them")
    return load_with_features(specs[0], Path(data_dir) if data_dir else None)


def run_search(*, quiet: bool = False, **options: Any) -> "Results":
    """Run or resume a search, and write its report. `options` are the flags of `search`, with underscores."""
    from tune_hmc.search.driver import search

    folder = search(search_request(options), quiet=quiet)
    return report_on([folder])[0]


def run_doctor(*, address: str | None = None, quiet: bool = False) -> dict[str, Any]:
    """Check this machine, or every node of a Ray cluster. It gives what `doctor --json` prints."""
    from tune_hmc.search.doctor import diagnose

    return diagnose(address, quiet=quiet)


def train_model(dataset: "PathLike | Dataset", model: str, **options: Any) -> dict[str, Any]:
    """What `train --json` prints. `options` are `preset`, `space`, `hyperparameters`, `seed` and `validate`."""
    from tune_hmc.api.single_run import train

    return train(load_dataset(dataset) if isinstance(dataset, str | Path) else dataset, model, **options)


def load_results(*runs: PathLike, models: "Names" = None, datasets: "Names" = None) -> "Results":
    """The DataFrames of one or more run folders or backups, finished or not."""
    from tune_hmc.report.choosing import chosen
    from tune_hmc.report.results import Results

    return chosen(Results.read(runs), models, datasets)


def build_report(
    *runs: PathLike,
    out: PathLike | None = None,
    scores: PathLike | Sequence[PathLike] = (),
    control: str | None = None,
    lower_is_better: Sequence[str] = (),
    models: "Names" = None,
    datasets: "Names" = None,
    metrics: "Names" = None,
) -> Path:
    """Write the report of run folders and score files, and give the path of its page."""
    files = [Path(file) for file in ([scores] if isinstance(scores, str | Path) else scores)]
    choice = {"models": models, "datasets": datasets, "metrics": metrics}
    return report_on(runs, Path(out) if out else None, files, control, lower_is_better, **choice)[1].page


def load_predictor(
    path: PathLike,
    *,
    dataset: str | None = None,
    model: str | None = None,
    code: Sequence[str] = (),
    seed: int | None = None,
) -> "FilePredictor":
    """From a saved model's folder, an export, or a run: the named model, or else the one that is best on validation.

    `code` names each `FILE.py:Class` of your own that is part of it. `seed` takes one final run of a run's model.
    """
    from tune_hmc.api.predicting import load

    return load(Path(path), dataset, model, code, seed)


def refit_predictor(
    run: PathLike, *, out: PathLike, data: Any = None, add: Any = (), **options: Any
) -> "FilePredictor":
    """Train a predictor on all its rows, or on those of `data`, and save it. `options` are `refit`'s flags.

    `data` and `add` take files or DataFrames. A DataFrame is kept in `out`, for the next refit.
    """
    from tune_hmc.api.retraining import refit

    refit(Path(run), Path(out), data, add if isinstance(add, list | tuple) else [add], options)
    return load_predictor(out, model=options.get("model"), code=options.get("code", ()))


def review_labels(run: PathLike, *, out: PathLike | None = None, **options: Any) -> "pd.DataFrame":
    """The training rows, with the likeliest mislabelled first. `options` are `review`'s flags."""
    from tune_hmc.api.predicting import files_behind
    from tune_hmc.api.retraining import retraining
    from tune_hmc.prediction.writing import check_target, write_frames

    if out:
        check_target(Path(out), files_behind(Path(run)))
    with retraining(Path(run), only_training_rows=True, **options) as work:
        rows = work.review()
    if out:
        write_frames(iter([rows]), Path(out), work.dataset.schema.label_separator)
    return rows


def export_predictor(path: PathLike, *, out: PathLike, **options: Any) -> float:
    """Write a predictor that needs no torch. Gives the largest difference that was found in its scores.

    `options` are those of `load_predictor`.
    """
    from tune_hmc.serving.exported import is_export
    from tune_hmc.serving.exporting import export

    if is_export(Path(path)):
        raise InputError(f"{path} is an export already")
    return export(load_predictor(path, **options), Path(out))


def serve_predictor(
    path: PathLike, *, host: str = "127.0.0.1", port: int = 8000, min_confidence: float | None = None, **options: Any
) -> None:
    """Answer over HTTP until the process is stopped. `options` are those of `load_predictor`."""
    with needing_extra("serve", "serving"):
        from tune_hmc.serving.server import serve
    serve(load_predictor(path, **options), host, port, min_confidence)


def search_request(options: dict[str, Any]) -> "Request":
    from tune_hmc.search.request import Request

    try:
        return Request.model_validate(options)
    except ValidationError as error:
        raise explain(error, "search") from error


def report_on(
    runs: Sequence[PathLike],
    out: Path | None = None,
    scores: Sequence[Path] = (),
    control: str | None = None,
    lower_is_better: Sequence[str] = (),
    **choice: "Names",
) -> "tuple[Results, Report]":
    from tune_hmc.report.build import write_report
    from tune_hmc.report.choosing import chosen
    from tune_hmc.report.results import Results
    from tune_hmc.runs.backup.store import is_uri

    if not runs and not scores:
        raise InputError("name a run folder, or a file of scores with --scores")
    metrics = choice.get("metrics") or ()
    results = Results.read(runs, scores, lower_is_better, split_names(metrics) if isinstance(metrics, str) else metrics)
    results = chosen(results, **choice)
    if out is None and (len(runs) != 1 or scores):
        raise InputError("say with --out where a report of several sources or of a score file should go")
    return results, write_report(results, out or Path("." if is_uri(runs[0]) else runs[0], "report"), control)
