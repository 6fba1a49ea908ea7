"""One step of a user's own model before a search, to find what would silently have no effect."""

import re
import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from tune_hmc.data.dataset import Dataset
from tune_hmc.learners.base import UntrainedError
from tune_hmc.learners.device import CPU
from tune_hmc.learners.registry import ModelSpec
from tune_hmc.spaces.hyperparameters import OF_TEXT, CommonHyperparameters
from tune_hmc.spaces.space import Parameters, start_configuration
from tune_hmc.training.fitting import fit
from tune_hmc.training.phases import phase_data

N_ROWS = 32
WAYS_TO_READ_ALL = {"model_dump", "model_dump_json", "__dict__"}


def unread_parameters(spec: ModelSpec, parameters: Parameters, dataset: Dataset) -> set[str]:
    """Those that neither the step nor the user's text reads. The text counts since a later step may read more."""
    learner = spec.learner()
    configuration = {name: value for name, value in start_configuration(parameters).items() if name not in OF_TEXT}
    if "layers" in parameters:  # some are read only between two layers
        configuration["layers"] = max(parameters["layers"].extremes)
    read: set[str] = set()

    class Watched(learner.Hyper):  # type: ignore[misc,name-defined]
        def __getattribute__(self, name: str) -> Any:
            read.add(name)
            return super().__getattribute__(name)

        def __deepcopy__(self, memo: Any = None) -> "Watched":
            return self

    few_rows = dataset.train.take(np.arange(min(N_ROWS, len(dataset.train))))
    sample = replace(dataset, train=few_rows, valid=few_rows, label_names=None)
    try:
        hyper = Watched.model_validate(configuration)
        data = phase_data(sample, "search", hyper.recipe, CPU)
        read.clear()
        with warnings.catch_warnings(action="ignore"):
            next(fit(sample, data, learner, hyper, seed=0)).scores(data.held_out.features)
    except UntrainedError:
        raise
    except Exception:  # it may need a GPU, or more rows. Its trials will tell
        return set()
    if read & WAYS_TO_READ_ALL:
        return set()
    read.update(*(re.findall(r"(?<!self)\.(\w+)", file.text) for file in spec.code))
    return parameters.keys() - read - {*CommonHyperparameters.model_fields, *OF_TEXT}
