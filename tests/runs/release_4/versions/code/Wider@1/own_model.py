from tune_hmc.models.mlp import MLP


class Wider(MLP):
    version = 1
    joins_ensemble = True

    def __init__(self, task, hyper):
        super().__init__(task, hyper.model_copy(update={"hidden_dim": 2 * hyper.hidden_dim}))
