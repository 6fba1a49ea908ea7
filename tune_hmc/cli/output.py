"""Results go to standard output, and everything else to standard error."""

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

from rich.cells import cell_len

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
    if len(frame):
        print(f"\n{heading}")
        print_table([list(frame), *frame.astype(object).fillna("–").to_numpy().tolist()])


def print_report(report: "Report") -> None:
    if table := report.main_table:
        print(table.title)
        print_table([table.header, *([cell.text for cell in row] for row in table.rows)], table.n_label_columns)
        print()
    print(report.answer)
    for shipment in report.shipments:
        print(shipment.summary)
    print(f"Report: {report.page}")
