"""`best` under a time budget, and Omikuji's label trees beside it.

    large_data.py best DATASET BUDGET [SEARCH FLAG...]
    large_data.py omikuji DATASET    (pip install omikuji)
    large_data.py table FILE.csv     makes 200,000 rows of 50 numbers, and 500 labels in the column `labels`

Memory is the peak of all the command's processes together, with shared pages counted once.
"""

import json
import resource
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

SHOWN = ["map", "p_at_1", "ndcg_at_5", "micro_f1", "macro_f1"]


def watched(command):
    """Its seconds, the peak of its processes together, and that of the largest."""
    start, process, together, largest = time.monotonic(), psutil.Popen(command, stdout=sys.stderr), 0, 0
    while process.poll() is None:
        with suppress(psutil.Error):
            sizes = [each.memory_full_info().pss for each in (process, *process.children(recursive=True))]
            together, largest = max(together, sum(sizes)), max(largest, *sizes)
        time.sleep(2)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return {"seconds": time.monotonic() - start, "gigabytes": together / 1e9, "largest_process": largest / 1e9}


def best(dataset, budget, *flags):
    from tune_hmc.runs.record_file import read_record
    from tune_hmc.runs.served import shipped

    run = Path(tempfile.mkdtemp(), "run")
    search = ["search", "--preset", "best", "--datasets", dataset, "--time-budget", budget, "--out", str(run), *flags]
    spent = watched([sys.executable, "-m", "tune_hmc", *search])
    record = read_record(run)
    found = shipped(record, *record.datasets)
    return {"run": str(run), "model": found.key.model} | {key: found.job.metrics[key] for key in SHOWN} | spent


def omikuji(dataset):
    """As Annif uses it: word TF-IDF, and three unbalanced trees of depth 3. Like a final run, on train + valid."""
    import omikuji
    from sklearn.datasets import dump_svmlight_file
    from sklearn.feature_extraction.text import TfidfVectorizer

    from tune_hmc import load_dataset

    dataset = load_dataset(dataset)
    start, is_leaf = time.process_time(), dataset.taxonomy.n_descendants == 0
    texts, truth = {}, {}
    for name, split in {"train": dataset.train + dataset.valid, "test": dataset.test}.items():
        has_leaf = split.labels[:, is_leaf].sum(axis=1) > 0
        texts[name] = [" ".join(row) for row in split.features[has_leaf].itertuples(index=False)]
        truth[name] = split.labels[:, is_leaf][has_leaf]
    words = TfidfVectorizer(sublinear_tf=True, min_df=2, dtype=np.float32)
    train, test = words.fit_transform(texts["train"]), words.transform(texts["test"])
    settings = omikuji.Model.default_hyper_param()
    settings.cluster_k, settings.cluster_balanced, settings.max_depth = 100, False, 3
    with tempfile.NamedTemporaryFile() as file:
        file.write(f"{train.shape[0]} {train.shape[1]} {is_leaf.sum()}\n".encode())
        dump_svmlight_file(train, truth["train"].astype(int), file, multilabel=True)
        file.flush()
        model = omikuji.Model.train_on_data(file.name, settings, n_threads=1)
    seconds, gains, by_row = time.process_time() - start, 1 / np.log2(np.arange(2, 7)), []
    for row, labels in zip(test, truth["test"].tolil().rows, strict=True):
        ranked = model.predict(list(zip(row.indices.tolist(), row.data.tolist(), strict=True)), top_k=5)
        hits = np.array([label in labels for label, _ in ranked])
        by_row.append((hits[0], hits @ gains[: len(hits)] / gains[: len(labels)].sum()))
    p_at_1, ndcg = 100 * np.mean(by_row, axis=0)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    return {"p_at_1": p_at_1, "ndcg_at_5": ndcg, "cpu_seconds": seconds, "gigabytes": peak}


def table(path):
    random = np.random.default_rng(0)
    leaves = random.integers(475, size=200_000)
    centres = random.normal(size=(25, 50))[np.arange(475) % 25] + 0.6 * random.normal(size=(475, 50))
    rows = pd.DataFrame(centres[leaves] + random.normal(size=(len(leaves), 50))).add_prefix("x")
    rows.assign(labels=[f"g{leaf % 25}/l{leaf}" for leaf in leaves]).to_csv(path, index=False, float_format="%.4f")
    return {"rows": len(rows)}


if __name__ == "__main__":
    figures = {"best": best, "omikuji": omikuji, "table": table}[sys.argv[1]](*sys.argv[2:])
    print(json.dumps({key: round(value, 2) if isinstance(value, float) else value for key, value in figures.items()}))
