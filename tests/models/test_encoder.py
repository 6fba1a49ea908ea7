import pytest
import torch

from tune_hmc.models.encoder import SparseLinear


@pytest.mark.parametrize("n_rows", [0, 1, 40])
def test_the_sparse_layer_is_a_dense_product_even_where_rows_are_empty(n_rows):
    torch.manual_seed(0)
    features = torch.randn(n_rows, 30) * (torch.rand(n_rows, 30) < 0.2)
    features[::3] = 0  # the first and the last among them
    layer = SparseLinear(30, 4, dropout=0)
    ours = layer(features.to_sparse())
    dense = features @ layer.feature_weights + layer.bias
    torch.testing.assert_close(ours, dense)
    gradients = (torch.autograd.grad(each.square().sum(), layer.feature_weights) for each in (ours, dense))
    torch.testing.assert_close(*gradients)
