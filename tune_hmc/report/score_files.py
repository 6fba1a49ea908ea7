"""Anyone's results as a table: `dataset`, `model`, an optional `seed`, and a column per metric."""

import re
from collections.abc import Collection
from pathlib import Path

import pandas as pd

from tune_hmc.readers.formats import read_table
from tune_hmc.report.glossary import ABOUT
from tune_hmc.runs.columns import METRICS
from tune_hmc.support.errors import InputError
from tune_hmc.tables.numbers import read_numbers
from tune_hmc.tables.table import Table, column_key, is_unnamed, listed

_METRIC_KEYS = {column_key(metric.title): key for key, metric in METRICS.items()}
_OF_A_TRACKER = re.compile(r"^(_|param|config)|time|duration|created|step|(?<![a-z])lr\b|learning.rate|decay|dropout")
_MODEL_KEYS = {spelling.lower(): key for key, about in ABOUT.items() for spelling in (key, about.title)}


def read_scores(path: Path, metrics: Collection[str] = ()) -> pd.DataFrame:
    """Given `metrics`, other columns are ignored."""
    table = read_table(path, ["dataset", "model"])
    scores = pd.DataFrame({key: table.texts(key) for key in ("dataset", "model")})
    scores["model"] = [_MODEL_KEYS.get(model.lower(), model) for model in scores["model"]]
    scores["seed"] = table.texts("seed") if table.find("seed") else ""
    if (is_nameless := (scores[["dataset", "model"]] == "").any(axis=1)).any():
        raise table.error(int(is_nameless.argmax()), "the dataset or the model is empty")
    if (is_repeated := scores.duplicated()).any():
        position = int(is_repeated.argmax())
        setting = " / ".join(scores.iloc[position, :2])
        raise table.error(position, f"{setting} is here twice; tell repeated runs apart in a `seed` column")
    numeric = (name for name in table.cells if table.texts(name).str.match(r"\W*\d").any() and not is_unnamed(name))
    names = {_key(name): name for name in numeric if column_key(name) not in scores}
    if wanted := set(map(_key, metrics)):
        if not (names := {key: name for key, name in names.items() if key in wanted}):
            raise InputError(f"{path}: it has no column for any of --metrics")
    elif doubtful := [
        key for key, name in names.items() if key not in METRICS and _may_be_no_score(table, name, scores)
    ]:
        if names.keys().isdisjoint(METRICS):
            raise InputError(f"{path}: {listed(doubtful)} may be no scores; name the metrics with --metrics")
        names = {key: name for key, name in names.items() if key not in doubtful}
    for key, name in names.items():
        scores[key] = read_numbers(table, name)
    if scores.iloc[:, 3:].isna().all(axis=None):
        raise InputError(f"{path}: no scores; add a row per result, and a column per metric such as `map`")
    return scores


def _key(name: str) -> str:
    return _METRIC_KEYS.get(column_key(name), column_key(name))


def _may_be_no_score(table: Table, name: str, scores: pd.DataFrame) -> bool:
    """As a hyperparameter or a time is: by its name, by having no fractions, or by being the same on every dataset."""
    cells = table.texts(name)
    has_fractions = cells.str.fullmatch(r"[^\d:/]*\d*[.,]\d+[^:/-]*(e-\d+)?").any()
    is_constant = scores["dataset"].nunique() > 1 and cells.groupby(scores["model"]).nunique().max() == 1
    return bool(_OF_A_TRACKER.search(column_key(name)) or is_constant or not has_fractions)
