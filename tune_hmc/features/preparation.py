"""How all the columns of a dataset become features: a transform for each, fitted on training rows."""

from collections.abc import Mapping
from functools import cached_property
from itertools import groupby

import numpy as np
import pandas as pd
from pydantic import BaseModel
from scipy import sparse

from tune_hmc.data.dataset import Dataset, Schema, Size
from tune_hmc.errors import InputError
from tune_hmc.features.blocks import Features
from tune_hmc.features.terms import Terms
from tune_hmc.features.text import Counted, Text
from tune_hmc.features.tokens import Tokens
from tune_hmc.features.transforms import Category, Number, Numbers, Sparse
from tune_hmc.spaces.hyperparameters import PLAIN, Recipe

MEASURED_ROWS, MEASURED_TEXTS = 200, 5000

Step = Number | Category | Text | Sparse


class Preparation(BaseModel):
    steps: dict[str, Step]
    tokens: Tokens | None = None
    """For a pretrained transformer. They come first, and their columns have no step."""

    @classmethod
    def fit(
        cls, features: pd.DataFrame, schema: Schema, recipe: Recipe = PLAIN, counted: Mapping[str, Counted] = {}
    ) -> "Preparation":
        """`counted` has these rows' terms, by column, where they have been counted before."""
        declared = {column.name: column for column in schema.columns}
        steps: dict[str, Step] = {}
        texts = [column.name for column in schema.columns if recipe.pretrained and column.kind.startswith("text")]
        if recipe.pretrained and not texts:
            raise InputError("`pretrained` needs a column of text, and the dataset has none")
        for name, values in features.drop(columns=texts).items():
            if name not in declared and declared[name.rpartition("[")[0]].kind == "text and sentence":
                steps[name] = Number(mean=0)  # so that the vector keeps its unit length, like the words beside it
            elif values.dtype in (np.float32, np.float64):
                steps[name] = Number.fit(values, recipe.scaling)
            elif declared[name].kind == "sentence":
                continue  # its embedding stands for it
            elif declared[name].kind in ("text", "text and sentence"):
                steps[name] = Text.fit(counted.get(name) or Counted(Terms(values)), recipe)
            elif declared[name].kind == "sparse":
                steps[name] = Sparse.fit(values)
            elif (categories := declared[name].categories) is not None:
                steps[name] = Category(categories=list(categories))
            else:
                steps[name] = Category.fit(values)
        return cls(steps=steps, tokens=Tokens.fit(texts, recipe) if texts else None)

    @property
    def width(self) -> int:
        return sum(step.width for step in (self.tokens, *self.steps.values()) if step)

    @property
    def columns(self) -> list[str]:
        return [*(self.tokens.columns if self.tokens else ()), *self.steps]

    def __call__(self, features: pd.DataFrame, counted: Mapping[str, Counted] = {}) -> Features:
        """`counted` must be of the terms that it was fitted with."""
        blocks = (
            step.select(counted[str(names)]) if isinstance(step, Text) and counted else step(features[names])
            for names, step in self._runs
        )
        return Features.of([self.tokens(features), *blocks] if self.tokens else blocks)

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
    texts = [column.name for column in dataset.schema.columns if column.kind.startswith("text")]
    # A part of the texts mostly has as many terms as the plain recipe keeps, and so tells its width.
    fitted_on = rows.iloc[:: max(1, len(rows) // MEASURED_TEXTS)] if texts else rows
    counted = {name: Counted(Terms(fitted_on[name])) for name in texts}
    preparation = Preparation.fit(rows, dataset.schema, counted=counted)
    if any(preparation.steps[name].width < PLAIN.max_terms for name in texts) and len(fitted_on) < len(rows):
        preparation = Preparation.fit(rows, dataset.schema)
    sample = preparation(rows.iloc[:: max(1, len(rows) // MEASURED_ROWS)])
    n_characters = sum(int(rows[name].str.len().sum()) for name in texts)
    is_sparse = any(map(sparse.issparse, sample.blocks))
    stored_values = sum(block.size for block in sample.blocks) / len(sample) if is_sparse else None
    n_levels = int(taxonomy.levels.max()) + 1
    return Size(
        len(dataset.train), len(dataset.valid), sample.width, len(taxonomy), n_levels, stored_values, n_characters
    )
