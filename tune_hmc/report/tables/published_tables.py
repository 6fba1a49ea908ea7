"""Our figures beside the published ones, and in the published tables' forms."""

from importlib import resources

import pandas as pd

from tune_hmc.report.glossary import HEADLINE, title
from tune_hmc.report.results import Results
from tune_hmc.report.tables.table import Cell, Column, ReportTable, with_digits
from tune_hmc.runs.columns import METRICS

STANDS_BESIDE = {"expr_go_rebuilt": "expr_go"}
CAVEATS = (
    "Each cell is the figure of Patel et al. (ICLR 2022, Tables 1 and 9), then ours minus theirs. Their CMAP for MVM "
    "and MVM-T had positive logits cut to 0, so it is too low; their CMAP′ (Table 10) has a like artefact and is not "
    "shown; and their MVM-T and MHM-T gave the taxonomy loss the wrong pairs. Enron, Diatoms and ImCLEF have no given "
    "validation split, so ours is not theirs."
)
REBUILT = " ‡ Beside the published expr_go, which is not quite the same data."
_OF_TABLE_9 = ["chmcnn", "boxe", "mvm", "mhm", "mbm"]


def published_table(results: Results) -> ReportTable | None:
    published = _published(results, "published.csv")
    shared = results.results.astype({"dataset": str, "model": str}).merge(published[["dataset", "model"]])
    models = [model for model in results.models if model in set(shared["model"])]
    datasets = [dataset for dataset in results.datasets if dataset in set(shared["dataset"])]
    metrics = [key for key in (*HEADLINE, "auprc") if key in results.compared or not results.compared]
    rows = []
    data = []
    grids = {key: (results.grid(key, frame=published), results.grid(key, frame=shared)) for key in metrics}
    for dataset in datasets:
        for number, (key, (theirs, own)) in enumerate(grids.items()):
            pairs = {model: (theirs.loc[dataset, model], own.loc[dataset, model]) for model in models}
            cells = [Cell() if pd.isna(b - a) else Cell(f"{a:.2f}", f"({b - a:+z.2f})") for a, b in pairs.values()]
            rows.append([Cell("" if number else _marked(dataset)), Cell(METRICS[key].heading), *cells])
            data += [(dataset, model, key, b, a, b - a) for model, (a, b) in pairs.items() if pd.notna(b - a)]
    figures = pd.DataFrame(data, columns=["dataset", "model", "metric", "ours", "published", "difference"])
    header = ["Dataset", "Metric", *map(title, models)]
    caption = CAVEATS + _footnote(datasets)
    return ReportTable("published", "Beside the published figures", caption, header, rows, figures, 2) if rows else None


def auprc_table(results: Results) -> ReportTable | None:
    """Table 9."""
    theirs = _published(results, "published_auprc.csv").set_index("dataset")
    ours = results.grid("auprc").dropna(axis=1, how="all").dropna(how="all")
    ours = ours.loc[ours.index.isin(theirs.index), [model for model in _OF_TABLE_9 if model in ours]]
    if ours.empty:
        return None
    columns = {"dataset": Column("Dataset", _marked)}
    columns |= {f"{model}_published": Column(f"{title(model)}*", with_digits(1)) for model in theirs}
    columns |= {model: Column(title(model), with_digits(2)) for model in ours}
    frame = theirs.loc[ours.index].add_suffix("_published").join(ours).rename_axis("dataset").reset_index()
    caption = (
        "In percent, in the form of the paper's Table 9. The columns with * are those that it takes from Giunchiglia "
        "and Lukasiewicz (2020) and Wehrmann et al. (2018), who tuned for AU(PRC). The others are ours, tuned for "
        f"{results.record.objective}.{_footnote(list(ours.index))}"
    )
    return ReportTable.of_frame("auprc_published", "AU(PRC) beside the published best", caption, frame, 1, columns)


def epoch_table(results: Results) -> ReportTable | None:
    """Table 5."""
    finals = results.results.reindex(columns=["dataset", "model", "train_seconds", "epochs"])
    finals["seconds"] = finals["train_seconds"] / finals["epochs"]
    if (seconds := results.grid("seconds", frame=finals).T.dropna(how="all")).empty:
        return None
    sizes = results.best.reindex(columns=["hidden_dim", "batch_size"]).drop_duplicates()
    if len(sizes) == 1 and sizes.notna().all(axis=None):
        size = "all at width {:.0f} and batch size {:.0f}, as in the paper's Table 5".format(*sizes.iloc[0])
    else:
        size = "each at its own width and batch size"
    caption = f"Seconds, of the final runs: {size}. Other jobs may have run beside them."
    cells = [[Cell(title(model)), *map(Column("", with_digits(3)).cell, row)] for model, row in seconds.iterrows()]
    by_setting = finals.dropna().assign(metric="epoch_seconds").groupby(["dataset", "model", "metric"], sort=False)
    figures = by_setting["seconds"].agg(mean="mean", standard_error="sem").reset_index()
    return ReportTable("epoch_time", "Time per epoch", caption, ["Model", *seconds], cells, figures)


def _published(results: Results, file: str) -> pd.DataFrame:
    """Under the names of the run's benchmarks. A user's file that is named like one of those gets none."""
    with resources.files(__package__).joinpath(file).open() as opened:
        published = pd.read_csv(opened).rename(columns={"dataset": "theirs"})
    names = [name for name, entry in results.record.datasets.items() if entry.source == name or name in STANDS_BESIDE]
    benchmarks = pd.DataFrame(
        {"dataset": names, "theirs": [STANDS_BESIDE.get(name, name) for name in names]}, dtype=str
    )
    return benchmarks.merge(published).drop(columns="theirs")


def _marked(dataset: str) -> str:
    return f"{dataset} ‡" if dataset in STANDS_BESIDE else dataset


def _footnote(datasets: list[str]) -> str:
    return REBUILT if STANDS_BESIDE.keys() & datasets else ""
