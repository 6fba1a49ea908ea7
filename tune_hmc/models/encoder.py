"""The multi-layer perceptron that the models share."""

from torch import Tensor, nn

from tune_hmc import kernels
from tune_hmc.spaces.hyperparameters import Hyperparameters

ACTIVATIONS = {"softplus": nn.Softplus, "relu": nn.ReLU, "gelu": nn.GELU, "sigmoid": nn.Sigmoid}


class Linear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        return kernels.linear(input, self.weight, self.bias)


def encoder(n_features: int, hyper: Hyperparameters, *, last_activation: bool = True) -> nn.Sequential:
    """[rows, features] -> [rows, hidden_dim]."""
    modules: list[nn.Module] = [nn.Dropout(hyper.input_dropout)]
    for layer in range(hyper.layers):
        linear = Linear(hyper.hidden_dim if layer else n_features, hyper.hidden_dim)
        nn.init.kaiming_uniform_(linear.weight)
        nn.init.zeros_(linear.bias)
        activated = last_activation or layer < hyper.layers - 1
        if layer and hyper.layer_norm:
            modules.append(nn.LayerNorm(hyper.hidden_dim, elementwise_affine=False))
        modules += [linear, ACTIVATIONS[hyper.activation]() if activated else nn.Identity(), nn.Dropout(hyper.dropout)]
    return nn.Sequential(*modules)
