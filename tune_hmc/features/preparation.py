"""How all the columns of a dataset become features: a transform for each, fitted on training rows."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from itertools import groupby

import numpy as np
import pandas as pd
from pydantic import BaseModel
from scipy import sparse

from tune_hmc.data.dataset import Dataset, Schema, Size
from tune_hmc.features.blocks import Block, Features
from tune_hmc.features.terms import Terms
from tune_hmc.features.text import Counted, Pooled, Text, joined
from tune_hmc.features.tokens import Tokens
from tune_hmc.features.transforms import Category, Number, Numbers, Parts, Sparse
from tune_hmc.spaces.hyperparameters import MUCH_TEXT, PLAIN, Recipe
from tune_hmc.support.errors import InputError

MEASURED_ROWS = 200
MEASURED_TEXTS = 5000
LENGTH_BESIDE_POOLED = 0.5

Step = Number | Category | Text | Sparse | Parts
Columns = tuple[str, ...]
"""Those whose texts are counted as one."""


def texts_to_count(features: pd.DataFrame, schema: Schema, recipe: Recipe) -> list[Columns]:
    """Each column of text by itself. Where they are pooled, one with much text is counted only among all of them."""
    names = () if recipe.pretrained else schema.text_columns
    if not (names and recipe.pool_texts):
        return [(name,) for name in names]
    return [*((name,) for name in names if len(names) > 1 and features[name].str.len().sum() <= MUCH_TEXT), names]


def count(features: pd.DataFrame, texts: Iterable[Columns]) -> dict[Columns, Terms]:
    return {columns: Terms(joined(features, columns)) for columns in texts}


class Preparation(BaseModel):
    steps: dict[str, Step]
    tokens: Tokens | None = None
    """For a pretrained transformer. They come first, and their columns have no step."""
    pooled: Pooled | None = None
    """It comes last. A column that has no step is read here alone."""

    @classmethod
    def fit(
        cls, features: pd.DataFrame, schema: Schema, recipe: Recipe = PLAIN, counted: Mapping[Columns, Counted] = {}
    ) -> "Preparation":
        """`counted` has these rows' terms, for the `texts_to_count`, if they have been counted before."""
        texts = schema.text_columns
        if recipe.pretrained and not texts:
            raise InputError("`pretrained` needs a column of text, and the dataset has none")
        if not counted:
            by_columns = count(features, texts_to_count(features, schema, recipe))
            counted = {columns: Counted(terms) for columns, terms in by_columns.items()}
        pooled = None
        if recipe.pool_texts and texts in counted:
            counted = dict(counted)
            pooled = Pooled(columns=list(texts), text=Text.fit(counted.pop(texts), recipe._replace(char_ngrams=0)))

        declared = schema.columns_of(features.columns)
        steps: dict[str, Step] = {}
        for name, values in features.items():
            if declared[name].name != name and declared[name].kind == "text and sentence":
                steps[name] = Number(mean=0)  # so that the vector keeps its unit length, like the words beside it
            elif (name,) in counted:
                steps[name] = Text.fit(counted[name,], recipe, LENGTH_BESIDE_POOLED if pooled else 1)
            elif declared[name].kind == "date":
                steps[name] = Number.of_date(values, features[f"{declared[name].name}[days]"])
            elif values.dtype in (np.float32, np.float64):
                steps[name] = Number.fit(values, recipe.scaling)
            elif name in texts or declared[name].kind == "sentence":
                continue  # its tokens, the pooled words or its embedding stand for it
            elif declared[name].kind == "sparse":
                steps[name] = Sparse.fit(values)
            elif declared[name].kind in ("list", "code", "sequence"):
                steps[name] = Parts.fit(values, declared[name].kind)
            elif (categories := declared[name].categories) is not None:
                steps[name] = Category(categories=list(categories))
            else:
                steps[name] = Category.fit(values)
        return cls(steps=steps, tokens=Tokens.fit(list(texts), recipe) if recipe.pretrained else None, pooled=pooled)

    @property
    def width(self) -> int:
        return sum(step.width for step in (self.tokens, *self.steps.values(), self.pooled) if step)

    @property
    def columns(self) -> set[str]:
        return {*self.steps, *(name for step in (self.tokens, self.pooled) if step for name in step.columns)}

    @property
    def texts(self) -> list[tuple[Columns, Text]]:
        own = [((name,), step) for name, step in self.steps.items() if isinstance(step, Text)]
        return [*own, (tuple(self.pooled.columns), self.pooled.text)] if self.pooled else [*own]

    def __call__(self, features: pd.DataFrame, counted: Mapping[Columns, Counted] = {}) -> Features:
        """`counted` must be of the terms that it was fitted with, or come from `count_for`."""
        counted = counted or count_for([self], features)
        blocks: list[Block] = [self.tokens(features)] if self.tokens else []
        blocks += (
            step.select(counted[str(names),]) if isinstance(step, Text) else step(features[names])
            for names, step in self._runs
        )
        if pooled := self.pooled:
            blocks.append(pooled.text.select(counted[tuple(pooled.columns)]))
        return Features.of(blocks)

    @cached_property
    def _runs(self) -> list[tuple[str | pd.Index, Numbers | Category | Text | Sparse | Parts]]:
        """Neighbouring numbers are encoded at once."""
        runs: list[tuple[str | pd.Index, Numbers | Category | Text | Sparse | Parts]] = []
        for _, run in groupby(self.steps.items(), lambda item: isinstance(item[1], Number)):
            steps = dict(run)
            numbers = [step for step in steps.values() if isinstance(step, Number)]
            runs += [(pd.Index(list(steps)), Numbers(numbers))] if numbers else []
            runs += ((name, step) for name, step in steps.items() if not isinstance(step, Number))
        return runs


def count_for(preparations: Iterable[Preparation], features: pd.DataFrame) -> dict[Columns, Counted]:
    """The terms of new rows. Each kind is counted once, however many of an ensemble's members read it."""
    counted: dict[Columns, Counted] = {}
    for preparation in preparations:
        for columns, text in preparation.texts:
            if columns not in counted:
                counted[columns] = Counted(Terms(joined(features, columns), any_script=text.any_script))
            for counts in counted[columns].terms.of_kinds(text.word_ngrams, text.char_ngrams):
                if not counts.spelt:
                    counts.spell(np.arange(counts.matrix.shape[1]))
    return counted


def measure(dataset: Dataset) -> Size:
    """The dataset's size once its columns are features, by the plain recipe."""
    rows = dataset.train.features
    taxonomy = dataset.taxonomy
    texts = dataset.schema.text_columns
    # A part of the texts mostly has as many terms as the plain recipe keeps, and so tells its width.
    fitted_on = rows.iloc[:: max(1, len(rows) // MEASURED_TEXTS)] if texts else rows
    counted: dict[Columns, Counted] = {(name,): Counted(Terms(fitted_on[name])) for name in texts}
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
