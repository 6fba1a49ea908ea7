"""The public functions. Each imports what it needs, so that reports load neither torch nor Ray."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError

from tune_hmc.errors import InputError, explain

if TYPE_CHECKING:
    from tune_hmc.api.predicting import FilePredictor
    from tune_hmc.data.dataset import Dataset
    from tune_hmc.report.build import Report
    from tune_hmc.report.results import Results
    from tune_hmc.search.request import Request

PathLike = str | Path


def load_dataset(source: PathLike, *, data_dir: PathLike | None = None, **options: Any) -> "Dataset":
    """A benchmark or built-in dataset by name, or a path. `options` are the keys of a dataset file."""
    from tune_hmc.features.datasets import load_with_features
    from tune_hmc.readers.spec import resolve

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


def load_results(*runs: PathLike) -> "Results":
    """The DataFrames of one or more run folders or backups, finished or not."""
    from tune_hmc.report.results import Results

    return Results.read(runs)


def build_report(
    *runs: PathLike,
    out: PathLike | None = None,
    scores: PathLike | Sequence[PathLike] = (),
    control: str | None = None,
    lower_is_better: Sequence[str] = (),
) -> Path:
    """Write the report of run folders and score files, and give the path of its page."""
    files = [Path(file) for file in ([scores] if isinstance(scores, str | Path) else scores)]
    return report_on(runs, Path(out) if out else None, files, control, lower_is_better)[1].page


def load_predictor(path: PathLike, *, dataset: str | None = None, model: str | None = None) -> "FilePredictor":
    """From a saved model's folder, or from a run: the named model, or else the one that is best on validation."""
    from tune_hmc.api.predicting import FilePredictor
    from tune_hmc.learners.registry import resolve_models
    from tune_hmc.prediction.manifest import MANIFEST
    from tune_hmc.runs.record_file import read_record
    from tune_hmc.runs.shipping import find_predictor

    folder, spec = Path(path), resolve_models([model])[0] if model and ".py:" in model else None
    if not (folder / MANIFEST).is_file():
        folder = find_predictor(folder, read_record(folder), dataset, spec.name if spec else model)
    return FilePredictor.load(folder, spec)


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
) -> "tuple[Results, Report]":
    from tune_hmc.report.build import write_report
    from tune_hmc.report.results import Results
    from tune_hmc.runs.backup.store import is_uri

    if not runs and not scores:
        raise InputError("name a run folder, or a file of scores with --scores")
    results = Results.read(runs, scores, lower_is_better)
    if out is None and (len(runs) != 1 or scores):
        raise InputError("say with --out where a report of several sources or of a score file should go")
    return results, write_report(results, out or Path("." if is_uri(runs[0]) else runs[0], "report"), control)
