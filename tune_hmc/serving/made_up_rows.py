"""Rows like a predictor's training rows, for checking an export. A saved predictor keeps none of the real ones."""

import string
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from tune_hmc.data.sparse_rows import MAX_WIDTH, as_column
from tune_hmc.features.preparation import Step
from tune_hmc.features.text import Text
from tune_hmc.features.transforms import Category, Number, Parts
from tune_hmc.prediction.manifest import Manifest

N_ROWS = 128
VALUES_PER_ROW = 12


def made_up_features(manifest: Manifest) -> pd.DataFrame:
    random = np.random.default_rng(0)
    columns = dict[str, Any]()
    for preparation in (member.preparation for member in manifest.members):
        for name in preparation.tokens.columns if preparation.tokens else ():
            columns.setdefault(name, _texts(list(string.ascii_lowercase), random))
        if pooled := preparation.pooled:
            columns |= {name: _values(pooled.text, random) for name in pooled.columns}
        columns |= {name: _values(step, random) for name, step in preparation.steps.items()}
    return pd.DataFrame(columns)


def _values(step: Step, random: np.random.Generator) -> Any:
    if isinstance(step, Number):
        if step.knots:
            return random.choice(step.knots[0], N_ROWS)
        return step.mean + step.scale * random.normal(size=N_ROWS)
    if isinstance(step, Category):
        return random.choice(np.array([*step.categories, ""], object), N_ROWS)
    if isinstance(step, Parts):
        return random.choice(np.array([*step.parts, ""], object), N_ROWS)
    if isinstance(step, Text):
        return _texts(["", *step.idf], random)
    places = random.integers(len(step.columns), size=N_ROWS * VALUES_PER_ROW)
    entries = np.take(step.scales, places), np.take(step.columns, places), np.arange(N_ROWS + 1) * VALUES_PER_ROW
    return as_column(sparse.csr_array(entries, shape=(N_ROWS, MAX_WIDTH)))


def _texts(words: list[str], random: np.random.Generator) -> list[str]:
    lengths = random.integers(1, VALUES_PER_ROW, N_ROWS)
    return [" ".join(words[number] for number in random.integers(len(words), size=length)) for length in lengths]
