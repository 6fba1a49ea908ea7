"""Against scikit-learn and brute force, on few distinct scores so that ties abound."""

import networkx as nx
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.metrics import average_precision_score, f1_score, precision_recall_fscore_support

from tune_hmc.data.decisions import Decisions
from tune_hmc.data.taxonomy import Taxonomy
from tune_hmc.learners.device import CPU
from tune_hmc.learners.examples import Truth
from tune_hmc.learners.scored import Scored
from tune_hmc.metrics.coherence import Hierarchy
from tune_hmc.metrics.label_sets import decision_threshold, f1_scores, thresholds_by_frequency
from tune_hmc.metrics.objectives import evaluate, ranking_metrics
from tune_hmc.metrics.precision import _by_sorting, label_average_precision
from tune_hmc.models.links import Linked
from tune_hmc.prediction.judging import Judged
from tune_hmc.prediction.rules import Rules


@st.composite
def problems(draw):
    n_rows, n_labels, step = draw(st.integers(1, 7)), draw(st.integers(2, 8)), draw(st.integers(1, 7))
    random = np.random.RandomState(draw(st.integers(0, 10**6)))
    names = [f"L{number}" for number in random.permutation(n_labels)]
    edges = [(a, b) for n, a in enumerate(names) for b in names[n + 1 :] if random.rand() < 0.3]
    taxonomy = Taxonomy.from_edges([*edges, names[:2]], names)
    truth = taxonomy.encode([[name for name in names if random.rand() < 0.2] for _ in range(n_rows)]).toarray()
    scores = random.randint(-2, 3, truth.shape).astype(np.float32)
    chunks = list(zip(torch.tensor(scores).split(step), torch.tensor(truth).split(step), strict=True))
    return taxonomy, scores, truth, chunks


def graph_of(taxonomy):
    graph = nx.DiGraph(taxonomy.edges.T.tolist())
    graph.add_nodes_from(range(len(taxonomy)))
    return graph


def over(relatives, reduce, taxonomy, scores):
    graph = graph_of(taxonomy)
    return np.stack([reduce(scores[:, [label, *relatives(graph, label)]], axis=1) for label in sorted(graph)], 1)


def precision(scores, truth):
    return 100 * average_precision_score(truth, scores) if truth.any() else 0.0


def by_row(scores, truth):
    return np.mean([precision(*row) for row in zip(scores, truth, strict=True)])


@given(problems())
def test_every_metric(problem):
    taxonomy, scores, truth, chunks = problem
    graph = graph_of(taxonomy)
    pairs = [(a, d) for a in graph for d in nx.descendants(graph, a)]
    violations = sum((scores[:, d] > scores[:, a]).sum() for a, d in pairs)
    coherent = over(nx.ancestors, np.min, taxonomy, scores)
    sets = precision_recall_fscore_support(truth, coherent >= 1, average="micro", zero_division=0)
    by_label = [f1_score(truth[:, n], coherent[:, n] >= 1) for n in np.flatnonzero(truth.any(0))]
    hierarchy = Hierarchy(taxonomy)
    whole = Truth(sparse.csr_array(truth), CPU)
    scored = Scored.of_chunks((part for part, _ in chunks), whole, Linked.of("logit"))
    judged = Judged(Rules(taxonomy, scored.meaning, 1, Decisions()), scored).metrics()
    assert f1_scores(chunks, hierarchy, 1) == pytest.approx({name: judged[name] for name in ("micro_f1", "macro_f1")})
    judged = {name: value for name, value in judged.items() if name not in ("calibration_error", "fmax", "threshold")}
    assert evaluate(chunks, hierarchy) | judged == pytest.approx({
        "exact_match": 100 * ((coherent >= 1) == truth).all(1).mean(),
        **ranking_metrics(chunks, torch.tensor([not graph.out_degree(label) for label in sorted(graph)])),
        "map": by_row(scores, truth),
        "cmap": by_row(coherent, truth),
        "cmap_max": by_row(over(nx.descendants, np.max, taxonomy, scores), truth),
        "cv": 100 * violations / (len(scores) * (len(pairs) + len(taxonomy))),
        "ghv": violations / len(scores),
        "auprc": precision(scores.ravel(), truth.ravel()),
        "ghv_thresholded": sum(((scores[:, d] >= 1) & (scores[:, a] < 1)).sum() for a, d in pairs) / len(scores),
        "h_precision": 100 * sets[0],
        "h_recall": 100 * sets[1],
        "h_f1": 100 * sets[2],
        "micro_f1": 100 * sets[2],
        "macro_f1": 100 * np.mean(by_label or 0),
    })  # fmt: skip


@given(problems())
def test_precision_by_label(problem):
    _, scores, truth, chunks = problem
    expected = [precision(s, t) / 100 if t.any() else np.nan for s, t in zip(scores.T, truth.T, strict=True)]
    np.testing.assert_allclose(label_average_precision(chunks), expected)


@given(problems())
def test_the_threshold_has_the_best_f1(problem):
    taxonomy, scores, truth, chunks = problem
    hierarchy = Hierarchy(taxonomy)
    threshold = decision_threshold(chunks, hierarchy)
    assert (threshold is None) == (not truth.any())
    if truth.any():
        f1 = {cut: f1_scores(chunks, hierarchy, cut)["micro_f1"] for cut in np.unique(scores).tolist()}
        assert f1_scores(chunks, hierarchy, threshold)["micro_f1"] == pytest.approx(max(f1.values()))


@given(problems())
def test_the_gpu_form_of_the_maximum_agrees(problem):
    taxonomy, scores, truth, _ = problem
    hierarchy, scores, truth = Hierarchy(taxonomy), torch.tensor(scores), torch.tensor(truth)
    assert hierarchy._scatter(scores, truth, *hierarchy.pairs).equal(hierarchy.max_of_descendants(scores, truth))


@given(problems())
def test_the_gpu_form_of_map_agrees(problem):
    _, scores, truth, _ = problem
    found = _by_sorting(torch.tensor(scores), torch.tensor(truth)).nan_to_num()
    np.testing.assert_allclose(100 * found, [precision(*row) for row in zip(scores, truth, strict=True)])


def test_without_a_taxonomy_its_metrics_are_left_out():
    chunks = [(torch.eye(2), torch.eye(2).bool())]
    expected = {"map": 100, "auprc": 100, "p_at_1": 100, "p_at_5": 20, "ndcg_at_5": 100}
    assert evaluate(chunks, Hierarchy(Taxonomy.from_edges(labels="ab"))) == expected


def test_rare_labels_get_lower_thresholds_only_if_their_scores_are_too_low():
    random, hierarchy = torch.Generator().manual_seed(0), Hierarchy(Taxonomy.from_edges(labels="abcd"))
    logits = 2 * torch.randn(20_000, 4, generator=random) - torch.tensor([0.0, 3, 5, 6])
    truth = torch.rand(logits.shape, generator=random) < logits.sigmoid()
    shrunk = [(logits - torch.tensor([0.0, 1, 2, 3]), truth)]
    thresholds = thresholds_by_frequency(shrunk, hierarchy, decision_threshold(shrunk, hierarchy))
    assert thresholds.tolist() == sorted(set(thresholds.tolist()), reverse=True)
    inflated = [(logits + torch.tensor([0.0, 1, 2, 3]), truth)]
    assert thresholds_by_frequency(inflated, hierarchy, decision_threshold(inflated, hierarchy)) is None
