"""Whether scores and promises hold on new rows, in made-up shops: `python -m benchmarks.honesty`.

Each shop has a long tail of categories, and may have variants, wrong labels, or drift. `best` searches its history with
one trial of `linear`, and its predictor then labels 2,000 new products that come as the earlier ones did. A promise
holds if the new rows that it accepts are at least that often right, and likewise an interval if it has their accuracy.
With another checkout's `tune_hmc` and `tests` beside it, it measures that one.
"""

import tempfile
from contextlib import redirect_stderr
from io import StringIO
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from tests.driving import drive_request
from tune_hmc import load_predictor, load_results

N_NEW = 2000
N_COMMON_WORDS = 5000


class Shop(NamedTuple):
    seed: int
    n_rows: int
    n_categories: int = 100
    most_variants: int = 1
    wrong_share: float = 0.0
    drift: float = 0.0
    """The share of the categories' words that has changed by the end of the history."""


def tables(shop):
    """Its history and its new rows. A title has two words that may be its category's, and three that any may have."""
    random = np.random.default_rng(shop.seed)
    words = np.array(["".join(random.choice(list("abcdefghiklmnoprstuv"), 7)) for _ in range(N_COMMON_WORDS)])
    early, late = random.choice(words, (2, shop.n_categories, 4))
    changes_at = random.uniform(0, 1 / max(shop.drift, 1e-9), early.shape)
    shares = 1 / np.arange(1, shop.n_categories + 1)

    def products(times):
        for number, time in enumerate(times):
            category = random.choice(shop.n_categories, p=shares / shares.sum())
            own = np.where(time > changes_at[category], late[category], early[category])
            telling = np.where(random.random(2) < 0.8, random.choice(own, 2, replace=False), random.choice(words, 2))
            title = " ".join([*telling, *random.choice(words, 3)])
            label = random.integers(shop.n_categories) if random.random() < shop.wrong_share else category
            for size in ["S", "M", "L", "XL", "XXL"][: random.integers(shop.most_variants) + 1]:
                yield f"p{time:.6f}-{number}-{size}", f"{title} size {size}", f"D{label % 8} > C{label}", time

    n_products = 2 * shop.n_rows // (1 + shop.most_variants)
    periods = np.linspace(0, 1, n_products), np.linspace(1, 1.2, N_NEW)
    frames = [pd.DataFrame(products(times), columns=["sku", "title", "category", "added"]) for times in periods]
    return frames if shop.drift else [frame.drop(columns="added") for frame in frames]


def measure(shop, folder):
    history, new = tables(shop)
    history.to_csv(folder / "shop.csv", index=False)
    flags = {"label_column": "category", "time_column": "added" if shop.drift else None}
    with redirect_stderr(StringIO()):
        drive_request(
            preset="best", datasets=folder / "shop.csv", models="linear", trials=1, out=folder / "run", **flags
        )
    predictor = load_predictor(folder / "run")
    is_right = (predictor.predict(new, leaves=True).str[0] == new["category"]).to_numpy()
    confidence = predictor.confidence(new).to_numpy()
    accepted = [(accuracy, confidence >= lowest) for accuracy, lowest in predictor.manifest.decisions.acceptance]
    (final,) = load_results(folder / "run").settings[0].results
    reported = final.usage.right if hasattr(final, "usage") else None
    return {
        "accuracy": 100 * is_right.mean(),
        "overconfidence": 100 * (confidence.mean() - is_right.mean()),
        "promises": len(accepted),
        "kept": sum(is_right[rows].mean() >= accuracy for accuracy, rows in accepted if rows.any()),
        "in_interval": reported[-1]["low"] <= 100 * is_right.mean() <= reported[-1]["high"] if reported else np.nan,
    }


def shops():
    kinds = [{}, {"n_categories": 1000}, {"most_variants": 5}, {"wrong_share": 0.15}, {"drift": 0.5}]
    sizes = [200] * 4 + [1000] * 4 + [5000]
    yield from (Shop(seed, n_rows, **kind) for seed, (n_rows, kind) in enumerate(product(sizes, kinds)))
    yield Shop(100, 20_000, most_variants=5, wrong_share=0.1)


def main():
    rows = []
    for shop in shops():
        with tempfile.TemporaryDirectory() as folder:
            rows.append(shop._asdict() | measure(shop, Path(folder)))
    found = pd.DataFrame(rows).astype({"in_interval": float})
    means = dict.fromkeys(["accuracy", "overconfidence", "in_interval"], "mean") | {"promises": "sum", "kept": "sum"}
    print(found.groupby(["drift", "n_categories", "most_variants", "wrong_share"]).agg(means).round(2).to_string())
    steady = found[found["drift"] == 0]
    print(steady.groupby("n_rows").agg(means).round(2).to_string())
    print(
        f"Without drift, {steady['kept'].sum()} of {steady['promises'].sum()} promises held, and "
        f"{steady['in_interval'].sum():.0f} of {steady['in_interval'].count()} intervals."
    )


if __name__ == "__main__":
    main()
