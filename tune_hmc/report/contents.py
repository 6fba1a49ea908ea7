"""What a report holds, section by section. Whatever a run has no figures for is left out."""

import re
from dataclasses import replace
from itertools import chain

import pandas as pd

from tune_hmc.report.figures import plots
from tune_hmc.report.figures.boxes import boxes
from tune_hmc.report.figures.critical_difference import diagram
from tune_hmc.report.figures.drawing import Picture
from tune_hmc.report.glossary import BOXE_AUPRC, HEADLINE, METRIC_WORDS
from tune_hmc.report.results import Results
from tune_hmc.report.shipments import ensemble_table, member_table
from tune_hmc.report.statistics.significance import Comparison
from tune_hmc.report.sweeps import sweep_items
from tune_hmc.report.tables import search_tables
from tune_hmc.report.tables.published_tables import (
    against_the_paper,
    auprc_table,
    epoch_table,
    findings,
    mean_table,
    published_table,
)
from tune_hmc.report.tables.score_tables import (
    Layout,
    chosen_table,
    difference_table,
    holm_table,
    metric_table,
    wilcoxon_table,
)
from tune_hmc.report.tables.table import ReportTable
from tune_hmc.report.verdicts import against_the_diagram
from tune_hmc.runs.columns import METRICS
from tune_hmc.runs.record import SettingRecord

Item = ReportTable | Picture | str
TOO_FEW = "With fewer than six datasets no test between two models can be significant, so their p-values are not shown."
SCORES = (
    "On the test split: the mean over seeds ± its standard error. The best of a row is bold; † marks a -T model that "
    "improves on its plain twin."
)
MEANS_ALONE = SCORES.replace(" ± its standard error", "")
MORE_METRICS = [
    Layout("auprc", "AU(PRC)", ["auprc"], "Average precision over all (row, label) cells together, in percent."),
    Layout(
        "coherence",
        "Two ways to make scores coherent",
        ["cmap", "cmap_max"],
        "MAP after each label takes the minimum of its ancestors (CMAP) or the maximum of its descendants (CMAP′).",
    ),
    Layout(
        "violations",
        "Hierarchy violations",
        ["ghv", "ghv_thresholded"],
        "Violated ancestor pairs per row: in the scores (GHV), and in the label sets that thresholding them gives.",
    ),
    Layout(
        "label_sets",
        "Predicted label sets",
        ["exact_match", "h_precision", "h_recall", "h_f1", "macro_f1"],
        "The rows that are exactly right, and hierarchical precision, recall, F1 and macro F1, in percent. The "
        "thresholds are in the next table. Each is the winning trial's, from the validation split, or one half where "
        "there was no search.",
    ),
    Layout(
        "ranking",
        "The first few leaves",
        ["p_at_1", "p_at_5", "ndcg_at_5"],
        "Precision of the likeliest leaf and of the five likeliest, and nDCG, in percent, over the rows with a leaf.",
    ),
    Layout(
        "cafa",
        "CAFA's metrics",
        ["fmax", "smin"],
        "Fmax in percent, and Smin in bits, over all labels together. As CAFA defines them, each is at the threshold "
        "that is best for it on the test split.",
    ),
    Layout(
        "calibration",
        "Thresholds and calibration",
        ["calibration_error", "threshold"],
        "The probability from which a label is predicted. The error is the gap between expected and true labels over "
        "15 bins of probability, in percent of the true labels.",
    ),
    Layout(
        "rare_labels",
        "Rare labels",
        ["rare_map", "frequency_spearman"],
        "The mean average precision with which a rare label ranks the test rows, and Spearman's ρ between any label's "
        "frequency and that precision, which is high where rare labels fare worst. Rare means in at most 1% of the "
        "training rows, since the paper's 0.001% is below one row; "
        "labels without a true test row are left out.",
    ),
]
SEED_MEANS = Layout(
    "ensembles",
    "Ensembles of seeds",
    ["map", "auprc", "cv", "members"],
    "The mean prediction of a setting's final runs. These are not single models, and enter no rank or test.",
)
EMBEDDINGS = Layout(
    "embeddings",
    "Label embeddings",
    ["ancestor_auc", "size_spearman"],
    "From the label embeddings alone: the AUC of telling ancestor–descendant pairs from other pairs (at most 10,000 of "
    "each), and Spearman's ρ between a label's size and its number of descendants. On derisi_fun the paper has an AUC "
    "of 0.87 for MBM and 0.61 for MVM, and a ρ of 0.50 for MBM.",
)
VALIDATION = "Of each setting's winning trial, at its best epoch."


def compared_metrics(results: Results) -> list[str]:
    """Unless some were chosen: the objective, the paper's three, and a user's; failing those, whatever there is."""
    if results.compared:
        return list(results.compared)
    objective = results.objective.key
    usual = objective, *HEADLINE, *results.record.run.metrics
    keys = [key for key in results.metrics if key in usual or key not in METRICS]
    return sorted(keys, key=lambda key: key != objective) or list(results.metrics)


def sections(
    results: Results,
    comparisons: dict[str, Comparison],
    control: str,
    importances: dict[SettingRecord, dict[str, float]],
    differences: pd.DataFrame,
) -> dict[str, list[Item]]:
    slugs = _file_names(list(comparisons))
    tested = {key: comparison for key, comparison in comparisons.items() if comparison.friedman_p is not None}
    unshown = set() if results.compared else results.metrics.keys() - comparisons.keys()
    objective = results.objective.key
    words = "".join(f" {METRIC_WORDS[key]}" for key in list(comparisons)[1:] if key in METRIC_WORDS)
    are_few = tested and not any(comparison.has_enough_datasets for comparison in tested.values())
    more = [
        replace(layout, caption=layout.caption + BOXE_AUPRC)
        if layout.name == "auprc" and "boxe" in results.models
        else layout
        for layout in MORE_METRICS
    ]
    validation = Layout(
        "validation", f"Validation {results.record.objective.removeprefix('minus ')}", [objective], VALIDATION
    )
    scores = metric_table(results, Layout("scores", "Scores", list(comparisons), SCORES + words), ranks=comparisons)
    published = published_table(results)
    parts: dict[str, list[Item | None]] = {
        "The sweep": [*sweep_items(results, slugs, control)],
        "Scores": [
            *findings(comparisons, published),
            mean_table(comparisons, published),
            scores and replace(scores, caption_without_asides=MEANS_ALONE + words),
            chosen_table(results),
            against_the_paper(published),
            published,
        ],
        "Significance": [
            holm_table(list(tested.values())),
            TOO_FEW if are_few else None,
            difference_table(results, differences),
            *chain(*((diagram(c, f"cd_{slugs[key]}"), against_the_diagram(c)) for key, c in comparisons.items())),
            *(wilcoxon_table(comparison, f"wilcoxon_{slugs[key]}") for key, comparison in tested.items()),
        ],
        "More metrics": [
            *(metric_table(results, layout) for layout in more if unshown & set(layout.metrics)),
            auprc_table(results) if "auprc" in {*unshown, *comparisons} else None,
        ],
        "Automation": [plots.acceptance(results)],
        "Ensembles": [
            ensemble_table(results),
            member_table(results),
            plots.ensemble_gain(results),
            metric_table(results, SEED_MEANS, results.ensembles),
        ],
        "Label embeddings": [
            metric_table(results, EMBEDDINGS),
            plots.roc(results),
            plots.label_sizes(results),
            boxes(results),
        ],
        "The search": [
            metric_table(results, validation, results.validation.rename(columns={"score": objective})),
            plots.progress(results),
            plots.against_width(results, "valid_map", "MAP"),
            plots.against_width(results, "valid_cv", "CV"),
            search_tables.importance_table(importances),
            search_tables.edge_table(results),
            search_tables.effort_table(results),
            search_tables.failure_table(results),
            epoch_table(results),
            search_tables.configuration_table(results),
        ],
        "Data": [search_tables.dataset_table(results)],
    }
    return {heading: found for heading, items in parts.items() if (found := [item for item in items if item])}


def _file_names(keys: list[str]) -> dict[str, str]:
    names: dict[str, str] = {}
    for number, key in enumerate(keys):
        slug = re.sub(r"[^a-z0-9]+", "_", key.lower()).strip("_")[:40]
        names[key] = slug if slug and slug not in names.values() else f"{slug}_{number}"
    return names
