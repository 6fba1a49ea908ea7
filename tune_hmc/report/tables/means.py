"""Each model's means over the datasets, and what they say of boxes, of vectors and of the paper."""

import pandas as pd

from tune_hmc.report.glossary import title
from tune_hmc.report.statistics.significance import Comparison
from tune_hmc.report.tables.table import Column, ReportTable, p_value, with_digits
from tune_hmc.support.formatting import counted

BOXES_AND_VECTORS = [("mbm", "mvm"), ("mbm-t", "mvm-t")]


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
