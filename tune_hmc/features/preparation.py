"""How all the columns of a dataset become features: a transform for each, fitted on training rows."""

from functools import cached_property
from itertools import groupby

import numpy as np
import pandas as pd
from pydantic import BaseModel
from scipy import sparse

from tune_hmc.data.dataset import Dataset, Schema, Size
from tune_hmc.features.blocks import Features
from tune_hmc.features.text import Text
from tune_hmc.features.transforms import Category, Number, Numbers, Sparse
from tune_hmc.spaces.hyperparameters import PLAIN, Recipe

MEASURED_ROWS = 200

Step = Number | Category | Text | Sparse


class Preparation(BaseModel):
    steps: dict[str, Step]

    @classmethod
    def fit(cls, features: pd.DataFrame, schema: Schema, recipe: Recipe = PLAIN) -> "Preparation":
        declared = {column.name: column for column in schema.columns}
        steps: dict[str, Step] = {}
        for name, values in features.items():
            if name not in declared and declared[name.rpartition("[")[0]].kind == "text and sentence":
                steps[name] = Number(mean=0)  # so that the vector keeps its unit length, like the words beside it
            elif values.dtype in (np.float32, np.float64):
                steps[name] = Number.fit(values, recipe.scaling)
            elif declared[name].kind == "sentence":
                continue  # its embedding stands for it
            elif declared[name].kind in ("text", "text and sentence"):
                steps[name] = Text.fit(values, recipe)
            elif declared[name].kind == "sparse":
                steps[name] = Sparse.fit(values)
            elif (categories := declared[name].categories) is not None:
                steps[name] = Category(categories=list(categories))
            else:
                steps[name] = Category.fit(values)
        return cls(steps=steps)

    @property
    def width(self) -> int:
        return sum(step.width for step in self.steps.values())

    def __call__(self, features: pd.DataFrame) -> Features:
        return Features.of(step(features[names]) for names, step in self._runs)

    @cached_property
    def _runs(self) -> list[tuple[str | pd.Index, Numbers | Category | Text | Sparse]]:
        """Neighbouring numbers are encoded at once."""
        runs: list[tuple[str | pd.Index, Numbers | Category | Text | Sparse]] = []
        for _, run in groupby(self.steps.items(), lambda item: isinstance(item[1], Number)):
            steps = dict(run)
            numbers = [step for step in steps.values() if isinstance(step, Number)]
            runs += [(pd.Index(list(steps)), Numbers(numbers))] if numbers else []
            runs += ((name, step) for name, step in steps.items() if not isinstance(step, Number))
        return runs


def measure(dataset: Dataset) -> Size:
    """The dataset's size once its columns are features, by the plain recipe."""
    rows, taxonomy = dataset.train.features, dataset.taxonomy
    sample = Preparation.fit(rows, dataset.schema)(rows.iloc[:: max(1, len(rows) // MEASURED_ROWS)])
    is_sparse = any(map(sparse.issparse, sample.blocks))
    stored_values = sum(block.size for block in sample.blocks) / len(sample) if is_sparse else None
    n_levels = int(taxonomy.levels.max()) + 1
    return Size(len(dataset.train), len(dataset.valid), sample.width, len(taxonomy), n_levels, stored_values)
