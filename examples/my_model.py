"""A model of one's own: `tune-hmc search --models mbm,examples/my_model.py:Prototypes`."""

import torch
from pydantic import Field
from torch import nn

from tune_hmc import Hyperparameters, Model


class Prototypes(Model):
    """A label's logit is the scaled cosine between its prototype and the input's encoding."""

    class Hyper(Hyperparameters):
        sharpness: float = Field(default=8.0, gt=0)

    space = {"sharpness": {"min": 2, "max": 30, "distribution": "log_uniform_values", "start": 8}}

    def __init__(self, task, hyper):
        super().__init__(task, hyper)
        width = hyper.hidden_dim
        self.encoder = nn.Sequential(
            nn.Linear(task.n_features, width), nn.ReLU(), nn.Dropout(hyper.dropout), nn.Linear(width, width)
        )
        self.prototypes = nn.Parameter(torch.randn(task.n_labels, width) / width**0.5)
        self.bias = nn.Parameter(task.label_frequencies.logit())
        self.sharpness = hyper.sharpness

    def forward(self, features):
        encoding = nn.functional.normalize(self.encoder(features))
        return self.sharpness * encoding @ nn.functional.normalize(self.prototypes).T + self.bias
