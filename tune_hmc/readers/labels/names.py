"""Labels' names as rows to train on. A rare label is then found in a text that uses its name."""

from pathlib import Path

import numpy as np
import pandas as pd

from tune_hmc.data.dataset import Labelling, Schema, Split
from tune_hmc.data.sparse_rows import SparseRow
from tune_hmc.data.taxonomy import Taxonomy
from tune_hmc.readers.taxonomies.files import read_pairs
from tune_hmc.support.errors import InputError


def read_names(path: Path, taxonomy: Taxonomy, schema: Schema, like: pd.DataFrame) -> Split:
    """A row for each line whose label the dataset has. Its texts are the name, and its other features are missing."""
    texts = schema.text_columns
    if not texts:
        raise InputError(f"{path}: label names help only where some column is read as TF-IDF text, and none is")
    labelling = schema.labelling or Labelling()
    lines = read_pairs(path, "label", "name")
    pairs = [(labelling.renamed(labelling.aliases.get(label, label)), name) for _, label, name in lines if name]
    if not (known := [(label, name) for label, name in pairs if label in taxonomy.index]):
        raise InputError(f"{path}: it names none of the dataset's labels, such as {taxonomy.labels[-1]!r}")
    sparse_columns = {column.name for column in schema.columns if column.kind == "sparse"}
    features = {}
    for column, kind in like.dtypes.items():
        if column in texts:
            features[column] = pd.Series([name for _, name in known], dtype=kind)
        else:
            blank = SparseRow(b"", b"") if column in sparse_columns else np.nan if kind.kind == "f" else ""
            features[column] = pd.Series([blank] * len(known), dtype=kind)
    return Split(pd.DataFrame(features), taxonomy.encode([[label] for label, _ in known]))
