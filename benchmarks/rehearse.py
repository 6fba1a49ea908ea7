"""Rehearse the whole grid before paying for a cluster: all 96 settings of `full`, with two trials of one epoch.

python benchmarks/rehearse.py                  # on this machine's cores or GPUs
python benchmarks/rehearse.py --nodes 2        # through a Ray cluster of local nodes, each with a fake GPU
python benchmarks/rehearse.py --address auto   # on your cluster

Other flags go to `tune-hmc search`, and replace those above. The scores mean nothing.
"""

import argparse
import contextlib
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
import yaml

from tune_hmc import load_results
from tune_hmc.readers.benchmarks import catalogue
from tune_hmc.search.ray.guard import keep_ray_on_loopback

BUDGET = ["--preset", "full", "--trials", "2", "--max-epochs", "1", "--seeds", "1"]


def dataset_or_stand_in(name, folder):
    """Where only the training file cannot be had, the validation file takes its place, under another name."""
    try:
        catalogue.fetch(name)
    except catalogue.MissingDataError:
        paths = {file.split: Path(os.environ.get("TUNE_HMC_DATA", ""), file.path) for file in catalogue.files()[name]}
        if not all(split in paths and paths[split].is_file() for split in ("valid", "test")):
            raise
        print(f"{name} has no training file: {name}_stand_in trains on its validation file.")
        files = {split: str(path.resolve()) for split, path in (paths | {"train": paths["valid"]}).items()}
        (folder / f"{name}_stand_in.yaml").write_text(yaml.safe_dump(files))
        return str(folder / f"{name}_stand_in.yaml")
    return name


@contextlib.contextmanager
def local_cluster(n_nodes):
    """Gives the flags that lead a search to it."""
    keep_ray_on_loopback()
    from ray.cluster_utils import Cluster

    cluster = Cluster(True, head_node_args={"num_cpus": 0, "include_dashboard": False, "node_ip_address": "127.0.0.1"})
    try:
        for _ in range(n_nodes):
            cluster.add_node(num_cpus=max(1, os.cpu_count() // n_nodes), num_gpus=1)
        yield ["--address", cluster.address, "--gpus-per-trial", "0.125"]
    finally:
        cluster.shutdown()


def family_memory():
    """Of this process and all that it started, with shared pages counted once where the system can tell."""
    total = 0
    for process in [psutil.Process(), *psutil.Process().children(recursive=True)]:
        with contextlib.suppress(psutil.Error):
            memory = process.memory_full_info()
            total += getattr(memory, "pss", memory.uss)
    return total


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--nodes", type=int, default=0)
    parser.add_argument("--out", type=Path, help="Default: a new temporary folder")
    options, flags = parser.parse_known_args()
    folder = options.out or Path(tempfile.mkdtemp(prefix="rehearsal-"))
    folder.mkdir(parents=True, exist_ok=True)
    datasets = ",".join(dataset_or_stand_in(name, folder) for name in catalogue.PAPER)
    with local_cluster(options.nodes) if options.nodes else contextlib.nullcontext([]) as joining:
        command = ["-m", "tune_hmc.search", *BUDGET, "--datasets", datasets, "--out", folder, *joining, *flags]
        start, peak = time.monotonic(), 0
        with subprocess.Popen([sys.executable, *command], stdout=subprocess.DEVNULL) as search:
            while search.poll() is None:
                peak = max(peak, family_memory())
                time.sleep(2)
    results = load_results(folder)
    n_settings = len(results.results.groupby(["dataset", "model"]))
    n_failed = results.trials["error"].count()
    tables, diagrams = (sorted((folder / "report").rglob(pattern)) for pattern in ("*.tex", "cd_*.svg"))
    print(
        f"{n_settings} of 96 settings have a result, after {len(results.trials):,} trials of which {n_failed} failed. "
        f"{folder / 'report'} has {len(tables)} tables and {len(diagrams)} critical difference diagrams.\n"
        f"{time.monotonic() - start:.0f} s, and at most {peak / 2**30:.1f} GiB of this machine's memory."
    )
    sys.exit(search.returncode or n_settings != 96 or not tables or len(diagrams) != 3)


if __name__ == "__main__":
    main()
