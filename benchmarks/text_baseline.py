"""Ten lines of scikit-learn on a text dataset, for `best` to be held against: `text_baseline.py DATASET`.

TF-IDF of word 1–2-grams and character 3–5-grams, and a linear SVM per label. It trains on train alone, and valid
chooses C and the threshold.
"""

import sys
import time

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import f1_score, label_ranking_average_precision_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_union
from sklearn.svm import LinearSVC

from tune_hmc import load_dataset


def mean_precision(truth, scores):
    return 100 * label_ranking_average_precision_score(truth, scores, sample_weight=truth.any(1)) * truth.any(1).mean()


def main():
    dataset, start = load_dataset(sys.argv[1]), time.process_time()
    texts = {name: split.features.astype(str).agg(" ".join, axis=1) for name, split in dataset.splits.items()}
    y = {name: split.labels.toarray() for name, split in dataset.splits.items()}
    pieces = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 5), sublinear_tf=True)
    union = make_union(TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True), pieces).fit(texts["train"])
    x = {name: union.transform(rows) for name, rows in texts.items()}
    models = [OneVsRestClassifier(LinearSVC(C=c)).fit(x["train"], y["train"]) for c in (0.1, 0.3, 1)]
    model = max(models, key=lambda model: mean_precision(y["valid"], model.decision_function(x["valid"])))
    valid, test = (model.decision_function(x[name]) for name in ("valid", "test"))
    threshold = max(np.linspace(-1, 0.5, 31), key=lambda cut: f1_score(y["valid"], valid >= cut, average="micro"))
    micro, macro = (100 * f1_score(y["test"], test >= threshold, average=mean) for mean in ("micro", "macro"))
    seconds = time.process_time() - start
    print(f"MAP {mean_precision(y['test'], test):.2f}, micro F1 {micro:.2f}, macro F1 {macro:.2f}, {seconds:.0f} s")


if __name__ == "__main__":
    main()
