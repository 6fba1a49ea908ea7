"""AdamW on torch's fused kernel, called directly.

`torch.optim.AdamW(fused=True)` gives the same weights. But it imports the compiler, which costs every worker
seconds, and its bookkeeping is a tenth of a small step.
"""

from typing import Any

import torch


class AdamW:
    def __init__(self, groups: list[dict[str, Any]], *, lr: float, weight_decay: float) -> None:
        defaults: dict[str, Any] = {"lr": lr, "weight_decay": weight_decay, "betas": (0.9, 0.999), "eps": 1e-8}
        self._groups: list[dict[str, Any]] = [defaults | group | {"params": list(group["params"])} for group in groups]
        self._state = {
            weight: (torch.zeros_like(weight), torch.zeros_like(weight), torch.zeros((), device=weight.device))
            for group in self._groups
            for weight in group["params"]
        }

    @torch.no_grad()
    def step(self) -> None:
        """Apply the gradients, and clear them."""
        for group in self._groups:
            if not (weights := [weight for weight in group["params"] if weight.grad is not None]):
                continue
            means, squares, counts = zip(*(self._state[weight] for weight in weights), strict=True)
            torch._foreach_add_(counts, 1)
            torch._fused_adamw_(
                weights, [weight.grad for weight in weights], means, squares, [], counts,
                lr=group["lr"], beta1=group["betas"][0], beta2=group["betas"][1], eps=group["eps"],
                weight_decay=group["weight_decay"], amsgrad=False, maximize=False,
            )  # fmt: skip
            for weight in weights:
                weight.grad = None
