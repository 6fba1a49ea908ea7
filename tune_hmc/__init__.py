"""Hyperparameter search for hierarchical multi-label classification.

The names in `__all__` are the public API; see docs/python.md. Each is imported on first use, so that
importing this package loads neither torch nor Ray.
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tune_hmc.api.estimator import HierarchicalClassifier
    from tune_hmc.api.functions import (
        build_report,
        export_predictor,
        load_dataset,
        load_predictor,
        load_results,
        refit_predictor,
        review_labels,
        run_doctor,
        run_search,
        serve_predictor,
        train_model,
    )
    from tune_hmc.learners.base import Fitted, Learner
    from tune_hmc.models.base import Model, Task
    from tune_hmc.spaces.hyperparameters import CommonHyperparameters, Hyperparameters
    from tune_hmc.support.errors import InputError, RunError

# Read when torch loads. Its idle threads would otherwise spin for milliseconds, on the cores that the box kernels need.
os.environ.setdefault("GOMP_SPINCOUNT", "2000")
# Read when these libraries load. Otherwise they report their use to their makers.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

__all__ = [
    "CommonHyperparameters",
    "Fitted",
    "HierarchicalClassifier",
    "Hyperparameters",
    "InputError",
    "Learner",
    "Model",
    "RunError",
    "Task",
    "build_report",
    "export_predictor",
    "load_dataset",
    "load_predictor",
    "load_results",
    "refit_predictor",
    "review_labels",
    "run_doctor",
    "run_search",
    "serve_predictor",
    "train_model",
]

_HOMES = {
    "HierarchicalClassifier": "api.estimator",
    "Hyperparameters": "spaces.hyperparameters",
    "CommonHyperparameters": "spaces.hyperparameters",
    "Fitted": "learners.base",
    "Learner": "learners.base",
    "InputError": "support.errors",
    "RunError": "support.errors",
    "Model": "models.base",
    "Task": "models.base",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES.get(name, 'api.functions')}"), name)
