"""AutoGluon under `best`'s budget: `with_autogluon.py DATASET [SECONDS]`. It needs `autogluon.tabular`.

AutoGluon predicts one class, so each distinct set of labels is a class, and a label's probability is the sum over the
sets that have it. That suits data with few distinct sets, such as the image benchmarks. Like a final run, it learns
from the training and validation rows, and is scored once on the test split.
"""

import sys
import tempfile
import time

import numpy as np
from autogluon.tabular import TabularPredictor
from sklearn.metrics import label_ranking_average_precision_score

from tune_hmc import load_dataset


def main(name, seconds=600):
    dataset = load_dataset(name)
    known = dataset.train + dataset.valid
    label_sets, classes = np.unique(known.labels.toarray(), axis=0, return_inverse=True)
    with tempfile.TemporaryDirectory() as folder:
        start = time.monotonic()
        keeps_rare_classes = {"label_count_threshold": 1}
        predictor = TabularPredictor("label_set", "multiclass", "log_loss", folder, learner_kwargs=keeps_rare_classes)
        predictor.fit(known.features.assign(label_set=classes), time_limit=float(seconds))
        chances = predictor.predict_proba(dataset.test.features)
        taken = time.monotonic() - start
    scores = chances.to_numpy() @ label_sets[chances.columns]
    score = 100 * label_ranking_average_precision_score(dataset.test.labels.toarray(), scores)
    print(f"{name}: MAP {score:.2f} in {taken:.0f} s, with {len(label_sets)} classes")


if __name__ == "__main__":
    main(*sys.argv[1:])
