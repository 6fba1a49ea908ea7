"""Datasets in Clus's ARFF, whose `hierarchical` attribute declares the taxonomy and holds the labels."""

from tune_hmc.data.taxonomy import Taxonomy, path_edges
from tune_hmc.readers.formats.arff import MISSING, Arff, Attribute, unquote
from tune_hmc.readers.labels.label_cells import LabelSets
from tune_hmc.support.errors import InputError

# Nearly every row has these, so the benchmarks neither train on them nor score them.
ROOTS = frozenset({"root", "GO0003674", "GO0005575", "GO0008150"})


def is_clus(file: Arff) -> bool:
    return any(attribute.kind == "hierarchical" for attribute in file.attributes)


def read_labels(files: dict[str, Arff]) -> tuple[Taxonomy, dict[str, LabelSets], list[Attribute]]:
    """Of files whose attributes are known to agree. Also gives the other attributes."""
    first = files["train"]
    target, *others = (attribute for attribute in first.attributes if attribute.kind == "hierarchical")
    if others:
        raise first.error(others[0].line, "a second hierarchical attribute; only one is supported")
    features = [attribute for attribute in first.attributes if attribute is not target]
    # The file does not say which form it has: a DAG declares parent/child, and its rows name single nodes.
    is_dag = all(entry.count("/") == 1 for entry in target.values) and not any(
        "/" in cell for file in files.values() for cell in file.cells([target])[target.name]
    )
    taxonomy = _taxonomy(first, target, is_dag)
    for file in files.values():
        declared = file.attributes[first.attributes.index(target)]
        if declared.values != target.values:
            _check_same(taxonomy, _taxonomy(file, declared, is_dag), first, file, declared)
    return taxonomy, {name: _label_sets(file, target, taxonomy) for name, file in files.items()}, features


def _taxonomy(file: Arff, target: Attribute, is_dag: bool) -> Taxonomy:
    try:
        if is_dag:
            edges = [(entry.split("/")[0].strip(), entry.split("/")[1].strip()) for entry in target.values]
        else:
            edges = path_edges(target.values)
        names = {name for edge in edges for name in edge} | (set() if is_dag else set(target.values))
        return Taxonomy.from_edges((edge for edge in edges if ROOTS.isdisjoint(edge)), names - ROOTS)
    except InputError as error:
        raise file.error(target.line, str(error)) from error


def _check_same(expected: Taxonomy, found: Taxonomy, first: Arff, file: Arff, declared: Attribute) -> None:
    parts = [{*taxonomy.labels, *map(" -> ".join, taxonomy.named_edges)} for taxonomy in (expected, found)]
    if differing := sorted(parts[0] ^ parts[1]):
        raise file.error(declared.line, f"the taxonomy differs from that of {first.path} in {differing[0]!r}")


def _label_sets(file: Arff, target: Attribute, taxonomy: Taxonomy) -> list[list[str]]:
    label_sets = []
    for line, cell in file.cells([target])[target.name].items():
        names = [unquote(name.strip()) for name in cell.split("@")]
        label_sets.append([name for name in names if name not in ROOTS and name not in ("", MISSING)])
        if unknown := [name for name in label_sets[-1] if name not in taxonomy.index]:
            raise file.error(line, f"the label {unknown[0]!r} is not declared by the attribute {target.name!r}")
    return label_sets
