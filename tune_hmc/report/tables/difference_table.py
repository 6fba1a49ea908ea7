"""The table of each model's difference from the control, dataset by dataset."""

import pandas as pd

from tune_hmc.report.glossary import title
from tune_hmc.report.results import Results
from tune_hmc.report.tables.table import Cell, ReportTable

INTERVALS = (
    "with a 95% interval that covers both the choice of test rows and the seeds. It is bold where the interval "
    "excludes 0. The intervals are not corrected for the number of comparisons, and do not cover another search or "
    "other training rows."
)


def difference_table(results: Results, differences: pd.DataFrame) -> ReportTable | None:
    if differences.empty:
        return None
    metrics = list(differences["metric"].unique())
    control = differences["control"].iloc[0]
    rows = []
    for dataset, of_dataset in differences.groupby("dataset", sort=False):
        for number, (model, of_model) in enumerate(of_dataset.groupby("model", sort=False)):
            cells = {
                found.metric: interval_cell(found.difference, found.low, found.high) for found in of_model.itertuples()
            }
            rows.append([Cell("" if number else dataset), Cell(title(model)), *(cells.get(m, Cell()) for m in metrics)])
    caption = f"Each model's mean on the test split less that of {title(control)}, {INTERVALS}"
    if differences["dataset"].nunique() > 1:
        caption += " Each speaks of its own dataset alone, and not of which model is better in general."
    if (results.results.groupby(["dataset", "model"]).size() == 1).any():
        caption += " For a model with one seed, they cover the rows alone."
    header = ["Dataset", "Model", *(results.metrics[metric].heading for metric in metrics)]
    return ReportTable("differences", f"Differences from {title(control)}", caption, header, rows, differences, 2)


def interval_cell(difference: float, low: float, high: float) -> Cell:
    return Cell(f"{difference:+z.2f} [{low:+z.2f}, {high:+z.2f}]".replace("-", "−"), is_best=low > 0 or high < 0)
