"""Random numbers of one fit's own. Models draw from the global generators, as torch's dropout does."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch


class RandomStream:
    """What is drawn while it is in use depends on its seed alone, and leaves the program's generators as they were."""

    def __init__(self, seed: int, device: torch.device) -> None:
        self._seed = seed
        self._device = device
        self._state: list[Any] | None = None

    @contextmanager
    def in_use(self) -> Iterator[None]:
        outer = self._global_state()
        if self._state is None:
            random.seed(self._seed)
            np.random.seed(self._seed % 2**32)
            torch.default_generator.manual_seed(self._seed)
            if self._device.type == "cuda":
                torch.cuda.manual_seed(self._seed)
        else:
            self._set_global_state(self._state)
        try:
            yield
            self._state = self._global_state()
        finally:
            self._set_global_state(outer)

    def _global_state(self) -> list[Any]:
        of_card = [torch.cuda.get_rng_state(self._device)] if self._device.type == "cuda" else []
        return [random.getstate(), np.random.get_state(), torch.get_rng_state(), *of_card]

    def _set_global_state(self, state: list[Any]) -> None:
        random.setstate(state[0])
        np.random.set_state(state[1])
        torch.set_rng_state(state[2])
        if self._device.type == "cuda":
            torch.cuda.set_rng_state(state[3], self._device)
