"""How a report names and explains the models and the metrics. It cannot ask the classes, which need torch."""

from collections.abc import Iterable
from typing import NamedTuple

from tune_hmc.spaces.sweeps import point_of

PAPER = (
    "“The paper” is Patel et al., Modeling Label Space Interactions in Multi-label Classification using Box Embeddings "
    "(ICLR 2022)."
)
METRIC_WORDS = {
    "map": "MAP, mean average precision: how near the top of a row's ranking its true labels come. 100 is perfect.",
    "cmap": "CMAP: MAP after each label's score is lowered to its ancestors' lowest, so that it respects the taxonomy.",
    "cv": "CV, constraint violation: the share of ancestor–descendant pairs in which the descendant scores higher.",
    "auprc": "AU(PRC): the area under the precision–recall curve of all rows and labels together.",
    "p_at_1": "P@1: how often a row's likeliest leaf is one of its labels.",
    "p_at_5": "P@5: the share of a row's five likeliest leaves that are among its labels.",
    "ndcg_at_5": "nDCG@5: how near the top of its five likeliest leaves a row's labels come. 100 is perfect.",
    "exact_match": "Exact match: the share of rows whose predicted labels are exactly the true ones.",
    "fmax": "Fmax: the best F1, at any one threshold, of the rows' mean precision and mean recall.",
    "smin": "Smin: the least distance, at any one threshold, in bits of missed and of wrong information.",
    "h_f1": "hF1, hierarchical F1: the F1 of the predicted label sets, ancestors included.",
    "micro_f1": "Micro F1: the F1 of the predicted label sets, ancestors included.",
    "macro_f1": "Macro F1: the mean of the labels' own F1, in which a rare label counts as much as a common one.",
}
BOXE_AUPRC = (
    " BoxE's can be near chance: its loss only orders the labels within a row, so two rows' scores do not compare."
)
COLUMNS = {"hierarchical_f1": "h_f1"}  # of the objectives whose name is not their column's
HEADLINE = ("map", "cmap", "cv")


class About(NamedTuple):
    title: str
    words: str
    citation: str | None = None
    """A key of references.bib."""


_PAPER = "patel2022modeling"
# In the order of the paper's Table 1.
ABOUT = {
    "boxe": About("BoxE", "Boxes scored by distance, not by volume", "abboud2020boxe"),
    "mvm": About("MVM", "A vector per label, scored by a dot product", _PAPER),
    "mhm": About("MHM", "A point per label in hyperbolic space", _PAPER),
    "mbm": About("MBM", "The paper's box model: a label is a box that holds its rows", _PAPER),
    "mvm-t": About("MVM-T", "MVM, with a loss that teaches it the taxonomy", _PAPER),
    "mhm-t": About("MHM-T", "MHM, with a loss that teaches it the taxonomy", _PAPER),
    "mbm-t": About("MBM-T", "MBM, with a loss that teaches it the taxonomy", _PAPER),
    "chmcnn": About("C-HMCNN", "A network in which no label scores below its descendants", "giunchiglia2020coherent"),
    "hmcn-f": About("HMCN-F", "A network with a layer for each level of the taxonomy", "wehrmann2018hierarchical"),
    "mlp": About("MLP", "A plain network that ignores the taxonomy"),
    "linear": About("Linear", "A linear model per label"),
    "kernel": About("Kernel", "Ridge regression with a Gaussian kernel"),
    "forest": About("Forest", "Extremely randomised trees", "geurts2006extremely"),
    "label-tree": About("Label tree", "Linear models along trees of labels, for many labels", "prabhu2018parabel"),
    "neighbours": About("Neighbours", "Near rows vote, under a distance that is learnt", "ye2025revisiting"),
    "whitened": About("Whitened", "Near rows vote, once what the labels do not explain is whitened"),
    "boosting": About("Boosting", "Boosted trees, each for all the labels", "iosipoi2022sketchboost"),
    "names": About("Names", "The labels' names, matched against the text", "suominen2022annif"),
    "paths": About("Paths", "Whole paths, by kernel regression and by the labels' names"),
    "prior": About("Prior", "The label frequencies alone: the floor"),
}
PAPER_MODELS = list(ABOUT)[:8]


def about(model: str) -> About:
    """A user's model or a variant has only its name."""
    if point := point_of(model):
        swept = about(point.model)
        return swept._replace(title=point._replace(model=swept.title).name)
    return ABOUT.get(model) or About(model, "")


def title(model: str) -> str:
    return about(model).title


def titles(models: Iterable[str]) -> str:
    *rest, last = map(title, models)
    return f"{', '.join(rest)} and {last}" if rest else last


def in_order(models: Iterable[str]) -> list[str]:
    present = list(dict.fromkeys(models))
    return [model for model in ABOUT if model in present] + [m for m in present if m not in ABOUT]
