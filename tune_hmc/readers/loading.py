"""From a spec to a dataset, through the reader of its format."""

from itertools import zip_longest
from pathlib import Path

from tune_hmc.data.dataset import Dataset, Schema, Split
from tune_hmc.data.splitting import complete
from tune_hmc.data.taxonomy import Taxonomy
from tune_hmc.errors import InputError
from tune_hmc.readers import catalogue
from tune_hmc.readers.arff import Arff, read_arff
from tune_hmc.readers.builtin import BUILT_IN
from tune_hmc.readers.clus import is_clus, read_clus
from tune_hmc.readers.labelled_table import read_labelled_tables
from tune_hmc.readers.mulan import read_mulan, xml_beside
from tune_hmc.readers.spec import DatasetSpec
from tune_hmc.readers.taxonomy_files import read_taxonomy


def load(spec: DatasetSpec, data_dir: Path | None = None) -> Dataset:
    if not spec.train and spec.name in BUILT_IN:
        return BUILT_IN[spec.name]()
    if not spec.train and spec.name not in catalogue.files():
        raise InputError(f"{spec.name}: `train` must name the file with the rows")
    paths = spec.paths or catalogue.fetch(spec.name, data_dir)
    notes: list[str] = []
    if paths["train"].suffix.lower() == ".arff":
        taxonomy, schema, splits = _read_arff_files(paths, spec)
    else:
        taxonomy, schema, splits = read_labelled_tables(spec, notes)
    if not schema.columns or not splits["train"].labels.nnz:
        raise InputError(f"{paths['train']}: no {'row has a label' if schema.columns else 'feature column'}")
    if not taxonomy.edges.size:
        notes.append("There is no taxonomy: the models and the metrics that need one are left out.")
    n_valid = catalogue.PAPER[spec.name].valid if not spec.train and "valid" not in splits else None
    try:
        splits = complete(splits, spec.split_seed, n_valid, test_spares_labels=spec.test_spares_labels)
    except InputError as error:
        raise InputError(f"{paths['train']}: {error}") from error
    return Dataset(spec.name, taxonomy, schema, **splits, notes=tuple(notes))


def _read_arff_files(paths: dict[str, Path], spec: DatasetSpec) -> tuple[Taxonomy, Schema, dict[str, Split]]:
    files = {split: read_arff(path) for split, path in paths.items()}
    for file in files.values():
        _check_same_attributes(files["train"], file)
    if is_clus(files["train"]):
        return read_clus(files)
    return read_mulan(files, read_taxonomy(spec.taxonomy or xml_beside(paths["train"])))


def _check_same_attributes(first: Arff, file: Arff) -> None:
    for expected, found in zip_longest(first.attributes, file.attributes):
        if expected is None or found is None:
            counts = f"{len(file.attributes)} attributes, but {first.path} has {len(first.attributes)}"
            raise file.error((found or file.attributes[-1] if file.attributes else expected).line, counts)
        same_values = found.kind != "category" or set(found.values) == set(expected.values)
        if (found.name, found.kind) != (expected.name, expected.kind) or not same_values:
            raise file.error(found.line, f"{found.name!r} is not declared as on line {expected.line} of {first.path}")
