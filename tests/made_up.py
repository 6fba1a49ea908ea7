"""Records of any size and shape, with random scores, for the report."""

from contextlib import closing

import numpy as np

from tune_hmc.learners.parameters import setting_parameters
from tune_hmc.learners.registry import LEARNERS, ModelSpec
from tune_hmc.runs.entries import DatasetEntry, FinalEntry, SettingEntry, TrialEntry
from tune_hmc.runs.writer import RecordWriter
from tune_hmc.spaces.space import load_preset


def made_up_run(folder, datasets, models, n_trials, *, failed=(), unfinished=()):
    """`failed` and `unfinished` name models."""
    random, space = np.random.RandomState(0), load_preset("full")
    sizes = {"features": 9, "labels": 9, "edges": 8, "ancestor_pairs": 9, "rows": {"train": 9, "valid": 3, "test": 3}}
    folder.mkdir(parents=True, exist_ok=True)
    with closing(RecordWriter(folder)) as writer:
        writer._connection.execute("PRAGMA synchronous = OFF")
        writer.declare(datasets=[DatasetEntry(name=name, source=name, fingerprint={}, **sizes) for name in datasets])
        for dataset, (strength, model) in ((dataset, item) for dataset in datasets for item in enumerate(models)):
            names = {"dataset": dataset, "model": model}
            domains = setting_parameters(space, dataset, ModelSpec(model if model in LEARNERS else "mlp"), 0, "")
            budget = {"n_trials": n_trials, "n_seeds": 3, "protocol": space.protocol}
            writer.declare(
                settings=[
                    SettingEntry(
                        **names, **budget, plain_name=model, model_source=model, model_code=None, parameters=domains
                    )
                ]
            )
            writer.reload()
            scores = 60 + strength / 3 - random.exponential(4, n_trials // 2 if model in unfinished else n_trials)
            for number, score in enumerate(scores):
                configuration = {name: drawn(domain, random) for name, domain in domains.items()}
                ran = {
                    "state": "pruned" if score < 57 else "complete",
                    "score": score,
                    "valid_map": score,
                    "valid_cv": 1,
                }
                ending = {"state": "failed", "error": "ValueError: <bad> " * 9} if model in failed else ran
                spent = {"epochs": 9, "best_epoch": 5, "seconds": 7}
                writer.add(
                    TrialEntry(**names, **ending, **spent, trial=number, proposal=number, configuration=configuration)
                )
            for seed in range(0 if model in (*failed, *unfinished) else 3):
                metrics = {key: scores.max() + random.randn() for key in ("map", "cmap", "auprc", "h_f1")}
                metrics |= {"cv": random.rand(), "threshold": 0.4, "epochs": 5, "train_seconds": 3}
                writer.add(FinalEntry(**names, trial=scores.argmax(), seed=seed, metrics=metrics, seconds=4))
    return folder


def drawn(domain, random):
    if domain.choices:
        return domain.choices[random.randint(len(domain.choices))]
    return domain.nearest(
        np.exp(random.uniform(*np.log(domain.bounds))) if domain.is_log else random.uniform(*domain.bounds)
    )
