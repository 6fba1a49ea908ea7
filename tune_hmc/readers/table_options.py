"""The keys of a dataset file that are also flags. A field here becomes both, and an option of `run_search`."""

from pathlib import Path

from pydantic import BaseModel, Field


class TableOptions(BaseModel):
    label_column: str | None = Field(default=None, description="The column that holds the labels.")
    id_column: str | None = Field(default=None, description="The column that names the rows; it is no feature.")
    label_separator: str = Field(default="|", min_length=1, description="Between a cell's labels. Default: |")
    path_separator: str = Field(default="/", description="Between a label's levels, without --taxonomy. Default: /")
    taxonomy: Path | None = Field(default=None, description="A parent,child table, an OBO file or Mulan's XML.")
    partial_taxonomy: bool = Field(default=False, description="Allow labels that the taxonomy lacks.")
