"""The commands that train."""

import json
from pathlib import Path
from typing import Annotated, Any, get_args

import typer

from tune_hmc.api import functions
from tune_hmc.cli import options
from tune_hmc.cli.options import option
from tune_hmc.cli.output import print_report, print_table, tell
from tune_hmc.spaces.space import Objective

BUDGET, CLUSTER = "Budget", "Cluster"


@options.with_table_options
def search(
    preset: Annotated[
        str | None,
        option(
            "A ready-made search: best for your own data, or demo, laptop, laptop-best, full, paper-grid or "
            "paper-best. Default: full with GPUs, else laptop."
        ),
    ] = None,
    space: options.SpaceFile = None,
    datasets: Annotated[
        str | None, option("Your files, benchmarks' names, or the suites paper, fun and go.", metavar="A,B")
    ] = None,
    models: Annotated[
        str | None, option("Models' names, the suites paper and all, or your own as FILE.py:Class.", metavar="A,B")
    ] = None,
    out: Annotated[Path | None, option("The run folder; an existing run is resumed. Default: runs/PRESET.")] = None,
    data_dir: options.DataDir = None,
    objective: Annotated[
        str | None, option(f"What to optimise: {', '.join(get_args(Objective))}. Default: map.", metavar="NAME")
    ] = None,
    folds: Annotated[int | None, option("Score each trial by cross-validation, with this many folds.")] = None,
    sharing: Annotated[bool | None, option("Try what has won on the run's other datasets. Default: no.")] = None,
    skip_missing: Annotated[
        bool, typer.Option("--skip-missing", help="Go on without datasets that cannot be downloaded.")
    ] = False,
    retry_failed: Annotated[bool, typer.Option("--retry-failed", help="Run again what has failed before.")] = False,
    save_models: Annotated[
        bool | None, option("Keep one final model per setting, for `predict`. Default: yes.")
    ] = None,
    ensemble_size: Annotated[
        int | None, option("The most members of a dataset's ensemble; 0 makes none. Default: 12.")
    ] = None,
    mlflow: Annotated[str | None, option("Also send each finished job to this MLflow server.", metavar="URI")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the plan and its rough cost, and stop.")] = False,
    trials: Annotated[int | None, option("Search trials per setting.", BUDGET)] = None,
    seeds: Annotated[
        int | None, option("Final runs per setting. With 0, the test split is never scored.", BUDGET)
    ] = None,
    max_epochs: Annotated[int | None, option("Epochs per run, at most.", BUDGET)] = None,
    time_budget: Annotated[
        str | None, option("How long the whole command may take, final runs included.", BUDGET, "2h")
    ] = None,
    stall_timeout: Annotated[
        str | None, option("End a job that makes no progress for this long. Default: 10m.", BUDGET, "TIME")
    ] = None,
    cpus: Annotated[int | None, option("Cores to use in all. Default: every one that is allowed.", BUDGET)] = None,
    address: Annotated[
        str | None,
        option(
            "Where to run: slurm inside a Slurm allocation, or auto or HOST:PORT for a Ray cluster. "
            "Default: $RAY_ADDRESS, else this machine.",
            CLUSTER,
        ),
    ] = None,
    backup: Annotated[
        str | None, option("Keep a copy of the run in s3://, gs:// or a folder, and resume from it.", CLUSTER, "URI")
    ] = None,
    gpus_per_trial: Annotated[
        float | None, option("The share of a GPU for each trial. Default: from the memory that a trial needs.", CLUSTER)
    ] = None,
    cpus_per_trial: Annotated[int | None, option("Cores per trial. Default: 1, or 2 for much text.", CLUSTER)] = None,
    max_workers: Annotated[int | None, option("How many workers an autoscaler can start.", CLUSTER)] = None,
    worker_cpus: Annotated[int | None, option("Cores per such worker. Default: 4 per GPU, or 4.", CLUSTER)] = None,
    worker_gpus: Annotated[
        int | None, option("GPUs per such worker. Default: 1 with --gpu-memory, else 0.", CLUSTER)
    ] = None,
    gpu_memory: Annotated[float | None, option("The memory of the workers' smallest GPU, in GiB.", CLUSTER)] = None,
    **table_options: Any,
) -> None:
    """Tune each model on each dataset, train the winners with several seeds, and write the report."""
    flags = {name: value for name, value in locals().items() if name not in ("dry_run", "table_options")}
    try:
        request = functions.search_request(flags | table_options)
        from tune_hmc.search import driver

        if dry_run:
            print(driver.dry_run(request))
            return
        results, report = functions.report_on([driver.search(request)])
    except SystemExit:
        tell("Stopped. Every finished trial is recorded; run the same command to resume.")
        raise
    print_report(report)
    for name, cause in results.failures.items():
        tell(f"No result for {name}: {cause}")
    if results.failures:
        tell("Once the cause is mended, the same command with --retry-failed runs these again.")
        raise typer.Exit(1)


@options.with_table_options
def train(
    dataset: Annotated[str, option("Your file, or a benchmark's name.")],
    model: Annotated[str, option("A model's name, or your own as FILE.py:Class.")],
    preset: Annotated[
        str | None, option("Where the hyperparameters come from. Default: paper-best if it has them, else laptop.")
    ] = None,
    space: options.SpaceFile = None,
    overrides: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Set a hyperparameter.")
    ] = None,
    seed: Annotated[int, option("The seed of the initial weights and of the rows' order.", min=0)] = 0,
    data_dir: options.DataDir = None,
    as_json: options.AsJson = False,
    **table_options: Any,
) -> None:
    """Train one model without a search, on the training and validation rows, and score the test rows."""
    values = options.assignments(overrides or [])
    data = functions.load_dataset(dataset, data_dir=data_dir, **table_options)
    for note in data.notes:
        tell(f"{data.name}: {note}")
    from tune_hmc.api import single_run

    result = single_run.train(data, model, preset=preset, space_file=space, overrides=values, seed=seed)
    if as_json:
        print(json.dumps(result, indent=2))
    else:
        tell(", ".join(f"{name}={value}" for name, value in result.pop("hyperparameters").items()))
        if "threshold" in result:
            tell("Without a search, precision, recall and F1 are at a probability of 0.5.")
        print_table([(name, f"{value:.2f}" if isinstance(value, float) else value) for name, value in result.items()])
