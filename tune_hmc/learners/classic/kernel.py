"""Ridge regression on the labels, with a Gaussian kernel. Where rows are many, a sample of them spans the model."""

from typing import Any

import numpy as np
from pydantic import Field

from tune_hmc.data.dataset import Size
from tune_hmc.data.taxonomy import Taxonomy
from tune_hmc.features.blocks import Block
from tune_hmc.learners.base import SECONDS_PER_OPERATION
from tune_hmc.learners.classic.base import SCALINGS, ClassicLearner
from tune_hmc.learners.classic.scoring import Arrays, Expansion, Gaussian, in_parts, squares, stored
from tune_hmc.learners.examples import Examples
from tune_hmc.spaces.hyperparameters import CommonHyperparameters

MAX_EXACT_ROWS = 12_000
N_LANDMARKS = 3000
JITTER = 1e-6


class KernelHyperparameters(CommonHyperparameters):
    alpha: float = Field(default=1.0, gt=0)
    gamma: float = Field(default=1.0, gt=0)
    """Over the mean squared distance between rows."""


def width_of(features: Block) -> float:
    """The mean squared distance between rows."""
    return max(2 * float(squares(features).mean() - np.square(features.mean(axis=0)).sum()), 1e-6)


class Kernel(ClassicLearner):
    Hyper = KernelHyperparameters
    Model = Expansion
    link = "none"
    space = {
        "alpha": {"values": [0.01, 0.03, 0.1, 0.3, 1, 2, 4, 10], "start": [1, 0.03, 4]},
        "gamma": {"values": [0.125, 0.25, 0.5, 1, 2, 4, 8], "start": [1, 2, 1]},
        "scaling": SCALINGS,
        "max_terms": 500_000,
    }

    def epoch_seconds(self, hyper: Any, size: Size, *, on_gpu: bool) -> float:
        n_landmarks = size.train if size.train <= MAX_EXACT_ROWS else N_LANDMARKS
        per_pair = n_landmarks / 20 + size.labels + min(size.values_per_row, 400)
        return SECONDS_PER_OPERATION * size.train * n_landmarks * per_pair

    def solve(self, examples: Examples, taxonomy: Taxonomy, hyper: KernelHyperparameters, seed: int) -> Arrays:
        from scipy import linalg

        features = examples.features.matrix()
        n_rows = len(examples)
        gamma = hyper.gamma / width_of(features)
        mean = (examples.label_counts().numpy() / n_rows).astype(np.float32)
        is_exact = n_rows <= MAX_EXACT_ROWS
        landmarks = features if is_exact else features[np.random.RandomState(seed).permutation(n_rows)[:N_LANDMARKS]]
        kernel = Gaussian(landmarks, gamma)
        system = np.concatenate([kernel(part) for part in in_parts(landmarks)])
        if is_exact:
            targets = examples.labels.toarray() - mean
            ridge = hyper.alpha
        else:  # Nyström: (KₙₘᵀKₙₘ + α Kₘₘ) w = Kₙₘᵀ y, which squares the condition and so needs doubles
            system, targets = hyper.alpha * system.astype(np.float64), np.zeros((len(system), len(mean)))
            for part, labels in zip(in_parts(features), in_parts(examples.labels), strict=True):
                similar = kernel(part).astype(np.float64)
                system += similar.T @ similar
                targets += similar.T @ (labels.toarray() - mean)
            ridge = JITTER
        system.flat[:: len(system) + 1] += ridge
        weights = linalg.cho_solve(linalg.cho_factor(system.T, overwrite_a=True), targets)
        arrays = {"weights": np.ascontiguousarray(weights, np.float32), "mean": mean, "gamma": np.array([gamma])}
        return stored("landmarks", landmarks) | arrays
