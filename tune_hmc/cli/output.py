"""Results go to standard output, and everything else to standard error."""

import sys
from collections.abc import Sequence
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
    if len(frame):
        room = (78 - 11 * frame.select_dtypes("number").shape[1]) // max(
            1, frame.select_dtypes(exclude="number").shape[1]
        )
        cells = (
            frame.astype(object)
            .fillna("–")
            .map(lambda cell: f"…{cell[1 - room :]}" if len(str(cell)) > max(room, 20) else cell)
        )
        print(f"\n{heading}")
        print_table([list(frame), *cells.to_numpy().tolist()])


def print_report(report: "Report") -> None:
    print(*map(wrapped, report.answer.paragraphs), sep="\n")
    if table := report.main_table:
        print(f"\n{table.title}")
        print_table([table.header, *([cell.text for cell in row] for row in table.rows)], table.n_label_columns)
        print()
    for shipment in report.shipments:
        print(wrapped(shipment.summary))
    print(f"Report: {report.page}")
