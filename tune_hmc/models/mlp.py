"""A plain multi-layer perceptron that ignores the taxonomy."""

from torch import Tensor, nn

from tune_hmc.models.base import Model, Task
from tune_hmc.models.encoder import encoder
from tune_hmc.spaces.hyperparameters import Hyperparameters


def label_head(d_in: int, frequencies: Tensor) -> nn.Linear:
    """A linear layer of logits that starts at the label frequencies, so that training need not learn them."""
    head = nn.Linear(d_in, len(frequencies))
    head.bias.data.copy_(frequencies.logit())
    return head


class MLP(Model):
    replayable = takes_sparse = True

    def __init__(self, task: Task, hyper: Hyperparameters) -> None:
        super().__init__(task, hyper)
        self.encoder = encoder(task, hyper)
        self.head = label_head(hyper.hidden_dim, task.label_frequencies)

    def forward(self, features: Tensor) -> Tensor:
        logits: Tensor = self.head(self.encoder(features))
        return logits
