import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import ndcg_score

from tune_hmc.learners.scored import MAX_WHOLE_CELLS, N_BEST, KeptScores
from tune_hmc.metrics.objectives import ranking_metrics


@given(st.integers(0, 999), st.integers(3, 12), st.sampled_from([2, 5, 10**6]))
def test_ndcg_is_scikit_learns_with_ties_too(seed, n_labels, n_levels):
    random = np.random.RandomState(seed)
    scores, truth = random.randint(n_levels, size=(9, n_labels)).astype(np.float32), random.rand(9, n_labels) < 0.3
    truth[0, -1], has_leaf = True, truth[:, 1:].any(axis=1) | (np.arange(9) == 0)
    chunks = zip(torch.from_numpy(scores).split(4), torch.from_numpy(truth).split(4), strict=True)
    found = ranking_metrics(list(chunks), is_leaf=torch.arange(n_labels) > 0)
    leaves = truth[has_leaf, 1:], scores[has_leaf, 1:]
    assert found["ndcg_at_5"] == pytest.approx(100 * ndcg_score(*leaves, k=5))
    assert found["p_at_1"] == pytest.approx(100 * ndcg_score(*leaves, k=1))


def test_of_very_many_scores_only_each_rows_best_are_kept():
    scores = torch.randn(20, 2000, generator=torch.Generator().manual_seed(0))
    kept = KeptScores.of(iter(scores.split(7)), n_cells=MAX_WHOLE_CELLS + 1)
    assert sum(tensor.numel() for tensor in kept.tensors.values()) == 20 * (2 * N_BEST + 1)
    restored = torch.cat(list(kept.chunks(6, 2000)))
    assert all(map(torch.equal, restored.topk(N_BEST), scores.topk(N_BEST)))
    assert restored.mean(1) == pytest.approx(scores.mean(1), abs=1e-5)
