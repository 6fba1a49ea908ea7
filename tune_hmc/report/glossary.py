"""A line on each metric, for where it first appears."""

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
    "fmax": "Fmax: the best F1, at any one threshold, of the rows' mean precision and mean recall.",
    "smin": "Smin: the least distance, at any one threshold, in bits of missed and of wrong information.",
    "h_f1": "hF1, hierarchical F1: the F1 of the predicted label sets, ancestors included.",
    "micro_f1": "Micro F1: the F1 of the predicted label sets, ancestors included.",
    "macro_f1": "Macro F1: the mean of the labels' own F1, in which a rare label counts as much as a common one.",
}
BOXE_AUPRC = (
    " BoxE's can be near chance: its loss only orders the labels within a row, so two rows' scores do not compare."
)
