"""The options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer

from tune_hmc.errors import InputError


def option(help: str, panel: str | None = None, metavar: str | None = None, **settings: Any) -> Any:
    return typer.Option(help=help, rich_help_panel=panel, metavar=metavar, **settings)


TABLES = "Your own table"
DataDir = Annotated[Path | None, option("Where the benchmarks' files are. Default: $TUNE_HMC_DATA, then a cache.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
SpaceFile = Annotated[Path | None, option("A space file, instead of a preset.")]
LabelColumn = Annotated[str | None, option("The column that holds the labels.", TABLES)]
IdColumn = Annotated[str | None, option("The column that names the rows; it is no feature.", TABLES)]
LabelSeparator = Annotated[str | None, option("Between a cell's labels. Default: |", TABLES)]
PathSeparator = Annotated[str | None, option("Between a label's levels, without --taxonomy. Default: /", TABLES)]
TaxonomyFile = Annotated[Path | None, option("A parent,child table, an OBO file or Mulan's XML.", TABLES)]
PartialTaxonomy = Annotated[
    bool | None,
    typer.Option("--partial-taxonomy", help="Allow labels that the taxonomy lacks.", rich_help_panel=TABLES),
]


def table_options(given: dict[str, Any]) -> dict[str, Any]:
    from tune_hmc.data.spec import FLAG_KEYS

    return {key: given[key] for key in FLAG_KEYS}


def assignments(texts: list[str]) -> dict[str, Any]:
    if wrong := [text for text in texts if "=" not in text]:
        raise InputError(f"--set {wrong[0]}: expected KEY=VALUE")
    return {key.strip(): value.strip() for key, _, value in (text.partition("=") for text in texts)}
