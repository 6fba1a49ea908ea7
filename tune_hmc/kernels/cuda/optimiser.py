"""AdamW on one tensor. Torch's fused kernel gives each block 65,536 values, so that small models use few cores."""

import triton
import triton.language as tl

TILE = {"VALUES": 1024, "num_warps": 4}


@triton.jit
def update(
    weight: tl.tensor,
    gradient: tl.tensor,
    mean: tl.tensor,
    square: tl.tensor,
    count: tl.tensor,
    n_values: tl.tensor,
    lr: tl.tensor,
    weight_decay: tl.tensor,
    beta1: tl.tensor,
    beta2: tl.tensor,
    eps: tl.tensor,
    VALUES: tl.constexpr,
) -> None:
    at = tl.program_id(0) * VALUES + tl.arange(0, VALUES)
    inside = at < n_values
    steps = tl.load(count)
    g = tl.load(gradient + at, inside)
    m = beta1 * tl.load(mean + at, inside) + (1.0 - beta1) * g
    v = beta2 * tl.load(square + at, inside) + (1.0 - beta2) * g * g
    m_bias = 1.0 - tl.exp(steps * tl.log(beta1))
    v_bias = 1.0 - tl.exp(steps * tl.log(beta2))
    decayed = tl.load(weight + at, inside) * (1.0 - lr * weight_decay)
    tl.store(weight + at, decayed - lr / m_bias * m / (tl.sqrt(v / v_bias) + eps), inside)
    tl.store(mean + at, m, inside)
    tl.store(square + at, v, inside)
