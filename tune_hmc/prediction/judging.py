"""Every metric of a predictor on labelled rows. A label that it does not know is a miss in each."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from tune_hmc.data.dataset import Split
from tune_hmc.data.taxonomy import Indices, Taxonomy
from tune_hmc.learners.device import CPU
from tune_hmc.learners.examples import Truth
from tune_hmc.learners.scored import Scored
from tune_hmc.metrics.by_label import label_errors
from tune_hmc.metrics.cafa import CafaSums
from tune_hmc.metrics.coherence import Hierarchy
from tune_hmc.metrics.objectives import RANKING_METRICS, evaluate, ranking_by_row, violation_metrics
from tune_hmc.metrics.precision import NEVER, Chunks, Mapped, PrecisionRecall, row_average_precision
from tune_hmc.prediction.answers import Answers
from tune_hmc.prediction.predictor import Predictor
from tune_hmc.prediction.probabilities import Array
from tune_hmc.prediction.rules import Rules

N_BINS = 15


def scored(predictor: Predictor, split: Split) -> Scored:
    """Its raw scores beside the truth, as the metrics take them."""
    chunks = map(torch.from_numpy, predictor.raw_chunks(split.features))
    return Scored.of_chunks(chunks, Truth(split.labels, CPU, split.groups), predictor.rules.meaning)


@dataclass(frozen=True)
class Judged:
    """On rows that have the predictor's own taxonomy."""

    rules: Rules
    scored: Scored

    @property
    def taxonomy(self) -> Taxonomy:
        return self.rules.taxonomy

    @cached_property
    def hierarchy(self) -> Hierarchy:
        return Hierarchy(self.taxonomy).to(self.scored.truth.device)

    @cached_property
    def answers(self) -> Answers:
        return Answers.of(self.rules, self.scored)

    def beside_truth(self, chunks: Chunks, unknown: float = NEVER) -> Chunks:
        """In the labels of the rows."""
        return chunks

    def metrics(self, information: Tensor | None = None) -> dict[str, float]:
        """`threshold` comes back as a probability, where there are any. Smin needs the labels' `information`."""
        rules = self.rules
        decided = self.scored.decided
        own = Hierarchy(rules.taxonomy).to(self.scored.truth.device)
        metrics = evaluate(self.beside_truth(self.scored), self.hierarchy)
        if rules.gives_probabilities:
            chances = Mapped.in_numpy(rules.in_units, Mapped(own.min_of_ancestors, decided))
            metrics |= _of_probabilities(self.beside_truth(chances, unknown=0), information)
        if (threshold := rules.threshold) is None:
            return metrics
        if violations := violation_metrics(Mapped(lambda scores: (scores >= threshold).float(), decided), own):
            metrics["ghv_thresholded"] = violations["ghv"]
        metrics |= {name: each.item() for name, each in self.answers.metrics(np.ones((1, self.scored.n_rows))).items()}
        per_label = rules.decisions.label_thresholds
        if not per_label or rules.decisions.favours_rare_labels:  # then that of the commonest label
            metrics["threshold"] = rules.in_units(np.array([max(per_label or [threshold])], np.float32)).item()
        return metrics

    def ranks_by_row(self) -> dict[str, Array]:
        """How well each row ranks its labels, in percent, by the name of the metric that is the mean of that."""
        parts = []
        for scores, truth in self.beside_truth(self.scored):
            coherent = self.hierarchy.min_of_ancestors(scores)
            precisions = [row_average_precision(each, truth) for each in (scores, coherent)]
            ranking = ranking_by_row(scores, truth, self.hierarchy.is_leaf)
            parts.append(torch.column_stack([part.cpu() for part in (*precisions, ranking)]))
        return dict(zip(["map", "cmap", *RANKING_METRICS], 100 * torch.cat(parts).numpy().T, strict=True))

    def by_row(self) -> dict[str, Array]:
        """Figures whose means over the rows are the metrics of these names, in percent."""
        hierarchy = self.hierarchy
        answers = self.answers
        figures = self.ranks_by_row() | {"exact_match": 100.0 * answers.is_right}
        figures["auprc"] = PrecisionRecall.of(self.scored).area_by_row(self.scored).cpu().numpy()
        violations = torch.cat([hierarchy.violations_by_row(scores).cpu() for scores, _ in self.scored])
        figures["cv"] = 100 * violations.numpy() / (hierarchy.pairs.shape[1] + hierarchy.n_labels)
        # F1 is a ratio of sums. To first order, a row adds to it what its own two sums are worth.
        hits = answers.predicted.multiply(answers.truth).sum(1)
        sizes = answers.predicted.sum(1) + answers.truth.sum(1)
        f1 = 2 * hits.sum() / max(1, sizes.sum())
        return figures | {"h_f1": 100 * (f1 + (2 * hits - f1 * sizes) / max(sizes.mean(), 1e-9))}

    def by_label(self) -> pd.DataFrame:
        return label_errors(self.beside_truth(self.scored), self.answers.predicted, self.answers.truth, self.taxonomy)


@dataclass(frozen=True)
class JudgedElsewhere(Judged):
    """On rows with another taxonomy: one with further labels, or with labels that have been moved or merged."""

    other: Taxonomy
    truth: Truth
    places: Indices
    """Of each of the predictor's labels in the `other` taxonomy, or -1."""

    @classmethod
    def of(cls, predictor: Predictor, rows: Split, taxonomy: Taxonomy, names: list[str]) -> "JudgedElsewhere":
        """`names` are those that the rows have for the predictor's labels."""
        places = np.array([taxonomy.index.get(name, -1) for name in names], np.int64)
        own = scored(predictor, replace(rows, labels=rows.labels[:, places]))
        return cls(predictor.rules, own, taxonomy, Truth(rows.labels, CPU), places)

    @property
    def taxonomy(self) -> Taxonomy:
        return self.other

    @cached_property
    def answers(self) -> Answers:
        """A label that has been moved brings its new ancestors, and not its old ones."""
        own = Answers.of(self.rules, self.scored)
        ends = self.rules.taxonomy.deepest(own.predicted)
        names = np.array([*self.other.labels, ""], object)[self.places[ends.indices]]
        predicted = self.other.encode([list(filter(None, row)) for row in np.split(names, ends.indptr[1:-1])])
        return replace(own, predicted=predicted, truth=self.truth.labels)

    def beside_truth(self, chunks: Chunks, unknown: float = NEVER) -> Chunks:
        """Merged labels take the highest score. An unknown label takes that of the known ones below it, if any."""
        known = torch.from_numpy(np.flatnonzero(self.places >= 0))
        targets = torch.from_numpy(self.places)[known]
        is_known = torch.zeros(len(self.other), dtype=torch.bool).index_fill_(0, targets, True)

        def moved(scores: Tensor) -> Tensor:
            empty = scores.new_full((len(scores), len(self.other)), unknown)
            placed = empty.scatter_reduce_(1, targets.expand(len(scores), -1), scores[:, known], "amax")
            return placed.where(is_known, self.hierarchy.max_of_descendants(placed.float()))

        return _WithTruth(Mapped(moved, chunks), self.truth)

    def metrics(self, information: Tensor | None = None) -> dict[str, float]:
        """Violations are those of the taxonomy that the predictor was trained with."""
        metrics = {name: value for name, value in super().metrics().items() if name not in ("cv", "ghv")}
        return metrics | violation_metrics(self.scored, Hierarchy(self.rules.taxonomy))


@dataclass(frozen=True)
class _WithTruth:
    chunks: Chunks
    truth: Truth

    def __iter__(self) -> Iterator[tuple[Tensor, Tensor]]:
        start = 0
        for scores, _ in self.chunks:
            yield scores, self.truth(slice(start, start + len(scores)))
            start += len(scores)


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
