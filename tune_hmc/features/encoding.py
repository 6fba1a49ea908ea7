"""An encoder for each column of a dataset."""

import numpy as np
import pandas as pd
from pydantic import BaseModel

from tune_hmc.data.dataset import Dataset, Schema
from tune_hmc.features.blocks import Features
from tune_hmc.features.encoders import Category, Number, Text
from tune_hmc.spaces.hyperparameters import Scaling


class Encoding(BaseModel):
    steps: dict[str, Number | Category | Text]

    @classmethod
    def fit(cls, features: pd.DataFrame, schema: Schema, scaling: Scaling = "standard") -> "Encoding":
        declared = {column.name: column for column in schema.columns}
        steps: dict[str, Number | Category | Text] = {}
        for name, values in features.items():
            if values.dtype == np.float32:  # number columns, and the coordinates of embedded sentences
                steps[name] = Number.fit(values, scaling)
            elif declared[name].kind == "text":
                steps[name] = Text.fit(values)
            elif (categories := declared[name].categories) is not None:
                steps[name] = Category(categories=list(categories))
            else:
                steps[name] = Category.fit(values)
        return cls(steps=steps)

    @property
    def width(self) -> int:
        return sum(step.width for step in self.steps.values())

    def __call__(self, features: pd.DataFrame) -> Features:
        return Features.of(step(features[name]) for name, step in self.steps.items())


def n_features(dataset: Dataset) -> int:
    """After encoding."""
    return Encoding.fit(dataset.train.features, dataset.schema).width
