"""The options that several commands share."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from tune_hmc.errors import InputError
from tune_hmc.readers.table_options import TableOptions


def option(help: str, panel: str | None = None, metavar: str | None = None, **settings: Any) -> Any:
    return typer.Option(help=help, rich_help_panel=panel, metavar=metavar, **settings)


DataDir = Annotated[Path | None, option("Where the benchmarks' files are. Default: $TUNE_HMC_DATA, then a cache.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
SpaceFile = Annotated[Path | None, option("A space file, instead of a preset.")]
DatasetName = Annotated[str | None, option("Which of the run's datasets, if it has several.")]
ModelName = Annotated[
    str | None, option("A model's name, ensemble, or your own as FILE.py:Class. Default: the best on validation.")
]
OwnCode = Annotated[
    list[str] | None, option("A model of your own that is part of the predictor.", metavar="FILE.py:Class")
]
Source = Annotated[
    Path, typer.Argument(metavar="RUN_OR_MODEL", help="A run folder, or the folder of a model, a refit or an export.")
]


def with_table_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command that takes `**table_options` a flag for each."""
    signature = inspect.signature(command)
    *parameters, _ = signature.parameters.values()
    for name, field in TableOptions.model_fields.items():
        flag = typer.Option(f"--{name.replace('_', '-')}", help=field.description, rich_help_panel="Your own table")
        typed = str if field.annotation == list[str] else field.annotation
        kind = Annotated[typed | None, flag]  # type: ignore[valid-type]
        parameters.append(inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=kind))
    command.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return command


def assignments(texts: list[str]) -> dict[str, Any]:
    if wrong := [text for text in texts if "=" not in text]:
        raise InputError(f"--set {wrong[0]}: expected KEY=VALUE")
    return {key.strip(): value.strip() for key, _, value in (text.partition("=") for text in texts)}
