"""Taxonomies from files: a parent/child table, a list of paths or of children, Mulan's XML, OBO or RDF."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path
from xml.etree import ElementTree

import pandas as pd

from tune_hmc.data.taxonomy import check_size, path_edges
from tune_hmc.readers.formats import read_chunks, read_table
from tune_hmc.readers.taxonomies import ontologies
from tune_hmc.readers.taxonomies.graph import ARROW, Graph
from tune_hmc.support.errors import InputError, naming
from tune_hmc.support.files import format_of, open_bytes, open_text, read_text, reading
from tune_hmc.tables.numbers import MISSING
from tune_hmc.tables.table import normalised

_PARENT_COLUMNS = ("parent", "parent_id", "parent id", "parentid", "parent_code", "parent code", "parent_category_id")
_ID_COLUMN = re.compile(r"(?i:(^|[\s_.-])(id|code))$|[a-z](Id|ID)$")
_NAME_COLUMN = re.compile(r"(?i)(name|title|label)$")
_DESCRIBING_COLUMN = re.compile(r"(?i)(name|title|label|description|definition|synonyms?|keywords)$")
_NO_PARENT = ("0", "-1")  # where no label has that id
_LANGUAGE_TAG = r"@[a-z]{2,3}(?:-[A-Za-z0-9]+)*$"


def read_graph(path: Path) -> Graph:
    readers = {
        ".obo": ontologies.read_obo,
        ".xml": _read_xml,
        ".taxonomy": _read_children,
        **dict.fromkeys(ontologies.FORMATS, ontologies.read_rdf),
    }
    with reading(path):
        graph = (readers.get(format_of(path)) or _reader_of_text(path))(path)
    if not graph.labels:
        raise InputError(f"{path}: no labels in this file")
    with naming(path):
        check_size(len(graph.labels))
    return graph


def read_pairs(path: Path, first: str, second: str) -> Iterator[tuple[int, str, str]]:
    """Stream two columns of a table, with their line numbers."""
    for table in read_chunks(path, [first, second], 50_000):
        yield from zip(table.cells.index, _untagged(table.texts(first)), _untagged(table.texts(second)), strict=True)


def _untagged(names: pd.Series) -> pd.Series:
    """A SPARQL query's results end in their language: Law@en."""
    return (
        names.str.replace(_LANGUAGE_TAG, "", regex=True)
        if names[names != ""].str.contains(_LANGUAGE_TAG).all()
        else names
    )


def _read_table(path: Path) -> Graph:
    """Of `parent` and `child`, or of each label's id, its parent's, and perhaps its name."""
    table = read_table(path, ["child", *_PARENT_COLUMNS])
    parent = table.require(next(filter(table.find, _PARENT_COLUMNS), "parent"))
    others = [name for name in table.cells if name != parent]
    parents = {text.removesuffix(".0") for text in table.texts(parent)}
    n_named = {name: len(parents.intersection(table.texts(name).str.removesuffix(".0")) - {""}) for name in others}
    likeliest = max(others, key=lambda name: (n_named[name], bool(_ID_COLUMN.search(name))), default="")
    is_clear = likeliest and (n_named[likeliest] or _ID_COLUMN.search(likeliest) or len(others) == 1)
    child = table.find("child") or (likeliest if is_clear else table.require("child"))
    graph = _of_edges(list(zip(table.cells.index, *(_untagged(table.texts(c)) for c in (parent, child)), strict=True)))
    for column in filter(_DESCRIBING_COLUMN.search, others) if len(others) > 1 else ():
        texts = zip(table.texts(child).str.removesuffix(".0"), table.texts(column), strict=True)
        graph.descriptions += [(label, text) for label, text in texts if column != child]
    named = next((name for name in others if name != child and _NAME_COLUMN.search(name)), None)
    if named and not table.find("child"):
        ids = (text if text in graph.labels else text.removesuffix(".0") for text in table.texts(child))
        names = {label: name for label, name in zip(ids, table.texts(named), strict=True) if label and name}
        graph.drop(graph.labels.intersection(_NO_PARENT).difference(names))
        paths = _paths_of_names(graph, names, path)
        graph.spellings = [paths, {label: path.replace(ARROW, "/") for label, path in paths.items()}, names]
    return graph


def _paths_of_names(graph: Graph, names: dict[str, str], path: Path) -> dict[str, str]:
    parents = {child: parent for parent, child in graph.edges}
    paths: dict[str, str] = {}
    for label in graph.taxonomy(path).labels:  # parents first
        name = names.get(label, label)
        paths[label] = f"{paths[parents[label]]}{ARROW}{name}" if label in parents else name
    return paths


def _of_edges(rows: list[tuple[int, str, str]]) -> Graph:
    graph = Graph()
    children = {child for *_, child in rows}
    are_floats = all(re.fullmatch(r"-?\d+\.0", child) for child in children - {""})
    for line, parent, child in rows:
        if parent not in children:  # a column with gaps leaves a database as NULL, and pandas as floats
            parent = "" if parent.lower() in MISSING else re.sub(r"^(-?\d+)\.0$", r"\1", parent)
        parent, child = (name.removesuffix(".0") if are_floats else name for name in (parent, child))
        graph.labels.update(filter(None, (parent, child)))
        if parent and child:
            graph.edges.setdefault((parent, child), line)
    return graph


def _reader_of_text(path: Path) -> Callable[[Path], Graph]:
    """Without a header, a line is a path, or a parent and a child with a tab between them."""
    if format_of(path) not in ("", ".txt", ".csv", ".tsv"):
        return _read_table
    with open_text(path) as file:
        top = file.read(2**16).lower()
    if re.search(r"(?m)^(?=.*\bparent)(?=.*(\bchild|id|\bcode)\b)[^>/\n]*$|(?:^|[,;\t])\"?parent\"?(?:[,;\t]|$)", top):
        return _read_table
    if ">" not in top and (pairs := re.findall(r"(?m)^([^\t\n]+)\t([^\t\n]+)$", top)):
        parents, children = map(set, zip(*pairs, strict=True))
        if len(parents) < len(pairs) or parents & children or "/" not in top:  # else they are ids, each with its path
            return _read_children
    return _read_paths if re.search(">" if format_of(path) in (".csv", ".tsv") else "[>/]", top) else _read_table


def _read_paths(path: Path) -> Graph:
    """A path on each line, after its id where the list has ids: `212 - Clothing > Shirts` or `ap-1 : Pets`."""
    lines = [
        line for line in map(str.strip, normalised(read_text(path)).split("\n")) if line and not line.startswith("#")
    ]
    mark = ">" if any(">" in line for line in lines) else "/"
    numbered = [re.fullmatch(r"(\d+)(?: [-–—] |[\t,;])(.+)", line) for line in lines]
    below_header = slice(len(lines) > 1, None)  # the first of several may be a header
    if not all(numbered[below_header]):
        named = [re.fullmatch(r"([^\s,;>]+)(?: *: +|\t| [-–—] )(.+)", line) for line in lines]
        numbered = named if len({match and match[1] for match in named}) == len(named) else numbered
    has_ids = all(numbered[below_header])
    entries = [(match[1], match[2]) for match in numbered if match] if has_ids else [("", line) for line in lines]
    ids = {ARROW.join(map(str.strip, text.strip('" ').split(mark))): number for number, text in entries}
    edges = path_edges(ids, ARROW)
    labels = {*ids, *(parent for parent, _ in edges)}
    spellings = [{label: label.replace(ARROW, other) for label in labels} for other in ("/", ">")]
    names = {label: label.rpartition(ARROW)[2] for label in labels}
    return Graph(labels, dict.fromkeys(edges), [*spellings, names, ids if has_ids else {}], {}, list(names.items()))


def _read_children(path: Path) -> Graph:
    """A parent and its children on each line. `Root` only gathers the top labels."""
    graph = Graph()
    text = normalised(read_text(path))
    for number, line in enumerate(text.split("\n"), start=1):
        names = [name.strip() for name in line.split("\t" if "\t" in text else None) if name.strip()]
        is_root = bool(names) and names[0].lower() == "root"
        graph.labels.update(names[is_root:])
        graph.edges |= {(names[0], child): number for child in names[1:] if not is_root}
    return graph


def _read_xml(path: Path) -> Graph:
    try:
        with open_bytes(path) as file:
            root = ElementTree.parse(file).getroot()
    except ElementTree.ParseError as error:
        raise InputError(f"{path}: not valid XML: {error}") from error
    if root.tag.endswith("}RDF"):
        return ontologies.read_rdf(path)
    graph = Graph()
    for element in root.iterfind(".//{*}label[@name]"):
        graph.labels.add(name := element.attrib["name"])
        graph.edges |= {(name, child.attrib["name"]): None for child in element.iterfind("{*}label[@name]")}
    return graph
