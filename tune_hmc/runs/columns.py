"""The columns of results.csv."""

from dataclasses import dataclass

KEYS = ["dataset", "model", "seed"]


@dataclass(frozen=True)
class Metric:
    key: str
    title: str
    lower_is_better: bool = False
    digits: int = 2
    is_ranked: bool = True

    @property
    def heading(self) -> str:
        return f"{self.title} {'↓' if self.lower_is_better else '↑'}" if self.is_ranked else self.title


METRICS = {
    metric.key: metric
    for metric in [
        Metric("map", "MAP"),
        Metric("cmap", "CMAP"),
        Metric("cmap_max", "CMAP′"),
        Metric("cv", "CV", lower_is_better=True),
        Metric("ghv", "GHV", lower_is_better=True),
        Metric("auprc", "AU(PRC)"),
        Metric("ghv_thresholded", "GHV after thresholding", lower_is_better=True, digits=3),
        Metric("h_precision", "hP"),
        Metric("h_recall", "hR"),
        Metric("h_f1", "hF1"),
        Metric("micro_f1", "Micro F1"),
        Metric("macro_f1", "Macro F1"),
        Metric("threshold", "Threshold", is_ranked=False),
        Metric("calibration_error", "Calibration error", lower_is_better=True),
        Metric("rare_map", "Rare-label MAP"),
        Metric("frequency_spearman", "Frequency ρ", lower_is_better=True),
        Metric("ancestor_auc", "AUC"),
        Metric("size_spearman", "Size ρ"),
        Metric("members", "Members", digits=0, is_ranked=False),
        Metric("epochs", "Epochs"),
        Metric("train_seconds", "Seconds", lower_is_better=True),
        Metric("p_at_1", "P@1"),
        Metric("p_at_5", "P@5"),
        Metric("ndcg_at_5", "nDCG@5"),
        Metric("exact_match", "Exact match"),
        Metric("fmax", "Fmax"),
        Metric("smin", "Smin", lower_is_better=True),
    ]
}
