"""From a predictor's raw scores to its answers: probabilities, label sets, and the confidence in those."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from pydantic import BaseModel, ConfigDict, Field
from scipy import special

from tune_hmc.data.decisions import Decisions
from tune_hmc.data.taxonomy import Indices, Taxonomy
from tune_hmc.data.walks import Walks
from tune_hmc.models.links import Linked
from tune_hmc.prediction.probabilities import Array, calibrated_logits, probabilities
from tune_hmc.support.errors import InputError

SUREST = 1e-9  # how near to 0 or 1 a support is told apart


class Wanted(BaseModel):
    """Which labels a caller wants for each row. These are the options of `predict`."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    threshold: float | None = None
    precision: float | None = None
    top_k: int | None = None
    paths: int | None = None
    leaves: bool = False
    coherent: bool = True
    stop_at_parent: bool = False
    min_confidence: float | None = Field(default=None, ge=0, le=1)

    def check(self) -> None:
        for name, count in {"top_k": self.top_k, "paths": self.paths}.items():
            if count is not None and count < 1:
                raise InputError(f"{name} is a number of labels, 1 or more; got {count}")
        if self.top_k and self.paths:
            raise InputError("give top_k or paths, not both")
        if self.threshold is not None and self.precision is not None:
            raise InputError("give a threshold or a precision, not both")

    @property
    def has_usual_sets(self) -> bool:
        """`leaves` only spells a set more briefly."""
        limits = self.threshold, self.precision, self.top_k, self.paths
        return self.coherent and not self.stop_at_parent and all(limit is None for limit in limits)

    @property
    def are_suggestions(self) -> bool:
        return self.only_ranks and self.paths != 1

    @property
    def only_ranks(self) -> bool:
        """Whether a row gets its best few labels, however unlikely they are."""
        return bool(self.top_k or self.paths) and self.threshold is None and self.precision is None


USUAL = Wanted()


@dataclass(frozen=True)
class Rules:
    """Scores and label sets are [rows, labels]."""

    taxonomy: Taxonomy
    meaning: Linked
    threshold: float | None
    decisions: Decisions
    name: str = "the predictor"

    @cached_property
    def walks(self) -> Walks:
        return Walks(self.taxonomy)

    @cached_property
    def is_leaf(self) -> Array:
        return np.asarray(self.taxonomy.n_descendants == 0)

    @property
    def gives_probabilities(self) -> bool:
        return self.meaning.link != "none" or self.decisions.calibration is not None

    @property
    def gives_whole_paths(self) -> bool:
        return self.decisions.ends_at_leaves or bool(self.decisions.stops)

    def decided(self, scores: Array, *, coherent: bool = True) -> Array:
        """What thresholds apply to."""
        decided = self.meaning.decision_scores(scores)
        return self.walks.min_of_ancestors(decided) if coherent else decided

    def in_units(self, decided: Array) -> Array:
        """As users see them: probabilities, if there are any."""
        if not self.gives_probabilities:
            return decided.astype(np.float64)
        return probabilities(decided, self.meaning.link, self.decisions.calibration)

    def label_sets(self, scores: Array, wanted: Wanted = USUAL) -> list[Indices]:
        """Each row's labels, by number. The best come first if a count is wanted, and else the general ones."""
        chosen = np.ones(scores.shape, bool) if wanted.only_ranks else self.chosen(scores, wanted)
        if wanted.paths:
            return self._paths(scores, chosen, wanted)
        if wanted.leaves:
            chosen = self.walks.deepest(chosen)
        if not wanted.top_k:
            return list(map(np.flatnonzero, chosen))
        # Of equal scores the ancestor comes first, so the top of coherent scores is coherent.
        decided = self.decided(scores, coherent=wanted.coherent)
        return [_best(row, is_chosen, wanted.top_k) for row, is_chosen in zip(decided, chosen, strict=True)]

    def chosen(self, scores: Array, wanted: Wanted = USUAL) -> Array:
        """The labels that reach the threshold. Where every row has one path, the usual answer is the likeliest."""
        has_threshold = wanted.threshold is not None or wanted.precision is not None or wanted.stop_at_parent
        if self.gives_whole_paths and wanted.coherent and not has_threshold:
            ends = self._ends(scores).argmax(1)
            return self.walks.max_of_descendants(ends[:, None] == np.arange(len(self.taxonomy)))
        decided = self.decided(scores, coherent=wanted.coherent)
        if wanted.threshold is not None:
            if self.gives_probabilities and not 0 < wanted.threshold < 1:
                raise InputError(f"the threshold is a probability, between 0 and 1; got {wanted.threshold}")
            return self.in_units(decided) >= wanted.threshold
        chosen = decided >= self._thresholds(wanted.precision)
        if not wanted.coherent:
            return chosen
        if self.decisions.label_thresholds:  # a label may reach its own, and its parent not
            chosen = self.walks.max_of_descendants(chosen)
        return self._one_path(chosen, scores) if self.decisions.single_path and not wanted.paths else chosen

    def support(self, scores: Array, sets: Array) -> Array:
        """[rows]: the chance that a set's weakest label is true, and that the strongest one outside it is false."""
        decided = self.decided(scores)
        weakest = decided.min(1, where=sets, initial=np.inf)
        strongest = decided.max(1, where=~sets, initial=-np.inf)
        ends = np.stack([weakest, strongest])
        chances = self.in_units(np.nan_to_num(ends, posinf=0, neginf=0))
        chances = np.where(np.isinf(ends), ends > 0, chances if self.gives_probabilities else special.expit(chances))
        factors = np.where((sets & self.is_leaf).any(1), 1.0, self.decisions.unfinished_factor)
        return np.asarray(chances[0] * (1 - chances[1]) * factors)

    def confidence(self, support: Array) -> Array:
        """[rows]: the calibrated chance that a label set with this support is exactly right."""
        if not self.decisions.confidence:
            raise InputError(
                f"{self.name} gives no confidence, since none was calibrated on validation rows; "
                "`tune-hmc refit` makes a predictor that does"
            )
        return np.asarray(special.expit(calibrated_logits(log_odds(support), "logit", self.decisions.confidence)))

    def has_confidence(self, wanted: Wanted) -> bool:
        """It is calibrated for the usual answers, and known of others where each row has one leaf.

        Several suggestions are no answer that could be exactly right. Each has its own probability instead.
        """
        is_known = wanted.has_usual_sets or (self.decisions.ends_at_leaves and not wanted.are_suggestions)
        return bool(self.decisions.confidence) and is_known

    def check_confidence(self, wanted: Wanted) -> None:
        if self.decisions.confidence and not self.has_confidence(wanted):
            raise InputError(
                f"{self.name} knows the chance of being right only for its usual label sets. Leave out the confidence, "
                "or the options that change those sets. Suggestions have their `probabilities`, in `answer`"
            )

    def confidence_in(self, scores: Array, label_sets: list[Indices], wanted: Wanted) -> Array:
        """[rows]: the chance that each of these answers is exactly right."""
        self.check_confidence(wanted)
        given = self._as_matrix(label_sets)
        sets = self.walks.max_of_descendants(given)
        usual = sets if wanted.has_usual_sets else self.chosen(scores)
        usual_support = self.support(scores, usual)
        confidence = self.confidence(usual_support)
        if wanted.has_usual_sets:
            return confidence
        deepest = self.walks.deepest(sets)
        is_possible = ((deepest if wanted.leaves else sets) == given).all(1) & (sets & self.is_leaf).any(1)
        is_possible &= deepest.sum(1) == 1
        # A path to another leaf shares in what the usual one leaves over.
        others = np.minimum(confidence * self.support(scores, sets) / usual_support.clip(min=SUREST), 1 - confidence)
        return np.asarray(is_possible * np.where((sets == usual).all(1), confidence, others))

    def chances_of(self, scores: Array, label_sets: list[Indices], wanted: Wanted) -> list[list[float]]:
        """The probability of each of these labels."""
        decided = self.decided(scores, coherent=wanted.coherent)
        chances = self.in_units(np.concatenate([row[labels] for row, labels in zip(decided, label_sets, strict=True)]))
        return [each.tolist() for each in np.split(chances, np.cumsum(list(map(len, label_sets)))[:-1])]

    def with_ancestors(self, label_sets: list[Indices]) -> Array:
        return self.walks.max_of_descendants(self._as_matrix(label_sets))

    def _as_matrix(self, label_sets: list[Indices]) -> Array:
        sets = np.zeros((len(label_sets), len(self.taxonomy)), bool)
        for row, labels in zip(sets, label_sets, strict=True):
            row[labels] = True
        return sets

    def _ranking(self, scores: Array, *, coherent: bool = True) -> Array:
        """Siblings that have been lowered to their parent's score are still told apart by their own."""
        return self.decided(scores, coherent=coherent) + 1e-9 * scores.astype(np.float64)

    def _ends(self, scores: Array, *, coherent: bool = True) -> Array:
        """How likely a path is to end at each label. At a stop, that is its chance less its children's."""
        ranking = self._ranking(scores, coherent=coherent)
        if not (stops := self.decisions.stops):
            return np.where(self.is_leaf, ranking, -np.inf)
        chances = self.in_units(ranking)
        parents, children = self.taxonomy.edges
        ends = np.where(self.is_leaf, chances, -np.inf)
        for stop in stops:
            ends[:, stop] = chances[:, stop] - chances[:, children[parents == stop]].clip(min=0).sum(1)
        return ends

    def _thresholds(self, precision: float | None) -> Array:
        if precision is None:
            if self.threshold is None:
                raise InputError(
                    f"no search chose a threshold for {self.name}, and its scores are not probabilities; give a "
                    "threshold, or ask for the scores"
                )
            return self._own_thresholds
        if not 0 < precision <= 1:
            raise InputError(f"the precision is a share, above 0 and at most 1; got {precision}")
        reached = self.decisions.precisions
        if (threshold := next((threshold for share, threshold in reached if share >= precision), None)) is None:
            cause = f"reached at most {reached[-1][0]:g}" if reached else "has no record of its precision"
            raise InputError(f"a precision of {precision:g} cannot be had: on validation, {self.name} {cause}")
        return np.array(threshold, np.float32)

    @cached_property
    def _own_thresholds(self) -> Array:
        return np.array(self.decisions.label_thresholds or self.threshold, np.float32)

    def _one_path(self, chosen: Array, scores: Array) -> Array:
        """From the top, go on to the likeliest chosen child for as long as there is one."""
        parents, children = self.taxonomy.edges
        forked = np.flatnonzero(self.walks.deepest(chosen).sum(1) > 1)
        ends = []
        for row in forked:
            candidates = np.flatnonzero(chosen[row] & (self.taxonomy.levels == 0))
            while len(candidates):
                end = candidates[[scores[row, candidates].argmax()]]
                candidates = children[(parents == end) & chosen[row, children]]
            ends.append(end)
        chosen[forked] = self.with_ancestors(ends)
        return chosen

    def _paths(self, scores: Array, chosen: Array, wanted: Wanted) -> list[Indices]:
        ranking = self._ends(scores, coherent=wanted.coherent)
        chosen = chosen & (ranking > -np.inf)
        best = [_best(row, allowed, wanted.paths or 1) for row, allowed in zip(ranking, chosen, strict=True)]
        return best if wanted.leaves else list(map(self._with_their_paths, best))

    def _with_their_paths(self, leaves: Indices) -> Indices:
        ancestors, descendants = self.taxonomy.pairs
        starts, ends = np.searchsorted(descendants, [leaves, leaves + 1])
        paths = ((*ancestors[start:end], leaf) for start, end, leaf in zip(starts, ends, leaves, strict=True))
        return np.array(list(dict.fromkeys(label for path in paths for label in path)), np.int64)


def log_odds(support: Array) -> Array:
    return np.asarray(special.logit(support.clip(SUREST, 1 - SUREST)))


def _best(scores: Array, is_allowed: Array, count: int) -> Indices:
    labels = np.flatnonzero(is_allowed)
    if len(labels) > count:  # so that only a few need sorting
        labels = labels[scores[labels] >= np.partition(scores[labels], -count)[-count]]
    return labels[np.argsort(-scores[labels], kind="stable")[:count]]
