"""Every metric of a predictor's scores on labelled rows."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from tune_hmc.data.taxonomy import Indices
from tune_hmc.metrics.cafa import CafaSums
from tune_hmc.metrics.coherence import Hierarchy
from tune_hmc.metrics.label_sets import label_set_metrics
from tune_hmc.metrics.objectives import evaluate
from tune_hmc.metrics.precision import Chunks, Mapped, row_average_precision
from tune_hmc.metrics.ranking import RANKING_METRICS, ranking_by_row
from tune_hmc.prediction.probabilities import Array
from tune_hmc.prediction.rules import Rules

N_BINS = 15


@dataclass(frozen=True)
class Answers:
    """The label sets that `predict` gives some rows, beside their true ones."""

    predicted: sparse.csr_array
    truth: sparse.csr_array
    support: Array

    @classmethod
    def of(cls, rules: Rules, chunks: Chunks) -> "Answers":
        """Without a threshold, no label is predicted."""
        predicted = []
        true = []
        support = []
        for scores, truth in ((scores.cpu().numpy(), truth.cpu().numpy()) for scores, truth in chunks):
            chosen = np.zeros_like(truth) if rules.threshold is None else rules.chosen(scores)
            predicted.append(sparse.csr_array(chosen))
            true.append(sparse.csr_array(truth))
            support.append(rules.support(scores, chosen))
        return cls(sparse.vstack(predicted, "csr"), sparse.vstack(true, "csr"), np.concatenate(support))

    @property
    def is_right(self) -> Array:
        return np.asarray(np.diff((self.predicted != self.truth).indptr) == 0)


def judge(chunks: Chunks, rules: Rules, hierarchy: Hierarchy, information: Tensor | None = None) -> dict[str, float]:
    """`threshold` comes back as a probability, where there are any. Smin needs the labels' `information`."""
    metrics = evaluate(chunks, hierarchy)
    decided = Mapped(rules.meaning.decision_scores, chunks)
    if rules.gives_probabilities:
        chances = Mapped.in_numpy(rules.in_units, Mapped(hierarchy.min_of_ancestors, decided))
        metrics |= _of_probabilities(chances, information)
    if rules.threshold is None:
        return metrics
    metrics |= label_set_metrics(decided, hierarchy, rules.threshold)
    per_label = rules.decisions.label_thresholds
    if per_label or rules.decisions.single_path:
        sets = Mapped(torch.Tensor.float, Mapped.in_numpy(rules.chosen, chunks))
        metrics |= {key: value for key, value in label_set_metrics(sets, hierarchy, 0.5).items() if "ghv" not in key}
    if not per_label or rules.decisions.favours_rare_labels:  # then that of the commonest label
        metrics["threshold"] = rules.in_units(np.array([max(per_label or [rules.threshold])], np.float32)).item()
    return metrics


def ranks_by_row(
    chunks: Chunks, hierarchy: Hierarchy, is_leaf: torch.Tensor, labels: Indices | slice = slice(None)
) -> dict[str, Array]:
    """How well each row ranks these labels, from 0 to 1, by the name of the metric that is the mean of that."""
    parts = []
    for scores, truth in chunks:
        coherent = hierarchy.min_of_ancestors(scores)
        precisions = [row_average_precision(each[:, labels], truth[:, labels]) for each in (scores, coherent)]
        ranking = ranking_by_row(scores[:, labels], truth[:, labels], is_leaf)
        parts.append(torch.column_stack([part.cpu() for part in (*precisions, ranking)]))
    return dict(zip(["map", "cmap", *RANKING_METRICS], torch.cat(parts).numpy().T, strict=True))


def by_row(chunks: Chunks, answers: Answers, hierarchy: Hierarchy) -> dict[str, Array]:
    """Figures whose means over the rows are the metrics of these names, in percent."""
    figures = {name: 100 * values for name, values in ranks_by_row(chunks, hierarchy, hierarchy.is_leaf).items()}
    violations = torch.cat([hierarchy.violations_by_row(scores).cpu() for scores, _ in chunks])
    figures["cv"] = 100 * violations.numpy() / (hierarchy.pairs.shape[1] + hierarchy.n_labels)
    # F1 is a ratio of sums. To first order, a row adds to it what its own two sums are worth.
    hits = answers.predicted.multiply(answers.truth).sum(1)
    sizes = answers.predicted.sum(1) + answers.truth.sum(1)
    f1 = 2 * hits.sum() / max(1, sizes.sum())
    return figures | {"h_f1": 100 * (f1 + (2 * hits - f1 * sizes) / max(sizes.mean(), 1e-9))}


def _of_probabilities(chances: Chunks, information: Tensor | None) -> dict[str, float]:
    """CAFA's metrics, and the calibration error, in one pass.

    That is expected less true labels, summed in size over bins of probability, in percent of the true labels. The usual
    error is per cell, and so is near 0 on any large taxonomy.
    """
    cafa = CafaSums(information)
    excess = torch.zeros(N_BINS, dtype=torch.float64)
    n_true = 0
    for chance, truth in chances:
        cafa.add(chance, truth)
        is_above_first = chance >= 1 / N_BINS  # few are
        gaps = chance[is_above_first] - truth[is_above_first].double()
        excess += (chance[is_above_first] * N_BINS).long().clamp(max=N_BINS - 1).bincount(gaps, minlength=N_BINS).cpu()
        excess[0] += (chance.sum() - truth.count_nonzero() - gaps.sum()).cpu()
        n_true += int(truth.count_nonzero())
    return {"calibration_error": 100 * excess.abs().sum().item() / max(1, n_true)} | cafa.metrics()
