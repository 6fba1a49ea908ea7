"""The commands that train."""

import json
from typing import Annotated, Any

import typer

from tune_hmc.api import functions
from tune_hmc.cli import options
from tune_hmc.cli.options import option
from tune_hmc.cli.output import print_report, print_table, tell
from tune_hmc.search.request import Request


@options.with_table_options
@options.with_flags(Request)
def search(
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the plan and its rough cost, and stop.")] = False,
    **flags: Any,
) -> None:
    """Tune each model on each dataset, train the winners with several seeds, and write the report."""
    try:
        request = functions.search_request({name: value for name, value in flags.items() if value is not None})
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
    validate: Annotated[
        bool, typer.Option("--validate", help="Score the validation rows, and leave the test rows unseen.")
    ] = False,
    data_dir: options.DataDir = None,
    as_json: options.AsJson = False,
    **table_options: Any,
) -> None:
    """Train one model without a search, on the training and validation rows, and score the test rows."""
    values = options.assignments(overrides or [])
    data = functions.load_dataset(dataset, data_dir=data_dir, **table_options)
    for note in data.notes:
        tell(f"{data.name}: {note}")
    result = functions.train_model(
        data, model, preset=preset, space=space, hyperparameters=values, seed=seed, validate=validate
    )
    if as_json:
        print(json.dumps(result, indent=2))
    else:
        tell(", ".join(f"{name}={value}" for name, value in result.pop("hyperparameters").items()))
        if validate:
            tell("These are of the best epoch and the best threshold on the validation rows, which flatters them.")
        elif "threshold" in result:
            tell("Without a search, precision, recall and F1 are at a probability of 0.5.")
        print_table([(name, f"{value:.2f}" if isinstance(value, float) else value) for name, value in result.items()])
