"""Taxonomies from files: a parent/child table, OBO, or Mulan's XML."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree import ElementTree

from tune_hmc.data.taxonomy import CycleError, Taxonomy
from tune_hmc.errors import InputError
from tune_hmc.files import ENCODING, reading
from tune_hmc.readers.table import read_chunks

Edge = tuple[str, str]
OBO_RELATIONS = ("is_a", "part_of")  # the two along which the Gene Ontology's annotations propagate


@dataclass
class Graph:
    """What a file says, cycles and all."""

    labels: set[str] = field(default_factory=set)
    edges: dict[Edge, int | None] = field(default_factory=dict)
    """(parent, child), with the line that states it where the format tells."""


def read_taxonomy(path: Path) -> Taxonomy:
    graph = read_graph(path)
    try:
        return Taxonomy.from_edges(graph.edges, graph.labels)
    except InputError as error:
        line = graph.edges[error.closing_edge] if isinstance(error, CycleError) else None
        raise InputError(f"{path}{f', line {line}' if line else ''}: {error}") from error


def read_graph(path: Path) -> Graph:
    with reading(path):
        graph = {".obo": _read_obo, ".xml": _read_mulan_xml}.get(path.suffix.lower(), _read_edge_table)(path)
    if not graph.labels:
        raise InputError(f"{path}: no labels in this file")
    return graph


def read_pairs(path: Path, first: str, second: str) -> Iterator[tuple[int, str, str]]:
    """Stream two columns of a table, with their line numbers."""
    for table in read_chunks(path, [first, second], 50_000):
        yield from zip(table.cells.index, table.texts(first), table.texts(second), strict=True)


def _read_edge_table(path: Path) -> Graph:
    graph = Graph()
    for line, parent, child in read_pairs(path, "parent", "child"):
        graph.labels.update(filter(None, (parent, child)))
        if parent and child:
            graph.edges.setdefault((parent, child), line)
    return graph


def _read_obo(path: Path) -> Graph:
    import obonet

    try:
        with path.open(encoding=ENCODING) as file:
            terms = obonet.read_obo(file)
    except (ValueError, KeyError) as error:
        raise InputError(f"{path}: not valid OBO: {error}") from error
    edges = ((parent, child) for child, parent, relation in terms.edges(keys=True) if relation in OBO_RELATIONS)
    return Graph(set(terms), dict.fromkeys(edges))


def _read_mulan_xml(path: Path) -> Graph:
    try:
        root = ElementTree.parse(path).getroot()
    except ElementTree.ParseError as error:
        raise InputError(f"{path}: not valid XML: {error}") from error
    graph = Graph()
    for element in root.iterfind(".//{*}label[@name]"):
        graph.labels.add(name := element.attrib["name"])
        graph.edges |= {(name, child.attrib["name"]): None for child in element.iterfind("{*}label[@name]")}
    return graph
