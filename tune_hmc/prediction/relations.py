"""The label relations that a box model has learnt."""

import numpy as np
import pandas as pd

from tune_hmc.learners.neural.embeddings import label_scores
from tune_hmc.models.mbm import MBM
from tune_hmc.prediction.predictor import Predictor
from tune_hmc.support.errors import InputError


def learnt_relations(predictor: Predictor, *, min_probability: float, per_label: int) -> pd.DataFrame:
    """For each label, the likeliest parents by P(parent | child), of those whose box is the larger one."""
    model = getattr(predictor.members[0], "model", None)
    taxonomy = predictor.taxonomy
    if not isinstance(model, MBM):
        raise InputError(f"{predictor.manifest.name} has no P(parent | child); use --model mbm or --model mbm-t")
    sizes = model.label_sizes().detach().numpy()
    known = set(map(tuple, taxonomy.pairs.T.tolist()))
    rows = []
    for child, name in enumerate(taxonomy.labels):
        parents = np.flatnonzero(sizes > sizes[child])
        chances = np.exp(label_scores(model, np.stack([parents, np.full_like(parents, child)]))).clip(max=1)
        for best in np.argsort(-chances)[:per_label]:
            if chances[best] >= min_probability:
                rows.append(
                    (taxonomy.labels[parents[best]], name, float(chances[best]), (parents[best], child) in known)
                )
    relations = pd.DataFrame(rows, columns=["parent", "child", "probability", "in_taxonomy"])
    return relations.sort_values("probability", ascending=False, kind="stable", ignore_index=True)
