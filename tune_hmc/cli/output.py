"""Results go to standard output, and everything else to standard error."""

import sys
from collections.abc import Sequence
from itertools import takewhile
from typing import TYPE_CHECKING

from rich.cells import cell_len

from tune_hmc.support.formatting import wrapped

if TYPE_CHECKING:
    import pandas as pd

    from tune_hmc.report.build import Report


def tell(message: str) -> None:
    print(message, file=sys.stderr)


def print_table(rows: Sequence[Sequence[object]], n_label_columns: int = 1) -> None:
    cells = [[str(cell) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
        padded = (
            cell + gap if n < n_label_columns else gap + cell
            for n, (cell, gap) in enumerate(zip(row, gaps, strict=True))
        )
        print("  ".join(padded).rstrip())


def print_frame(heading: str, frame: "pd.DataFrame") -> None:
    """Long names keep their ends, so that it fits in 80 columns."""
    n_numbers = frame.select_dtypes("number").shape[1]
    room = max(20, (78 - 11 * n_numbers) // max(1, frame.shape[1] - n_numbers))
    cells = [list(map(str, row)) for row in frame.astype(object).fillna("–").to_numpy(object)]
    if cells:
        print(f"\n{heading}")
        print_table(
            [list(frame), *([cell if len(cell) <= room else f"…{cell[1 - room :]}" for cell in row] for row in cells)]
        )


def print_report(report: "Report") -> None:
    print(*map(wrapped, report.answer.paragraphs), sep="\n")
    if table := report.main_table:
        print(f"\n{table.title}")
        rows = [table.header, *([cell.text for cell in row] for row in table.rows)]
        if report.n_datasets > 1:
            print_table(rows, table.n_label_columns)
        else:  # a line for each model, without its ranks, fits a narrow terminal
            scores = takewhile(lambda row: not row[0].startswith("Average rank"), rows)
            print_table(list(zip(*scores, strict=True))[table.n_label_columns - 1 :])
        print()
    for shipment in report.shipments:
        print(wrapped(shipment.summary))
    print(f"Report: {report.page}")
