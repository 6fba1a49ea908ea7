"""How well labels with few training rows are ranked."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from torch import Tensor

from tune_hmc.metrics.precision import Chunks, label_average_precision

RARE_SHARE = 0.01


def rare_label_metrics(scored: Chunks, training_shares: Tensor) -> dict[str, float]:
    """Over the labels that have a true test row. Rare ones are in at most 1% of the training rows."""
    precision = label_average_precision(scored).cpu().numpy()
    shares = training_shares.numpy()
    precision, shares = precision[~np.isnan(precision)], shares[~np.isnan(precision)]
    rare = precision[shares <= RARE_SHARE]
    figures = {"rare_map": 100 * float(rare.mean())} if len(rare) else {}
    return figures | spearman("frequency_spearman", shares, precision)


def spearman(name: str, a: NDArray[Any], b: NDArray[Any]) -> dict[str, float]:
    """Under that name, where it is defined."""
    is_defined = len(a) > 1 and np.ptp(a) > 0 and np.ptp(b) > 0
    return {name: float(pd.Series(a).rank().corr(pd.Series(b).rank()))} if is_defined else {}
