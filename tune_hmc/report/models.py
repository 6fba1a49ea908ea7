"""What a report says of each built-in model. It cannot ask their classes, which need torch."""

from typing import NamedTuple

from tune_hmc.spaces.sweeps import point_of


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
    "prior": About("Prior", "The label frequencies alone: the floor"),
}
PAPER_MODELS = list(ABOUT)[:8]


def about(model: str) -> About:
    """A user's model or a variant has only its name."""
    if point := point_of(model):
        swept = about(point.model)
        return swept._replace(title=point._replace(model=swept.title).name)
    return ABOUT.get(model) or About(model, "")
