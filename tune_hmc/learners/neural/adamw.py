"""AdamW's state and groups. Its arithmetic is in `kernels`."""

from typing import Any

import torch

from tune_hmc.kernels import backend_for
from tune_hmc.kernels.optimiser import AdamWGroup, AdamWState


class AdamW:
    def __init__(self, groups: list[dict[str, Any]], *, lr: float, weight_decay: float) -> None:
        defaults = AdamWGroup(lr, weight_decay)
        self._groups = [
            (list(group["params"]), defaults._replace(**{key: group[key] for key in defaults._fields & group.keys()}))
            for group in groups
        ]
        self._moments = {
            weight: (torch.zeros_like(weight), torch.zeros_like(weight), torch.zeros((), device=weight.device))
            for weights, _ in self._groups
            for weight in weights
        }

    @torch.no_grad()
    def step(self) -> None:
        """Apply the gradients, and clear them."""
        states = {w: AdamWState(w, w.grad, *moments) for w, moments in self._moments.items() if w.grad is not None}
        for weights, group in self._groups:
            if members := [states[weight] for weight in weights if weight in states]:
                backend_for(weights[0].device).adamw(members, group)
        for weight in states:
            weight.grad = None
