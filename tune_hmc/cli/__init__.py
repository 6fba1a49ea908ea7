"""The command line: arguments in, messages out. Commands import their work late, so that --help is quick."""

import signal
import sys
import time
import warnings
from importlib import metadata
from types import FrameType
from typing import Annotated, Any

import typer

from tune_hmc.cli import data, evaluate, machines, predict, runs, search
from tune_hmc.support.errors import InputError, RunError

CLEAN_UP_SECONDS = 10
_stops: list[tuple[float, int]] = []  # when, and by which signal

app = typer.Typer(
    help="Hyperparameter search for hierarchical multi-label classification.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
COMMANDS: dict[str, list[Any]] = {
    "Start here": [data.inspect, search.search, runs.status],
    "Ship a predictor": [
        predict.predict,
        evaluate.evaluate,
        predict.review,
        predict.refit,
        predict.export,
        predict.serve,
    ],
    "Compare models for a paper": [runs.report, search.train, predict.relations, data.download, data.extract],
    "Machines": [machines.doctor, machines.aws_setup, machines.aws_teardown],
}
for panel, commands in COMMANDS.items():
    for function in commands:
        app.command(rich_help_panel=panel)(function)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        print(f"tune-hmc {metadata.version('tune-hmc')}")
        raise typer.Exit


@app.callback()
def _before_any_command(
    version: Annotated[bool, typer.Option("--version", help="Print the version.", callback=_print_version)] = False,
) -> None:
    pass


def _stop(number: int, frame: FrameType | None) -> None:
    """Exit, but let no second signal cut the clean-up short."""
    if not _stops or time.monotonic() > _stops[-1][0] + CLEAN_UP_SECONDS:
        _stops.append((time.monotonic(), number))
        sys.exit(128 + number)


def main(*command: str) -> None:
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"
    for stopping in signal.SIGINT, signal.SIGTERM:
        signal.signal(stopping, _stop)
    try:
        app([*command, *sys.argv[1:]], prog_name="tune-hmc")
    except (InputError, RunError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
    finally:
        if _stops:  # an exit that interrupts one of Ray's waits comes out of it with the status 1
            sys.exit(128 + _stops[-1][1])
