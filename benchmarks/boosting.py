"""`boosting` beside three libraries, on one core: `boosting.py DATASET [SECONDS]`. It needs those libraries.

All get the same features and depth, and none is tuned. XGBoost and CatBoost stop before 300 rounds if the time is up.
The scores are on the validation split.
"""

import sys
import time
from types import SimpleNamespace

import catboost
import lightgbm
import numpy as np
import torch
import xgboost
from scipy import special
from sklearn.metrics import label_ranking_average_precision_score

from tune_hmc import load_dataset
from tune_hmc.learners.classic.boosting import Boosting
from tune_hmc.learners.device import CPU
from tune_hmc.training.phases import phase_data

HYPER = Boosting.Hyper(trees=300, min_leaf=10, scaling="quantile")


def by_xgboost(x, y, new, is_late):
    class Stop(xgboost.callback.TrainingCallback):
        def after_iteration(self, model, epoch, log):
            return is_late()

    options = {"objective": "binary:logistic", "multi_strategy": "multi_output_tree", "nthread": 1, "max_bin": 32}
    options |= {"max_depth": HYPER.depth, "eta": HYPER.step, "lambda": HYPER.l2, "colsample_bynode": 0.3}
    prior = special.logit(y.mean(0))
    rows = xgboost.DMatrix(x, y, base_margin=np.tile(prior, (len(x), 1)))
    model = xgboost.train(options, rows, HYPER.trees, callbacks=[Stop()])
    return model.predict(xgboost.DMatrix(new, base_margin=np.tile(prior, (len(new), 1)))), model.num_boosted_rounds()


def by_catboost(x, y, new, is_late):
    options = {"loss_function": "MultiLogloss", "thread_count": 1, "border_count": 32, "allow_writing_files": False}
    # It cannot start from the labels' frequencies, so it gets a larger step.
    options |= {"depth": HYPER.depth, "learning_rate": 4 * HYPER.step, "l2_leaf_reg": HYPER.l2, "rsm": 0.3}
    model = catboost.CatBoostClassifier(iterations=HYPER.trees, verbose=False, **options)
    stop = SimpleNamespace(after_iteration=lambda info: not is_late())
    model.fit(x, y, callbacks=[stop])
    return model.predict_proba(new), model.tree_count_


def by_lightgbm(x, y, new, is_late):
    """A model for each label."""
    options = {"objective": "binary", "num_threads": 1, "verbose": -1, "max_bin": 32, "extra_trees": True}
    options |= {"max_depth": HYPER.depth, "eta": HYPER.step, "lambda_l2": HYPER.l2, "feature_fraction_bynode": 0.3}
    rounds = 50  # with more, each label's own trees take minutes in all
    models = (lightgbm.train(options, lightgbm.Dataset(x, column), rounds) for column in y.T)
    return np.column_stack([model.predict(new) for model in models]), rounds


def main(name, seconds=60):
    torch.set_num_threads(1)
    dataset = load_dataset(name).without_test()
    data = phase_data(dataset, "search", HYPER.recipe, CPU)
    labels = data.training.labels.toarray()
    varies = labels.any(0) & ~labels.all(0)
    truth = data.held_out.labels.toarray()

    def ours(x, y, new, is_late):
        fitted = next(Boosting().fit(data.training, dataset.taxonomy, HYPER, 0))
        return special.expit(fitted.scores(data.held_out.features))[:, varies], HYPER.trees

    rows = data.training.features.dense(), labels[:, varies].astype(np.float32), data.held_out.features.dense()
    for booster in ours, by_xgboost, by_catboost, by_lightgbm:
        start = time.process_time()
        scores = np.tile(labels.mean(0), (len(truth), 1))
        scores[:, varies], rounds = booster(*rows, lambda start=start: time.process_time() - start > float(seconds))
        taken = time.process_time() - start
        score = 100 * label_ranking_average_precision_score(truth, scores)
        print(f"{booster.__name__}: MAP {score:.2f} after {rounds} rounds, in {taken:.0f} s", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
