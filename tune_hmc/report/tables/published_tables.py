"""Our figures beside the paper's, in the forms of its tables, and what they say of boxes and of vectors."""

from importlib import resources

import pandas as pd

from tune_hmc.report.glossary import HEADLINE, title
from tune_hmc.report.results import Results
from tune_hmc.report.statistics.significance import Comparison
from tune_hmc.report.tables.table import Cell, Column, ReportTable, p_value, with_digits
from tune_hmc.runs.columns import METRICS
from tune_hmc.support.formatting import counted

STANDS_BESIDE = {"expr_go_rebuilt": "expr_go"}
CAVEATS = (
    "Each cell is the figure of Patel et al. (ICLR 2022, Tables 1 and 9), then ours minus theirs. Their CMAP for MVM "
    "and MVM-T had positive logits cut to 0, so it is too low; their CMAP′ (Table 10) has a like artefact and is not "
    "shown; and their MVM-T and MHM-T gave the taxonomy loss the wrong pairs. Enron, Diatoms and ImCLEF have no given "
    "validation split, so ours is not theirs."
)
REBUILT = " ‡ Beside the published expr_go, which is not quite the same data."
_OF_TABLE_9 = ["chmcnn", "boxe", "mvm", "mhm", "mbm"]
BOXES_AND_VECTORS = [("mbm", "mvm"), ("mbm-t", "mvm-t")]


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


def mean_table(comparisons: dict[str, Comparison], published: ReportTable | None) -> ReportTable | None:
    main = next(iter(comparisons.values()), None)
    if not main or main.n_datasets < 2:
        return None
    alike = [each for each in comparisons.values() if each.table.index.equals(main.table.index)]
    means = {each.metric.key: each.means for each in alike}
    columns = {each.metric.key: Column(each.metric.heading, with_digits(2)) for each in alike}
    caption = f"On the test split, over the same {counted(main.n_datasets, 'dataset')}."
    figures = _against_the_paper(published)
    if not figures.empty and set(figures["dataset"]) == set(main.table.index):
        means["map_less_published"] = figures.groupby("model")["difference"].mean()
        columns["map_less_published"] = Column("MAP less the paper's", with_digits(2))
    data = pd.DataFrame(means).reindex(main.table.columns).rename_axis("model").reset_index()
    return ReportTable.of_frame("means", "Means", caption, data, columns={"model": Column("Model", title)} | columns)


def against_the_paper(published: ReportTable | None) -> str | None:
    """It stands beside the published figures."""
    return "".join(_in_the_paper(published, *pair) for pair in BOXES_AND_VECTORS).strip() or None


def findings(comparisons: dict[str, Comparison], published: ReportTable | None) -> list[str]:
    sentences = []
    for box, vector in BOXES_AND_VECTORS:
        both = [each for key, each in comparisons.items() if key in ("map", "cv") and {box, vector} <= {*each.table}]
        if both:
            gaps = " ".join(_gap(each, box, vector) for each in both)
            sentences.append(f"Boxes against vectors, {title(box)} against {title(vector)}. {gaps}")
    if not (figures := _against_the_paper(published)).empty:
        gaps = figures["difference"]
        sentences.append(
            f"Against the paper, MAP is higher in {(gaps > 0).sum()} of the {counted(len(gaps), 'setting')} that it "
            f"has too, and {abs(gaps.mean()):.2f} {'higher' if gaps.mean() > 0 else 'lower'} on average."
        )
    return sentences


def _gap(comparison: Comparison, box: str, vector: str) -> str:
    means = comparison.means
    n_better = (comparison.table[box] > comparison.table[vector]).sum()
    sentence = (
        f"In {comparison.metric.title} the boxes are better on {n_better} of "
        f"{counted(comparison.n_datasets, 'dataset')}, with a mean of {means[box]:.2f} against {means[vector]:.2f}"
    )
    if not comparison.has_enough_datasets:
        return f"{sentence}."
    p = f"Wilcoxon's p with Holm's correction is {p_value(comparison.adjusted_p(box, vector))}"
    return f"{sentence}: they are {comparison.standing(box, vector)} the vectors ({p})."


def _in_the_paper(published: ReportTable | None, box: str, vector: str) -> str:
    if (figures := _against_the_paper(published)).empty or not {box, vector} <= set(figures["model"]):
        return ""
    theirs, ours = (
        figures.pivot(index="dataset", columns="model", values=whose)[[box, vector]].dropna()
        for whose in ("published", "ours")
    )
    n_theirs, n_ours = ((each[box] > each[vector]).sum() for each in (theirs, ours))
    agreement = "as it is here" if n_ours == n_theirs else f"but here on {n_ours}"
    share = f"{n_theirs} of these {counted(len(theirs), 'dataset')}"
    return f" In the paper, {title(box)}'s MAP is above {title(vector)}'s on {share}, {agreement}."


def _against_the_paper(published: ReportTable | None) -> pd.DataFrame:
    return published.data.query("metric == 'map'") if published else pd.DataFrame()
