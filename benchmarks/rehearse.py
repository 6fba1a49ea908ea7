"""Rehearse the whole grid before paying for a cluster: all 96 settings of `full`, with two trials of one epoch.

    python benchmarks/rehearse.py                            # on this machine's cores or GPUs
    python benchmarks/rehearse.py --address auto             # on your Ray cluster
    python benchmarks/rehearse.py --sbatch "" --backup URI   # on Slurm, with any options for sbatch in the quotes

It also rehearses a disaster: midway it kills the search, and then gives the same command again. On Slurm it deletes
the run folder too. Other flags go to `tune-hmc search`. The scores mean nothing.
"""

import argparse
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tune_hmc import load_results
from tune_hmc.readers.benchmarks import catalogue
from tune_hmc.runs.record_file import record_so_far

BUDGET = ["--preset", "full", "--trials", "2", "--max-epochs", "1", "--seeds", "1"]
SBATCH_FILE = Path(__file__).parents[1] / "deploy" / "search.sbatch"


def finished_jobs(folder):
    """When each finished. A job that is done again gets another time."""
    return {(job.kind, job.key): job.finished_at for job in record_so_far(folder).log}


def on_slurm(options, flags, folder):
    def submit():
        command = ["sbatch", "--parsable", *shlex.split(options), SBATCH_FILE, *flags]
        return subprocess.check_output(command, text=True).strip().partition(";")[0]

    def is_queued(job):
        return bool(subprocess.run(["squeue", "--noheader", f"--jobs={job}"], capture_output=True).stdout)

    job = submit()
    while is_queued(job) and record_so_far(folder).status()["settings_finished"] < 48:
        time.sleep(2)
    subprocess.run(["scancel", job], check=True)
    while is_queued(job):
        time.sleep(2)
    before = finished_jobs(folder)
    shutil.rmtree(folder)
    job = submit()
    while is_queued(job):
        time.sleep(2)
    return before


def here(flags, folder):
    command = [sys.executable, "-m", "tune_hmc.search", *flags]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as search:
        while search.poll() is None and record_so_far(folder).status()["finals_finished"] < 48:
            time.sleep(2)
        search.kill()
    before = finished_jobs(folder)
    subprocess.run(command, stdout=subprocess.DEVNULL)
    return before


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--sbatch", metavar="OPTIONS")
    parser.add_argument("--expr-go", default="expr_go", metavar="FILE", help="A dataset file to use in its place")
    options, flags = parser.parse_known_args()
    Path("runs").mkdir(exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix="rehearsal-", dir="runs"))
    datasets = ",".join(options.expr_go if name == "expr_go" else name for name in catalogue.PAPER)
    flags, start = [*BUDGET, "--datasets", datasets, "--out", folder, *flags], time.monotonic()
    before = here(flags, folder) if options.sbatch is None else on_slurm(options.sbatch, flags, folder)
    after = finished_jobs(folder)
    print(f"Cancelled after {len(before)} of {len(after)} jobs; {len(before.items() - after.items())} were repeated.")

    results = load_results(folder)
    n_settings, n_failed = len(results.results.groupby(["dataset", "model"])), results.record.status()["failed_jobs"]
    tables, diagrams = (sorted((folder / "report").rglob(pattern)) for pattern in ("*.tex", "cd_*.svg"))
    print(
        f"{n_settings} of 96 settings have a result, and {n_failed} jobs failed, in {time.monotonic() - start:.0f} s. "
        f"{folder / 'report'} has {len(tables)} tables and {len(diagrams)} critical difference diagrams."
    )
    sys.exit(n_settings != 96 or not tables or len(diagrams) != 3)


if __name__ == "__main__":
    main()
