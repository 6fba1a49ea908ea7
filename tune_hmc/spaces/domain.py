"""The values that one hyperparameter may take, in the vocabulary of W&B sweeps."""

import math
from collections.abc import Sequence
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from tune_hmc.spaces.hyperparameters import Value

Bound = int | float


class Domain(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    value: Value | None = None
    values: list[Value] | None = Field(default=None, min_length=1)
    min: Bound | None = None
    max: Bound | None = None
    distribution: Literal["uniform", "int_uniform", "log_uniform_values"] | None = None
    start: Value | list[Value] | None = None
    """The value of a study's first trial, or the values of its first few."""
    max_work: float | None = Field(default=None, gt=0)
    """Leave out the `values` for which value × training rows × labels is larger than this."""
    when: dict[str, Value | list[Value]] | None = None
    """It counts only where each of these hyperparameters has that value, or one of those."""

    @model_validator(mode="before")
    @classmethod
    def _expand_shorthand(cls, written: Any) -> Any:
        if isinstance(written, dict | Domain):
            return written
        return {"values" if isinstance(written, list) else "value": written}

    @model_validator(mode="after")
    def _check(self) -> Self:
        is_range = self.min is not None or self.max is not None or self.distribution is not None
        if (self.value is not None) + (self.values is not None) + is_range != 1:
            raise ValueError("give exactly one of `value`, `values`, or `min` and `max`")
        if is_range and (self.min is None or self.max is None or self.min >= self.max):
            raise ValueError(f"`min` must be below `max`, got {self.min} and {self.max}")
        if self.is_log and self.bounds[0] <= 0:
            raise ValueError(f"a logarithmic range needs a positive `min`, got {self.min}")
        if self.max_work and not (self.values and all(isinstance(value, int) for value in self.values)):
            raise ValueError("`max_work` needs `values` that are whole numbers")
        if outside := [value for value in self.starts if value not in self]:
            raise ValueError(f"`start` is {outside[0]!r}, which is not among the possible values")
        return self

    def __contains__(self, value: Value) -> bool:
        if self.choices:
            return value in self.choices
        return not isinstance(value, str) and self.bounds[0] <= value <= self.bounds[1]

    @property
    def conditions(self) -> dict[str, list[Value]]:
        return {name: values if isinstance(values, list) else [values] for name, values in (self.when or {}).items()}

    @property
    def choices(self) -> list[Value]:
        """Empty for a range."""
        return list(dict.fromkeys(self.values or [])) if self.value is None else [self.value]

    @property
    def points(self) -> Sequence[Value]:
        """Every value, or none if there is no end to them."""
        return range(int(self.bounds[0]), int(self.bounds[1]) + 1) if self.is_whole else self.choices

    @property
    def bounds(self) -> tuple[float, float]:
        assert self.min is not None and self.max is not None
        return self.min, self.max

    @property
    def extremes(self) -> list[Value]:
        return self.choices or list(self.bounds)

    @property
    def is_fixed(self) -> bool:
        return len(self.choices) == 1

    @property
    def is_log(self) -> bool:
        return self.distribution == "log_uniform_values"

    @property
    def is_whole(self) -> bool:
        whole_bounds = isinstance(self.min, int) and isinstance(self.max, int)
        return self.distribution == "int_uniform" or (whole_bounds and self.distribution != "uniform")

    @property
    def starts(self) -> list[Value]:
        if self.start is None:
            return []
        return self.start if isinstance(self.start, list) else [self.start]

    def start_of(self, trial: int) -> Value:
        """The last `start` also serves the later trials. Without any, it is the middle."""
        if self.starts:
            return self.starts[: trial + 1][-1]
        if self.choices:
            return self.choices[len(self.choices) // 2]
        middle = math.sqrt(math.prod(self.bounds)) if self.is_log else sum(self.bounds) / 2
        return round(middle) if self.is_whole else middle

    def nearest(self, value: Value | None) -> Value:
        """The closest value that it has, or its start if none is close."""
        numbers = [choice for choice in self.choices if not isinstance(choice, str)]
        if value is None or isinstance(value, str) or (self.choices and not numbers):
            return value if value is not None and value in self else self.start_of(0)
        if numbers:  # by ratio, as widths and rates are spaced; of two as close, the smaller
            return min(sorted(numbers), key=lambda number: abs(number - value) / (abs(number) + abs(value) or 1))
        within = min(max(value, self.bounds[0]), self.bounds[1])
        return round(within) if self.is_whole else float(within)

    def within_work(self, n_cells: int) -> "Domain":
        """Apply `max_work` for a dataset with this many training rows × labels. The smallest value stays."""
        if not self.max_work:
            return self
        sizes = sorted(map(int, self.choices))
        kept = [size for size in sizes if size * n_cells <= self.max_work] or sizes[:1]
        starts: list[Value] = [min(int(start), kept[-1]) for start in self.starts]
        return Domain(values=list(kept), start=starts if len(starts) > 1 else next(iter(starts), None), when=self.when)
