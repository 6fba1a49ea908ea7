"""Labels' names matched against the text, after Annif's MLLM (Suominen et al., 2022).

A name is found where a row has enough of its terms. A few trees, which all labels share, learn when a find is right.
So it also knows the labels that no training row has.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field
from scipy import sparse

from tune_hmc.data.dataset import Size
from tune_hmc.data.taxonomy import Taxonomy
from tune_hmc.learners.base import SECONDS_PER_OPERATION
from tune_hmc.learners.classic.base import ClassicLearner, GrownTrees
from tune_hmc.learners.classic.matching import Matches, evidence, find
from tune_hmc.learners.classic.scoring import Arrays, stored
from tune_hmc.learners.examples import Examples
from tune_hmc.spaces.hyperparameters import CommonHyperparameters
from tune_hmc.support.errors import InputError

N_TREES = 10
MAX_FINDS = 200_000  # that one tree learns from
MAX_NAMES_OF_A_TERM = 300  # a term of more names says little, and costs most


class NamesHyperparameters(CommonHyperparameters):
    min_leaf: int = Field(default=20, ge=1)


class Names(ClassicLearner):
    Hyper = NamesHyperparameters
    Model = Matches
    link = "log"
    needs_label_names = True
    space = {
        "min_leaf": {"values": [20, 60, 200], "start": 60},
        "scaling": "robust",
        "max_terms": 200_000,
        "label_names": True,
    }

    def epoch_seconds(self, hyper: Any, size: Size, *, on_gpu: bool) -> float:
        return float(SECONDS_PER_OPERATION * size.train * (size.values_per_row * min(size.labels, 10_000) + 1e6))

    def solve(self, examples: Examples, taxonomy: Taxonomy, hyper: NamesHyperparameters, seed: int) -> Arrays:
        from sklearn.tree import DecisionTreeRegressor

        if not examples.names:
            raise InputError("the model `names` needs the labels' names; give --label-names")
        features = sparse.csr_array(examples.features.matrix())
        n_rows = len(examples) - examples.n_names
        truth = examples.labels[:n_rows]
        labels = examples.names.labels
        terms = _shares_of_terms(sparse.csr_array(examples.names.features.matrix()))
        named = np.maximum.reduceat(labels.indices, labels.indptr[:-1])  # ancestors come before their descendants
        found = find(features[:n_rows], terms)
        if not len(found.rows):
            raise InputError("no label's name occurs in the training texts, so the model `names` can learn nothing")
        is_right = truth[found.rows, named[found.names]].astype(np.float32)

        # How each name has fared. In training a find must not count itself, or it would give its own truth away.
        weights = found.coverage**4
        n_terms = np.bincount(terms.indices, minlength=len(named))
        n_labelled = truth.sum(axis=0)[named]
        sums = [np.bincount(found.names, each, len(named)) for each in (weights, weights * is_right)]
        totals = np.column_stack([*sums, n_labelled, n_terms])
        own = np.column_stack([weights, weights * is_right, is_right, np.zeros(len(weights))])
        inputs = evidence(found, _summary(totals[found.names] - own))

        random = np.random.RandomState(seed)
        tree = DecisionTreeRegressor(min_samples_leaf=hyper.min_leaf, max_features=0.5, random_state=random)
        grown = GrownTrees()
        chances = []
        for _ in range(N_TREES):
            drawn = random.randint(len(inputs), size=min(len(inputs), MAX_FINDS))
            grown.add(tree.fit(inputs[drawn], is_right[drawn]).tree_)
            chances.append(tree.tree_.value.ravel().astype(np.float32))
        arrays = {
            "chances": np.concatenate(chances),
            "of_names": _summary(totals),
            "prior": examples.label_frequencies().numpy(),
        }
        return arrays | grown.arrays() | stored("terms", terms) | stored("labels", labels)


def _shares_of_terms(names: sparse.csr_array) -> sparse.csr_array:
    """[features, names]. Each name's add up to 1."""
    n_names = np.bincount(names.indices, minlength=names.shape[1])
    is_telling = n_names <= min(MAX_NAMES_OF_A_TERM, names.shape[0] - 1)  # all have the features of a blank cell
    squares = (names * names) @ sparse.diags_array(is_telling, dtype=np.float32)
    return (sparse.diags_array(1 / squares.sum(axis=1).clip(min=1e-12)) @ squares).T.tocsr()


def _summary(totals: NDArray[Any]) -> NDArray[np.float32]:
    """How often a name is right where it is found, and found where it is right. Then its sizes, roughly.

    Exact counts would tell the trees which name it is, and so whether the find that was left out was right.
    """
    n_found, n_right, n_labelled, n_terms = totals.T
    rates = (n_right + 0.2) / (n_found + 2), (n_right + 0.5) / (n_labelled + 1)
    sizes = (np.log2(1 + count).round() for count in (n_found, n_labelled, n_terms))
    return np.column_stack([*rates, *sizes]).astype(np.float32)
