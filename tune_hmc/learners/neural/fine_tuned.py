"""A pretrained transformer in front of any model."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_exporting
from torch.nn import functional

from tune_hmc.features import hub
from tune_hmc.models.base import Model, Task
from tune_hmc.spaces.hyperparameters import Hyperparameters
from tune_hmc.support import pulse

ROWS_AT_ONCE = 64
WEIGHT_DECAY = 0.01  # BERT's. The decay that suits a small network would wash out what was pretrained


def build(model_class: type[Model], task: Task, hyper: Hyperparameters) -> Model:
    return FineTuned(model_class, task, hyper) if hyper.pretrained else model_class(task, hyper)


class FineTuned(Model):
    """Its features begin with a text's tokens. The `head` gets the mean of their embeddings in their place."""

    def __init__(self, model_class: type[Model], task: Task, hyper: Hyperparameters) -> None:
        super().__init__(task, hyper)
        with hub.loading(hyper.pretrained) as (name, revision):
            from transformers import AutoConfig, AutoModel
            from transformers.utils.logging import disable_progress_bar

            disable_progress_bar()
            if task.transformer:
                self.transformer = AutoModel.from_config(AutoConfig.for_model(**task.transformer)).float()
            else:
                self.transformer = AutoModel.from_pretrained(name, revision=revision, use_safetensors=True).float()
        self._max_tokens = hyper.max_tokens
        self._lr = hyper.pretrained_lr
        n_features = task.n_features - hyper.max_tokens + self.transformer.config.hidden_size
        self.head = model_class(replace(task, n_features=n_features), hyper)

    def forward(self, features: Tensor) -> Tensor:
        if is_exporting():
            return self.head(self._embedded(features))  # type: ignore[no-any-return]
        return torch.cat([self.head(self._embedded(part)) for part in features.split(ROWS_AT_ONCE)])

    def loss(self, features: Tensor, truth: Tensor) -> Tensor:
        return self.head.loss(self._embedded(features), truth)

    def parameter_groups(self, lr: float) -> list[dict[str, Any]]:
        own = {"params": list(self.transformer.parameters()), "lr": self._lr, "weight_decay": WEIGHT_DECAY}
        return [own, *self.head.parameter_groups(lr)]

    def _embedded(self, features: Tensor) -> Tensor:
        pulse.beat()
        if not is_exporting() and not len(features):
            return features.new_zeros(0, features.shape[1] - self._max_tokens + self.transformer.config.hidden_size)
        numbers = features[:, : self._max_tokens].long()
        if not is_exporting():  # only as long as these rows' longest text
            numbers = numbers[:, : max(1, int(numbers.any(0).sum()))]
        is_token = numbers > 0
        states = self.transformer((numbers - 1).clamp(min=0), attention_mask=is_token.long()).last_hidden_state
        mean = (states * is_token[..., None]).sum(1) / is_token.sum(1, keepdim=True).clamp(min=1)
        return torch.cat([functional.layer_norm(mean, mean.shape[1:]), features[:, self._max_tokens :]], dim=1)
