"""MBM's CPU time to a validation MAP at width 500: sampled from estimates, against sampled from a whole forward pass.

python benchmarks/sampling.py [DATASET ...]

The goal is 0.1 below the best of the second kind. The kinds' epochs take turns, with one seed, and
every MAP is exact: a sketch is timed, but not believed.
"""

import sys
import time

import numpy as np
import torch
from common import benchmark_data, hardware

from tune_hmc.learners.neural.learner import NeuralLearner
from tune_hmc.learners.registry import LEARNERS
from tune_hmc.learners.scored import Scored
from tune_hmc.metrics.precision import mean_average_precision
from tune_hmc.models.mbm import MBM
from tune_hmc.spaces.space import Protocol
from tune_hmc.training.trial import SearchTrial

EPOCHS = 30
SHARED = {"hidden_dim": 500, "layers": 3, "input_dropout": 0.1, "row_weighting": 0.5, "averaging_epochs": 4}
SHARED |= {"scaling": "robust", "weight_decay": 0.3}
BOXES = {"lr": 2e-3, "layer_norm": True, "volume_temperature": 27, "label_init_scale": 0.3}
BOXES |= {"label_lr_factor": 4, "width_lr_factor": 20}


class WholeForward(MBM):
    def __init__(self, task, hyper):
        super().__init__(task, hyper)
        self.sketches = False

    def loss(self, features, truth):
        scores = self(features)
        return self.mean_loss(self.log_loss(scores, truth) * self.sampler.weights(scores.detach(), truth), truth)


KINDS = {
    "whole": (NeuralLearner(WholeForward), BOXES | {"sample_negatives_below": 0.05}),
    "estimated": (LEARNERS["mbm"], BOXES | {"sample_negatives_below": 0.1}),
    "chmcnn": (LEARNERS["chmcnn"], {"lr": 4e-3, "dropout": 0.1, "label_init_scale": 0.02}),
}


def epochs(dataset, learner, values):
    """Each one's seconds and MAP."""
    hyper, cpu = learner.Hyper(**SHARED | values), torch.device("cpu")
    trial = SearchTrial(dataset, learner, hyper, Protocol(max_epochs=EPOCHS, patience=EPOCHS), cpu)
    start = time.process_time()
    for score in trial:
        seconds = time.process_time() - start
        yield (
            seconds,
            mean_average_precision(Scored.of(trial.latest[0], trial.folds[0].held_out))
            if trial.latest[0].sketches
            else score,
        )
        start = time.process_time()


def main():
    torch.set_num_threads(1)
    print(hardware())
    for name in sys.argv[1:] or ["cellcycle_go", "derisi_go", "spo_go", "cellcycle_fun", "diatoms"]:
        dataset = benchmark_data(name)
        seconds, maps = np.array(list(zip(*(epochs(dataset, *kind) for kind in KINDS.values()), strict=True))).T
        goal = maps[0].max() - 0.1
        for kind, spent, curve in zip(KINDS, seconds, maps, strict=True):
            n_epochs = np.argmax(curve >= goal) + 1
            reached = f"in {n_epochs} epochs, {spent[:n_epochs].sum():.1f} s" if curve.max() >= goal else "never"
            print(
                f"{name} {kind}: {spent.mean():.2f} s an epoch, best {curve.max():.2f}; {goal:.2f} {reached}",
                flush=True,
            )


if __name__ == "__main__":
    main()
