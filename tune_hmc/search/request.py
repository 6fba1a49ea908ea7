"""What a user asks of a search. Each field is a flag of the command, and an option of `run_search`."""

import os
import re
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from tune_hmc.readers.table_options import TableOptions
from tune_hmc.spaces.space import OBJECTIVE_TITLES, GivenObjective
from tune_hmc.support.errors import InputError
from tune_hmc.support.formatting import split_names

BUDGET = "Budget"
CLUSTER = "Cluster"
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_DURATION_PART = r"(\d+\.?\d*)\s*([smhd])\s*"


def flag(help: str, panel: str | None = None, written_as: str | None = None, default: Any = None, **limits: Any) -> Any:
    """`written_as` shows the form of a value that the command line takes as text."""
    return Field(default, description=help, json_schema_extra={"panel": panel, "written_as": written_as}, **limits)


class Request(BaseModel):
    """The flags of `search`. Those left at None come from the run that is resumed, or from the space."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    preset: str | None = flag(
        "A ready-made search: best for your own data, or demo, laptop, laptop-best, full, paper-grid or paper-best. "
        "Default: best for your own data without --models; otherwise full with GPUs, and laptop without."
    )
    space: Path | None = flag("A space file, instead of a preset.")
    datasets: list[Any] | None = flag(
        "Your files, benchmarks' names, or the suites paper, fun and go.", written_as="A,B", min_length=1
    )
    models: list[str] | None = flag(
        "Models' names, the suites paper and all, or your own as FILE.py:Class.", written_as="A,B", min_length=1
    )
    out: Path | None = flag("The run folder; an existing run is resumed. Default: runs/PRESET.")
    data_dir: Path | None = flag("Where the benchmarks' files are. Default: $TUNE_HMC_DATA, then a cache.")
    objective: GivenObjective | None = flag(
        f"What to optimise: {', '.join(OBJECTIVE_TITLES)}, or your own FILE.py:function. Default: map.",
        written_as="NAME",
    )
    metrics: list[str] | None = flag(
        "More metrics to compare by: fmax, smin, or your own. The run remembers them, until you give others, or none.",
        written_as="FILE.py:function",
    )
    folds: int | None = flag("Score each trial by cross-validation, with this many folds.", ge=1)
    sharing: bool | None = flag("Try what has won on the run's other datasets. Default: no.")
    skip_missing: bool = flag("Go on without datasets that cannot be downloaded.", default=False)
    retry_failed: bool = flag("Run again what has failed before.", default=False)
    save_models: bool | None = flag("Keep one final model per setting, for `predict`. Default: yes.")
    ensemble_size: int | None = flag("The most members of a dataset's ensemble; 0 makes none. Default: 12.", ge=0)
    mlflow: str | None = flag("Also send each finished job to this MLflow server.", written_as="URI")

    trials: int | None = flag("Search trials per setting.", BUDGET, ge=1)
    seeds: int | None = flag("Final runs per setting. With 0, the test split is never scored.", BUDGET, ge=0)
    max_epochs: int | None = flag("Epochs per run, at most.", BUDGET, ge=1)
    time_budget: float | None = flag("How long the whole command may take, final runs included.", BUDGET, "2h", gt=0)
    stall_timeout: float | None = flag(
        "End a job that neither advances nor computes for this long. Default: 10m.", BUDGET, "TIME", gt=0
    )
    cpus: int | None = flag("Cores to use in all. Default: every one that is allowed.", BUDGET, ge=1)

    address: str | None = flag(
        "Where to run: slurm inside a Slurm allocation, or auto or HOST:PORT for a Ray cluster. "
        "Default: $RAY_ADDRESS, else this machine.",
        CLUSTER,
    )
    backup: str | None = flag(
        "Keep a copy of the run in s3://, gs:// or a folder, and resume from it. The run remembers it, until you give "
        "another, or none.",
        CLUSTER,
        "URI",
    )
    gpus_per_trial: float | None = flag(
        "The share of a GPU for each trial. Default: from the memory that a trial needs.", CLUSTER, ge=0, le=1
    )
    cpus_per_trial: int | None = flag("Cores per trial. Default: 1, or 2 for much text.", CLUSTER, ge=1)
    max_workers: int | None = flag("How many workers an autoscaler can start.", CLUSTER, ge=1)
    worker_cpus: int | None = flag("Cores per such worker. Default: 4 per GPU, or 4.", CLUSTER, ge=1)
    worker_gpus: int | None = flag("GPUs per such worker. Default: 1 with --gpu-memory, else 0.", CLUSTER, ge=0)
    gpu_memory: float | None = flag("The memory of the workers' smallest GPU, in GiB.", CLUSTER, gt=0)
    gpu_price: float | None = flag("What an hour of one GPU costs, for the estimate and the bill.", CLUSTER, gt=0)

    table_options: dict[str, Any] = {}
    """Those that were given. They are flags of their own."""

    @model_validator(mode="before")
    @classmethod
    def _gather_table_options(cls, given: dict[str, Any]) -> dict[str, Any]:
        options = {key: given[key] for key in TableOptions.model_fields if given.get(key) is not None}
        return {key: value for key, value in given.items() if key not in TableOptions.model_fields} | {
            "table_options": options
        }

    @field_validator("datasets", "models", "metrics", mode="before")
    @classmethod
    def _listed(cls, names: Any) -> Any:
        if isinstance(names, str):
            return split_names(names)
        return names if names is None or isinstance(names, list | tuple) else [names]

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
