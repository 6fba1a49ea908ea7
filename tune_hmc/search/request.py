"""What a user asks of a search, and the space that follows from it."""

import math
import os
import re
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from tune_hmc.errors import InputError
from tune_hmc.readers.table_options import TableOptions
from tune_hmc.runs.entries import Keeping
from tune_hmc.runs.record import Record
from tune_hmc.spaces.space import Objective, Space, load_preset, load_space, parse_space, split_names

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_DURATION_PART = r"(\d+\.?\d*)\s*([smhd])\s*"


class Request(BaseModel):
    """The flags of `search`. Those left at None come from the space."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    preset: str | None = None
    space: Path | None = None
    datasets: list[str | Path | dict[str, Any]] | None = Field(default=None, min_length=1)
    models: list[str] | None = Field(default=None, min_length=1)
    out: Path | None = None
    data_dir: Path | None = None
    trials: int | None = Field(default=None, ge=1)
    seeds: int | None = Field(default=None, ge=0)
    max_epochs: int | None = Field(default=None, ge=1)
    objective: Objective | None = None
    folds: int | None = Field(default=None, ge=1)
    sharing: bool | None = None
    time_budget: float | None = Field(default=None, gt=0)
    stall_timeout: float | None = Field(default=None, gt=0)
    cpus: int | None = Field(default=None, ge=1)
    skip_missing: bool = False
    retry_failed: bool = False
    save_models: bool | None = None
    ensemble_size: int | None = Field(default=None, ge=0)
    backup: str | None = None
    mlflow: str | None = None

    address: str | None = None
    gpus_per_trial: float | None = Field(default=None, ge=0, le=1)
    cpus_per_trial: int | None = Field(default=None, ge=1)
    max_workers: int | None = Field(default=None, ge=1)
    worker_cpus: int | None = Field(default=None, ge=1)
    worker_gpus: int | None = Field(default=None, ge=0)
    gpu_memory: float | None = Field(default=None, gt=0)

    table_options: dict[str, Any] = {}
    """Those that were given. They are flags of their own."""

    @model_validator(mode="before")
    @classmethod
    def _gather_table_options(cls, given: dict[str, Any]) -> dict[str, Any]:
        options = {key: given[key] for key in TableOptions.model_fields if given.get(key) is not None}
        return {key: value for key, value in given.items() if key not in TableOptions.model_fields} | {
            "table_options": options
        }

    @field_validator("datasets", "models", mode="before")
    @classmethod
    def _listed(cls, names: Any) -> Any:
        if isinstance(names, str):
            return split_names(names)
        return [names] if isinstance(names, Path | dict) else names

    @field_validator("backup", "mlflow", mode="before")
    @classmethod
    def _as_text(cls, place: Any) -> Any:
        return str(place) if isinstance(place, Path) else place

    @field_validator("time_budget", "stall_timeout", mode="before")
    @classmethod
    def _in_seconds(cls, duration: Any) -> Any:
        if not isinstance(duration, str):
            return duration
        if not re.fullmatch(f"({_DURATION_PART})+", duration.lower()):
            raise ValueError(f"expected a duration such as 90s, 45m, 2h or 1h30m, got {duration!r}")
        return sum(float(count) * _SECONDS[unit] for count, unit in re.findall(_DURATION_PART, duration.lower()))

    @model_validator(mode="after")
    def _has_cores_for_a_trial(self) -> Self:
        if self.cpus and self.cpus < self.trial_cpus:
            raise ValueError(f"--cpus {self.cpus} leaves no room for a trial of --cpus-per-trial {self.cpus_per_trial}")
        return self

    @property
    def trial_cpus(self) -> int:
        return self.cpus_per_trial or 1

    @property
    def stall_seconds(self) -> float:
        """Unless it is given: ten minutes, or a tenth of a short time budget. Compiling the kernels takes a minute."""
        return self.stall_timeout or min(600, max(60, (self.time_budget or math.inf) / 10))

    @property
    def cluster_address(self) -> str | None:
        """As in Ray, `RAY_ADDRESS` counts where none is given. None is a Ray of the search's own, on this machine."""
        address = self.address or os.environ.get("RAY_ADDRESS")
        return None if address in ("", "local") else address

    @property
    def space_name(self) -> str | None:
        if self.preset and self.space:
            raise InputError("give --preset or --space, not both")
        return str(self.space) if self.space else self.preset

    def folder(self, space_name: str) -> Path:
        return self.out or Path("runs") / Path(space_name).stem

    def base_space(self, space_name: str, record: Record) -> Space:
        """A resumed run keeps the preset that it recorded, whatever has since become of that file."""
        if self.space:
            return load_space(self.space)
        if record.meta.get("space_name") != space_name:
            return load_preset(space_name)
        return parse_space(record.meta["space"], "the recorded space")

    def is_bare_resume(self, space_name: str, record: Record) -> bool:
        """It asks for the run's own settings, and for no others."""
        return self._inherits(space_name, record) and not (self.datasets or self.models)

    def _inherits(self, space_name: str, record: Record) -> bool:
        return bool(self.out) and not self.space_name and record.meta.get("space_name") == space_name

    @property
    def overrides(self) -> dict[str, Any]:
        keys = {"trials", "seeds", "max_epochs", "objective", "folds", "sharing"}
        return self.model_dump(include=keys, exclude_none=True)

    def choices(self, space_name: str, record: Record) -> dict[str, Any]:
        """The flags that override the space. A search that names its folder but no space inherits the run's."""
        return (record.meta["choices"] if self._inherits(space_name, record) else {}) | self.overrides

    def keeping(self, space_name: str, record: Record) -> Keeping:
        """Inherited as the choices are."""
        inherited = record.meta.get("keeping", {}) if self._inherits(space_name, record) else {}
        return Keeping(**inherited | self.model_dump(include=set(Keeping.model_fields), exclude_none=True))
