"""The driver under load: the real record, studies and Tuner, with workers that only sleep.

python benchmarks/scheduling.py busy   # 32 slots, trials of 5 s, 96 settings
python benchmarks/scheduling.py many   # 10,000 trials that take no time
"""

import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import yaml

from tune_hmc import load_results
from tune_hmc.search.driver import search
from tune_hmc.search.ray.connection import connected
from tune_hmc.search.ray.guard import keep_ray_on_loopback
from tune_hmc.search.request import Request
from tune_hmc.training.jobs import Outcome


def run(folder, n_slots, n_trials, seconds):
    keep_ray_on_loopback()
    import ray

    from tune_hmc.search.ray import tuning

    class Sleeper(tuning.JobRunner):
        def setup(self, config):
            super().setup(config | {"job": tuning.ByReference(content := config["job"].take())})
            self._outcomes = map(self.sleep, content[:1])

        def sleep(self, job):
            start = time.time()
            time.sleep(seconds)
            scores = {"score": start % 1, "valid_map": start % 1, "epochs": 1, "best_epoch": 1}
            return Outcome(job.entry(state="complete", seconds=time.time() - start, **scores))

    tuning.JobRunner = Sleeper
    (folder / "table.csv").write_text("x,labels\n" + "1,a/b\n2,a/c\n" * 10)
    datasets = [
        {"name": f"d{n}", "train": str(folder / "table.csv"), "label_column": "labels", "keep_columns": "x"}
        for n in range(12)
    ]
    parameters = {"lr": {"min": 1e-4, "max": 1e-2}, "dropout": {"min": 0, "max": 0.5}, "hidden_dim": [64, 128, 256]}
    (folder / "space.yaml").write_text(yaml.safe_dump({"datasets": datasets, "parameters": parameters}))
    ray.init("local", num_cpus=n_slots, include_dashboard=False, _node_ip_address="127.0.0.1", log_to_driver=False)
    with connected(None):
        search(Request(space=folder / "space.yaml", out=folder / "run", trials=n_trials, seeds=0), quiet=True)
    ray.shutdown()
    trials = [trial for setting in load_results(folder / "run").settings for trial in setting.trials.values()]
    return np.array(sorted((trial.finished_at - trial.seconds, trial.finished_at) for trial in trials)).T


def busy(folder):
    starts, ends = run(folder, n_slots=32, n_trials=12, seconds=5)
    running = np.arange(1, len(starts) + 1) - np.searchsorted(np.sort(ends), starts, side="right")
    assert running.max() == 32, f"only {running.max()} slots were ever busy at once"
    full = starts[running.argmax()]
    share = (ends - np.maximum(starts, full)).clip(0).sum() / (32 * (ends.max() - full))
    print(f"{len(starts)} trials: slots were busy {share:.1%} of the {ends.max() - full:.0f} s after start-up")


def many(folder):
    _, ends = run(folder, n_slots=4, n_trials=105, seconds=0)
    first, last = 1000 / (ends[1010] - ends[10]), 1000 / (ends[-1] - ends[-1001])
    gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)
    print(
        f"{len(ends):,} trials: {first:.1f} a second in the first thousand, {last:.1f} in the last ({last / first:.0%})"
    )
    print(f"{1e3 * (ends[-1] - ends[0]) / len(ends):.0f} ms per trial over all; peak memory {gigabytes:.2f} GB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        {"busy": busy, "many": many}[sys.argv[1]](Path(scratch))
