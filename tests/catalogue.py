"""A made-up product catalogue. Each row has one category, and some rows are much harder than others."""

import numpy as np
import pandas as pd

from tests.driving import drive

PARAMETERS = {"lr": 0.01, "hidden_dim": 32, "layers": 1, "batch_size": 128}


def catalogue(n_rows, seed=0, n_leaves=12, clear_words=0.25, n_words=30):
    random = np.random.RandomState(seed)

    def title(leaf):
        kinds = random.choice(3, 8, p=[clear_words, 0.15, 0.85 - clear_words])
        stems = [f"leaf{leaf}", f"group{leaf % 4}", f"leaf{random.randint(n_leaves)}"]
        return " ".join(
            f"{stems[kind] if kind < 2 or random.rand() < 0.1 else 'any'}w{random.randint(n_words)}" for kind in kinds
        )

    leaves = random.randint(n_leaves, size=n_rows)
    return pd.DataFrame(
        {
            "sku": [f"S{seed}-{number:05}" for number in range(n_rows)],
            "title": list(map(title, leaves)),
            "brand": random.choice(["acme", "bolt", "cord"], n_rows),
            "price": random.lognormal(2 + leaves % 4 / 3).round(2),
            "category": [f"g{leaf % 4}/leaf{leaf}" for leaf in leaves],
        }
    )


def tune(folder, rows, models, parameters=PARAMETERS, max_epochs=4, **keys):
    rows.to_csv(folder / "items.csv", index=False)
    source = {"train": folder / "items.csv", "label_column": "category", **keys}
    budget = {"trials": 1, "seeds": 1, "max_epochs": max_epochs, "ensemble_size": 4}
    drive(folder / "run", datasets=[source], models=models, parameters=parameters, **budget)
    return folder / "run"
