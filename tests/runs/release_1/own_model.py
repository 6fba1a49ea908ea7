import torch

from tune_hmc import Model


class Own(Model):
    def __init__(self, task, hyper):
        super().__init__(task, hyper)
        self.layer = torch.nn.Linear(task.n_features, task.n_labels)

    def forward(self, features):
        return self.layer(features)


class Biased(Own):
    """Format 1 did not keep the frequencies that this model needs."""

    def __init__(self, task, hyper):
        super().__init__(task, hyper)
        self.register_buffer("bias", task.label_frequencies.logit(), persistent=False)

    def forward(self, features):
        return super().forward(features) + self.bias
