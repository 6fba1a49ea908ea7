"""Fmax and Smin, against the CAFA evaluator."""

import numpy as np
import pytest
import torch
from cafaeval.evaluation import cafa_eval

from tune_hmc import load_dataset
from tune_hmc.data.walks import Walks
from tune_hmc.metrics.cafa import CafaSums, information_accretion

DATASET = load_dataset("synthetic_dag")
TAXONOMY = DATASET.taxonomy


def test_information_accretion_is_the_surprise_of_a_label_given_all_its_parents():
    labels = np.vstack([DATASET.train.labels.toarray(), np.ones(len(TAXONOMY), bool)])
    parents, children = TAXONOMY.edges
    chances = [labels[labels[:, parents[children == label]].all(1), label].mean() for label in range(len(TAXONOMY))]
    assert information_accretion(DATASET.train.labels, TAXONOMY).numpy() == pytest.approx(-np.log2(chances))


@pytest.mark.parametrize("seed", range(3))
def test_they_are_what_the_cafa_evaluator_gives(tmp_path, seed):
    random = np.random.RandomState(seed)
    truth = DATASET.test.labels[:80].toarray()
    truth[:3] = False
    noisy = 1 / (1 + np.exp(random.normal(2 + seed, 2, truth.shape) - 4 * truth))
    chances = Walks(TAXONOMY).min_of_ancestors(noisy * (random.rand(len(truth), 1) < 0.9))
    information = information_accretion(DATASET.train.labels, TAXONOMY)
    sums = CafaSums(information)
    for rows in slice(30), slice(30, None):
        sums.add(torch.from_numpy(chances[rows]), torch.from_numpy(truth[rows]))

    terms = [
        f"[Term]\nid: T:{label}\nname: t\nnamespace: all\n"
        + "".join(f"is_a: T:{a}\n" for a, b in TAXONOMY.edges.T if b == label)
        for label in range(len(TAXONOMY))
    ]
    (tmp_path / "terms.obo").write_text("\n".join(terms))
    (tmp_path / "bits.txt").write_text(
        "".join(f"T:{label} {bits}\n" for label, bits in enumerate(information.tolist()))
    )
    (tmp_path / "truth.tsv").write_text("".join(f"{row}\tT:{label}\n" for row, label in np.argwhere(truth)))
    (tmp_path / "predictions").mkdir()
    lines = (f"{row}\tT:{label}\t{chances[row, label]}\n" for row, label in np.argwhere(chances))
    (tmp_path / "predictions/ours.tsv").write_text("".join(lines))
    theirs, _ = cafa_eval(*(str(tmp_path / name) for name in ("terms.obo", "predictions", "truth.tsv", "bits.txt")))
    assert sums.metrics() == pytest.approx({"fmax": 100 * theirs["f"].max(), "smin": theirs["s_w"].min()})
