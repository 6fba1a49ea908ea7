"""Choose the portfolio from the table, and write it into the package: `python benchmarks/search/portfolio.py`."""

import json

import numpy as np
import yaml
from table import table

from tune_hmc.spaces.portfolio import FILE

SIZE = 8
SECTIONS = {"mbm": "mbm, mbm-t", "chmcnn": "others"}
HEADER = "# Written by benchmarks/search/portfolio.py, from validation scores. Each model's best come first.\n"


def chosen(model, without=None):
    """Greedily, each is the one that most lowers the datasets' mean regret. When none does, it begins again.

    `without` leaves out a dataset, all that was derived from it, and the configurations that were picked by hand on it.
    """
    trials = table().query("model == @model and dataset != @without and origin != @without")
    trials = trials.query("origin != 'hand'") if without else trials
    scores = trials.pivot(index="key", columns="dataset", values="score")
    typical = trials.query("origin == 'random'").groupby("dataset")["score"].quantile(0.75)
    # The root rewards being near the best on every dataset, not only on the one with the widest spread.
    regrets = np.sqrt((scores.max() - scores) / (scores.max() - typical)).dropna()
    portfolio, reached = [], np.inf
    while len(portfolio) < SIZE:
        left = np.minimum(regrets.drop(portfolio), reached).mean(axis=1)
        if left.min() < np.mean(reached):
            portfolio.append(left.idxmin())
            reached = np.minimum(reached, regrets.loc[portfolio[-1]].to_numpy())
        else:
            reached = np.inf
    return list(map(json.loads, portfolio))


if __name__ == "__main__":
    sections = {section: chosen(model) for model, section in SECTIONS.items()}
    FILE.write_text(HEADER + yaml.safe_dump(sections, sort_keys=False, default_flow_style=None, width=500))
