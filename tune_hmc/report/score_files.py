"""Anyone's results as a table: `dataset`, `model`, an optional `seed`, and a column per metric."""

from pathlib import Path

import pandas as pd

from tune_hmc.readers.formats import read_table
from tune_hmc.report.glossary import ABOUT
from tune_hmc.runs.columns import METRICS
from tune_hmc.support.errors import InputError
from tune_hmc.tables.numbers import read_numbers
from tune_hmc.tables.table import column_key, is_unnamed

_METRIC_KEYS = {column_key(metric.title): key for key, metric in METRICS.items()}
_MODEL_KEYS = {spelling.lower(): key for key, about in ABOUT.items() for spelling in (key, about.title)}


def read_scores(path: Path) -> pd.DataFrame:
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
    for name in table.cells:
        is_remark = not table.texts(name).str.match(r"\W*\d").any()
        if column_key(name) not in ("dataset", "model", "seed") and not is_unnamed(name) and not is_remark:
            scores[_METRIC_KEYS.get(column_key(name), column_key(name))] = read_numbers(table, name)
    if scores.iloc[:, 3:].isna().all(axis=None):
        raise InputError(f"{path}: no scores; add a row per result, and a column per metric such as `map`")
    return scores
