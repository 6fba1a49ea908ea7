"""C-HMCNN (Giunchiglia and Lukasiewicz, NeurIPS 2020), on the vector model's logits."""

from torch import Tensor

from tune_hmc.metrics.coherence import Hierarchy
from tune_hmc.models.base import EmbeddingHyperparameters, Task
from tune_hmc.models.mvm import MVM


class CHMCNN(MVM):
    """Each label takes the highest logit of itself and its descendants, so no score can violate the taxonomy.

    In the loss, a true label takes the highest of its true descendants only.
    """

    needs_taxonomy = True

    def __init__(self, task: Task, hyper: EmbeddingHyperparameters) -> None:
        super().__init__(task, hyper)
        self.hierarchy = Hierarchy(task.taxonomy)
        self._truth: Tensor | None = None  # during `loss`, which goes through `forward` as a subclass expects

    def forward(self, features: Tensor) -> Tensor:
        return self.hierarchy.max_of_descendants(super().forward(features), self._truth)

    def loss(self, features: Tensor, truth: Tensor) -> Tensor:
        self._truth = truth
        try:
            return super().loss(features, truth)
        finally:
            self._truth = None
