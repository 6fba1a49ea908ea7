"""The keys of a dataset file that are also flags. A field here becomes both, and an option of `run_search`."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, Field

from tune_hmc.data.dataset import DateOrder, Decimal
from tune_hmc.support.formatting import split_names

Names = Annotated[list[str], BeforeValidator(lambda names: split_names(names) if isinstance(names, str) else names)]


class TableOptions(BaseModel):
    label_column: str | None = Field(
        default=None, description="The column that holds the labels, or one per level: A,B,C."
    )
    id_column: str | None = Field(default=None, description="The column that names the rows; it is no feature.")
    group_column: str | None = Field(default=None, description="Rows with one value in it stay in one split.")
    time_column: str | None = Field(
        default=None, description="Dates or numbers. The latest rows become the validation and the test split."
    )
    unlabelled: Literal["keep", "drop"] | None = Field(
        default=None,
        description="Keep rows without a label as having none, or drop them. Default: drop those whose cell is blank.",
    )
    ignore_columns: Names = Field(default=[], description="Columns that are no features: A,B.")
    keep_columns: Names = Field(default=[], description="Columns to keep although they give the labels away: A,B.")
    number_columns: Names = Field(default=[], description="Columns to read as numbers: A,B.")
    category_columns: Names = Field(default=[], description="Columns to read as categories: A,B.")
    text_columns: Names = Field(default=[], description="Columns to read as text: A,B.")
    decimal: Decimal | None = Field(default=None, description="The decimal mark, where the numbers leave it in doubt.")
    date_order: DateOrder | None = Field(default=None, description="Whether 01/02/2026 has its day or its month first.")
    encoding: str | None = Field(default=None, description="Of the rows' files, such as cp1252. Default: UTF-8.")
    label_separator: str | None = Field(
        default=None, min_length=1, description="The mark between a cell's labels. Default: |"
    )
    path_separator: str | None = Field(
        default=None, description="The mark between a label's levels. Default: >, >>, :: or /"
    )
    taxonomy: Path | None = Field(
        default=None, description="The taxonomy's file: a parent,child table, a list of paths, OBO, SKOS or XML."
    )
    label_names: Path | None = Field(
        default=None, description="A label,name table. The names help rare labels of texts."
    )
    rename_labels: Path | None = Field(
        default=None, description="An old,new table of labels. It renames, moves and merges them."
    )
    partial_taxonomy: bool = Field(default=False, description="Allow labels that the taxonomy lacks.")
