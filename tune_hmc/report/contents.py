"""What a report holds, section by section. Whatever a run has no figures for is left out."""

import re

from tune_hmc.report import figures, search_tables
from tune_hmc.report.critical_difference import diagram
from tune_hmc.report.drawing import Picture
from tune_hmc.report.naming import HEADLINE, METRICS
from tune_hmc.report.results import Results
from tune_hmc.report.score_tables import holm_table, metric_table, published_table, wilcoxon_table
from tune_hmc.report.significance import Comparison
from tune_hmc.report.tables import Table

Sections = dict[str, list[Table | Picture]]

# File name, title, caption and metrics.
_MORE_METRICS = [
    ("auprc", "AU(PRC)", "Average precision over all (row, label) cells together, in percent.", ["auprc"]),
    ("coherence", "Two ways to make scores coherent",
     "MAP after each label takes the minimum of its ancestors (CMAP) or the maximum of its descendants (CMAP′).",
     ["cmap", "cmap_max"]),
    ("violations", "Hierarchy violations",
     "Violated ancestor pairs per row: in the scores (GHV), and left in the label sets after thresholding the raw scores.",
     ["ghv", "ghv_thresholded"]),
    ("label_sets", "Predicted label sets",
     "Hierarchical precision, recall and F1 of the coherent predictions, in percent. The threshold is the winning search "
     "trial's, from the validation split; where there was no search, it is a probability of one half.",
     ["h_precision", "h_recall", "h_f1"]),
    ("rare_labels", "Rare labels",
     "The mean average precision with which a rare label ranks the test rows, and Spearman's ρ between any label's "
     "frequency and that precision. Rare means in at most 1% of the training rows, since the paper's 0.001% is below "
     "one row; labels without a true test row are left out.",
     ["rare_map", "frequency_spearman"]),
]  # fmt: skip
_EMBEDDINGS = (
    "From the label embeddings alone: the AUC of telling ancestor–descendant pairs from other pairs (at most 10,000 of "
    "each), and Spearman's ρ between a label's size and its number of descendants. On derisi_fun the paper has an AUC "
    "of 0.87 for MBM and 0.61 for MVM, and a ρ of 0.50 for MBM."
)


def compared_metrics(results: Results) -> list[str]:
    """The paper's three, and any that a score file has brought; failing those, whatever there is."""
    keys = [key for key in results.metrics if key in HEADLINE or key not in METRICS]
    return keys or list(results.metrics)


def sections(results: Results, comparisons: dict[str, Comparison], control: str) -> Sections:
    slugs = _file_names(list(comparisons))
    tested = {key: comparison for key, comparison in comparisons.items() if comparison.friedman_p is not None}
    caption = (
        "On the test split: the mean over seeds ± its standard error. The best of a row is bold; † marks a -T model "
        "that improves on its plain twin."
    )
    timing = results.results.reindex(columns=["dataset", "model", "train_seconds", "epochs"])
    timing["Seconds per epoch"] = timing["train_seconds"] / timing["epochs"]
    members = " or ".join(map(str, sorted(results.ensembles["members"].unique())))
    parts: dict[str, list[Table | Picture | None]] = {
        "Scores": [
            metric_table(results, "scores", "Scores", caption, list(comparisons), ranks=comparisons),
            published_table(results),
        ],
        "Significance": [
            *(diagram(comparison, f"cd_{slugs[key]}") for key, comparison in comparisons.items()),
            holm_table(list(tested.values()), control),
            *(wilcoxon_table(comparison, f"wilcoxon_{slugs[key]}") for key, comparison in tested.items()),
        ],
        "More metrics": [metric_table(results, *part) for part in _MORE_METRICS if set(part[3]) - set(comparisons) & set(results.metrics)],
        "Ensembles": [
            metric_table(results, "ensembles", "Ensembles",
                         f"The mean prediction of a setting's {members} final runs. These are not single models, and enter "
                         "no rank or test.", ["map", "auprc", "cv"], frame=results.ensembles),
        ],
        "Label embeddings": [
            metric_table(results, "embeddings", "Label embeddings", _EMBEDDINGS, ["ancestor_auc", "size_spearman"]),
            figures.roc(results),
            figures.label_sizes(results),
        ],
        "The search": [
            metric_table(results, "validation", "Validation MAP", "Of each setting's winning trial, at its best epoch.",
                         ["map"], frame=results.best.rename(columns={"valid_map": "map"})),
            figures.progress(results),
            figures.against_width(results, "valid_map", "MAP"),
            figures.against_width(results, "valid_cv", "CV"),
            search_tables.importance_table(results),
            search_tables.edge_table(results),
            search_tables.effort_table(results),
            search_tables.failure_table(results),
            metric_table(results, "epoch_time", "Time per epoch",
                         "Of the final runs, each at its own width and batch size, and beside whatever else was running.",
                         ["Seconds per epoch"], frame=timing),
            search_tables.configuration_table(results),
        ],
        "Data": [search_tables.dataset_table(results)],
    }  # fmt: skip
    return {heading: found for heading, items in parts.items() if (found := [item for item in items if item])}


def _file_names(keys: list[str]) -> dict[str, str]:
    slugs = [re.sub(r"[^a-z0-9]+", "_", key.lower()).strip("_")[:40] for key in keys]
    return {key: slug if slug and slug not in slugs[:n] else f"{slug}_{n}" for n, (key, slug) in enumerate(zip(keys, slugs, strict=True))}
