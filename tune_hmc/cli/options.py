"""The options that several commands share."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer
from pydantic import BaseModel
from pydantic.fields import FieldInfo

from tune_hmc.readers.table_options import TableOptions
from tune_hmc.support.errors import InputError


def option(help: str, panel: str | None = None, metavar: str | None = None, **settings: Any) -> Any:
    return typer.Option(help=help, rich_help_panel=panel, metavar=metavar, **settings)


DataDir = Annotated[Path | None, option("Where the benchmarks' files are. Default: $TUNE_HMC_DATA, then a cache.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Encoding = Annotated[str | None, option("Of the rows' file, such as cp1252. Default: UTF-8.", metavar="NAME")]
SpaceFile = Annotated[Path | None, option("A space file, instead of a preset.")]
DatasetName = Annotated[str | None, option("Which of the run's datasets, if it has several.")]
ModelName = Annotated[
    str | None, option("A model's name, ensemble, or your own as FILE.py:Class. Default: the best on validation.")
]
OwnCode = Annotated[
    list[str] | None, option("A model of your own that is part of the predictor.", metavar="FILE.py:Class")
]
MinConfidence = Annotated[
    float | None,
    option("Mark the rows below this confidence as needs_review. The report says which to take.", min=0, max=1),
]
Source = Annotated[
    Path, typer.Argument(metavar="RUN_OR_MODEL", help="A run folder, or the folder of a model, a refit or an export.")
]


Command = Callable[..., None]


def with_flags(declared: type[BaseModel], panel: str | None = None) -> Callable[[Command], Command]:
    """Give a command that takes `**flags` one for each field that has a description."""

    def add_flags(command: Command) -> Command:
        signature = inspect.signature(command)
        parameters = [each for each in signature.parameters.values() if each.kind != each.VAR_KEYWORD]
        parameters += [_flag(name, field, panel) for name, field in declared.model_fields.items() if field.description]
        command.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
        command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return command

    return add_flags


def _flag(name: str, field: FieldInfo, panel: str | None) -> inspect.Parameter:
    shown: Any = field.json_schema_extra or {}
    kind: Any = str if shown.get("written_as") or field.annotation == list[str] else field.annotation
    names = [] if kind == bool | None else [f"--{name.replace('_', '-')}"]  # the others have no `--no-` form
    about = {
        "help": field.description,
        "rich_help_panel": shown.get("panel", panel),
        "metavar": shown.get("written_as"),
    }
    annotation = Annotated[kind | None, typer.Option(*names, **about)]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


with_table_options = with_flags(TableOptions, "Your own table")


def assignments(texts: list[str]) -> dict[str, Any]:
    if wrong := [text for text in texts if "=" not in text]:
        raise InputError(f"--set {wrong[0]}: expected KEY=VALUE")
    return {key.strip(): value.strip() for key, _, value in (text.partition("=") for text in texts)}
