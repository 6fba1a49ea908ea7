"""The shape of a dataset, after the supplement to Ontologue (Yang et al., NeurIPS 2022)."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from tune_hmc.data.dataset import Dataset
from tune_hmc.data.taxonomy import Indices
from tune_hmc.support.formatting import counted

FEW_ROWS = 5
N_SHOWN = 6


def sizes(dataset: Dataset, n_features: int) -> dict[str, Any]:
    return {
        "name": dataset.name,
        "features": n_features,
        "labels": len(dataset.taxonomy),
        "edges": dataset.taxonomy.edges.shape[1],
        "ancestor_pairs": dataset.taxonomy.pairs.shape[1],
        "rows": {name: len(split) for name, split in dataset.splits.items()},
        "notes": list(dataset.notes),
    }


@dataclass(frozen=True)
class Audit:
    """Counts are over all three splits."""

    dataset: Dataset
    n_features: int
    """After encoding."""

    @cached_property
    def _labels(self) -> sparse.csr_array:
        return sparse.vstack([split.labels for split in self.dataset.splits.values()], format="csr").astype(np.int64)

    @property
    def rows_per_label(self) -> Indices:
        return np.asarray(self._labels.sum(axis=0))

    @property
    def labels_per_row(self) -> Indices:
        return np.asarray(self._labels.sum(axis=1))

    def levels(self) -> list[dict[str, int]]:
        taxonomy = self.dataset.taxonomy
        is_leaf = taxonomy.n_descendants == 0
        masks = [taxonomy.levels == level for level in range(taxonomy.levels.max() + 1)]
        return [
            {
                "level": number,
                "nodes": int(mask.sum()),
                "leaves": int((mask & is_leaf).sum()),
                "rows": int(np.count_nonzero(self._labels @ mask)),
            }
            for number, mask in enumerate(masks, start=1)
        ]

    def warnings(self) -> list[str]:
        found = []
        if n_rare := np.count_nonzero(self.rows_per_label < FEW_ROWS):
            found.append(f"{n_rare:,} of {len(self.rows_per_label):,} labels have under {FEW_ROWS} rows.")
        if self.dataset.taxonomy.n_branches(self._labels.astype(bool)).max() <= 1:
            found.append("Not truly multi-label: every row lies on a single branch of the taxonomy.")
        if n_empty := np.count_nonzero(self.labels_per_row == 0):
            found.append(f"No label on {counted(int(n_empty), 'row')}; such a row counts as 0 in MAP.")
        if len(everywhere := np.flatnonzero(self.rows_per_label == len(self.labels_per_row))):
            found.append(f"Every row has the label {self.dataset.taxonomy.labels[everywhere[0]]!r}, which lifts MAP.")
        return found

    def top(self) -> dict[str, list[str]]:
        """The commonest labels of the first level, each with its commonest children."""
        taxonomy = self.dataset.taxonomy
        counts = self.rows_per_label

        def commonest(labels: Indices) -> Indices:
            return labels[np.argsort(-counts[labels], kind="stable")[:N_SHOWN]]

        parents, children = taxonomy.edges
        return {
            taxonomy.labels[top]: [taxonomy.labels[child] for child in commonest(children[parents == top])]
            for top in commonest(np.flatnonzero(taxonomy.levels == 0))
        }

    def summary(self) -> dict[str, Any]:
        parents, children = self.dataset.taxonomy.edges
        return sizes(self.dataset, self.n_features) | {
            "mean_parents": len(children) / max(1, len(np.unique(children))),
            "mean_children": len(parents) / max(1, len(np.unique(parents))),
            "labels_per_row": _spread(self.labels_per_row),
            "rows_per_label": _spread(self.rows_per_label),
            "levels": self.levels(),
            "top": self.top(),
            "deepest": list(self.dataset.taxonomy.labels[-3:]),
            "warnings": self.warnings(),
        }


def _spread(counts: Indices) -> dict[str, float]:
    return {
        "min": int(counts.min()),
        "median": float(np.median(counts)),
        "mean": float(counts.mean()),
        "max": int(counts.max()),
    }
