"""On one core: whole training steps beside plain PyTorch, MAP beside scikit-learn, and the machine's limits.

The models have width 500, three layers and the Gumbel intersection. Denormals are flushed on both sides. The limit is
the step's arithmetic at the rate of a large matrix product, plus AdamW's memory traffic at the rate of a copy.
"""

import tune_hmc  # noqa: F401  # isort: skip  # before torch, as in a worker: it sets how idle threads wait
import numpy as np
import torch
from common import benchmark_data, hardware, our_step, plain_step, side_by_side
from sklearn.metrics import average_precision_score

from tune_hmc.metrics.precision import mean_average_precision

# Floating-point instructions per (row, label, dimension), forward and backward, counted from `kernels/cpu/mbm.py`.
SCORING_INSTRUCTIONS = 17 + 22


def speed_up(name, target, plain, ours):
    slow, fast = side_by_side(plain, ours, rounds=3)
    print(f"{name}: {1e3 * slow:.0f} ms plain, {1e3 * fast:.1f} ms, {slow / fast:.0f}x (target {target}x)")


def cost(name, target, base, other):
    first, second = side_by_side(base, other, rounds=7, seconds=0.7)
    print(f"{name}: {1e3 * second:.1f} ms against {1e3 * first:.1f} ms, {second / first:.2f}x (at most {target}x)")


def limits(dataset, batch_size):
    """The time of the arithmetic at the rate of a large matrix product, and of AdamW's traffic at that of a copy."""
    encoder, boxes = 500 * (63 + 2 * 500), 2 * 500 * len(dataset.taxonomy)
    matrix, source, target = torch.rand(1024, 1024), *torch.rand(2, 2 * (encoder + boxes))
    step, product, copy = side_by_side(
        our_step(dataset, "mbm", batch_size), lambda: matrix @ matrix, lambda: target.copy_(source)
    )
    arithmetic = batch_size * (3 * encoder + SCORING_INSTRUCTIONS * boxes / 2) * product / 1024**3
    traffic = 7 / 4 * copy  # AdamW reads four values per parameter and writes three; the copy moves four
    print(
        f"MBM step, batch {batch_size}: {1e3 * step:.1f} ms; arithmetic {1e3 * arithmetic:.1f} ms, optimiser traffic "
        f"{1e3 * traffic:.1f} ms: {step / (arithmetic + traffic):.1f}x the limit"
    )


def main():
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)  # for the baseline too
    print(hardware())
    fun, go = benchmark_data("derisi_fun"), benchmark_data("derisi_go")
    for model, batch, target in ("mbm", 4, 25), ("mbm", 64, 80), ("boxe", 64, 20):
        speed_up(
            f"{model}, derisi_fun, batch {batch}", target, plain_step(fun, model, batch), our_step(fun, model, batch)
        )
    cost("mbm, derisi_go against derisi_fun", 9, our_step(fun, "mbm", 64), our_step(go, "mbm", 64))
    for dataset in fun, go:
        cost(f"mbm-t against mbm, {dataset.name}", 1.3, our_step(dataset, "mbm", 64), our_step(dataset, "mbm-t", 64))
    cost("chmcnn against mvm, derisi_go", 2, our_step(go, "mvm", 64), our_step(go, "chmcnn", 64))

    truth = go.valid.labels.toarray()
    scores = np.random.default_rng(0).normal(truth).astype(np.float32)
    speed_up(
        "validation MAP, derisi_go",
        20,
        lambda: [average_precision_score(*row) for row in zip(truth, scores, strict=True) if row[0].any()],
        lambda: mean_average_precision([(torch.from_numpy(scores), torch.from_numpy(truth))]),
    )
    limits(fun, 4)
    limits(fun, 64)

    step = our_step(fun, "mbm", 64)
    one, two = side_by_side(*(lambda n=n: (torch.set_num_threads(n), step()) for n in (1, 2)))
    print(f"MBM step, batch 64, on two cores: {one / two:.2f}x as fast as on one")


if __name__ == "__main__":
    main()
