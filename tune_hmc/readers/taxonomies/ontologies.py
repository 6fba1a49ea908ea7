"""OBO and OWL ontologies, and SKOS thesauri. An OWL file reads as its OBO twin does."""

import re
from collections import defaultdict
from pathlib import Path
from typing import Any

from tune_hmc.readers.taxonomies.graph import Graph
from tune_hmc.support.errors import InputError
from tune_hmc.support.files import format_of, open_text, read_text

RELATIONS = {"is_a", "part_of", "part of", "BFO:0000050"}  # along which the Gene Ontology's annotations propagate
FORMATS = {".ttl": "ttl", ".nt": "nt", ".rdf": "rdf", ".owl": "rdf", ".jsonld": "jsonld"}
UPWARDS = ("broader", "broaderTransitive", "subClassOf")
DOWNWARDS = ("narrower", "narrowerTransitive")
NAMES = ("prefLabel", "label", "notation", "id")
DESCRIPTIONS = ("prefLabel", "label", "altLabel", "definition", "scopeNote", "hasExactSynonym", "IAO_0000115")
REPLACED_BY = ("IAO_0100001", "isReplacedBy")
PART_OF = {"BFO_0000050", "part_of", "part of"}
# By the relation's name: subjects and objects. A subject without an IRI has a name without a colon.
Statements = defaultdict[str, list[tuple[str, Any]]]


def read_obo(path: Path) -> Graph:
    import obonet

    try:
        with open_text(path) as file:
            terms = obonet.read_obo(file, ignore_obsolete=False)
    except UnicodeDecodeError:
        raise
    except (ValueError, KeyError) as error:
        raise InputError(f"{path}: not valid OBO: {error}") from error
    kinds = terms.graph["typedefs"]
    relations = RELATIONS | {kind["id"] for kind in kinds if RELATIONS & {kind.get("name"), *kind.get("xref", ())}}
    live = {term: tags for term, tags in terms.nodes(data=True) if tags.get("is_obsolete") != "true"}
    aliases = {
        term: tags["replaced_by"][0] for term, tags in terms.nodes(data=True) if len(tags.get("replaced_by", ())) == 1
    }
    aliases |= {old: term for term, tags in terms.nodes(data=True) for old in tags.get("alt_id", ())}
    labels = live.keys() - aliases.keys()
    edges = [(parent, child) for child, parent, kind in terms.edges(keys=True) if kind in relations]
    quoted = ((term, text) for term in live for text in [live[term].get("def", ""), *live[term].get("synonym", ())])
    descriptions = [(term, text.split('"')[1]) for term, text in quoted if '"' in text]
    names = {term: live[term]["name"] for term in labels if "name" in live[term]}
    return Graph.of_terms(labels, edges, [names], aliases, [*names.items(), *descriptions])


def read_rdf(path: Path) -> Graph:
    import pyoxigraph as rdf

    stated = _statements(path)
    named = {
        relation: [(subject, other.value) for subject, other in pairs if isinstance(other, rdf.NamedNode)]
        for relation, pairs in stated.items()
    }
    edges = [(other, subject) for relation in UPWARDS for subject, other in named.get(relation, ())]
    edges += [edge for relation in DOWNWARDS for edge in named.get(relation, ())]
    edges += _part_of_edges(stated)
    terms = {subject for subject, kind in named.get("type", ()) if _local(kind) in ("Concept", "Class")}
    terms = {term for term in terms.union(*edges) if ":" in term and not term.endswith(("owl#Thing", "ObsoleteClass"))}

    by_id = {_obo_id(term): term for term in terms}
    replaced = {old: by_id.get(new.value, new.value) for relation in REPLACED_BY for old, new in stated[relation]}
    aliases = replaced | {_obo_id(old): new for old, new in replaced.items()}
    aliases |= {old.value: term for term, old in stated["hasAlternativeId"]}
    for term, name in stated["altLabel"]:
        aliases[name.value] = "" if name.value in aliases else term  # one that two terms share stands for neither
    labels = terms - replaced.keys() - {term for term, flag in stated["deprecated"] if flag.value in ("true", "1")}

    spellings = defaultdict[tuple[str, str], dict[str, str]](dict)
    for relation in NAMES:
        for term, name in stated[relation]:
            if term in labels and isinstance(name, rdf.Literal):
                spellings[relation, name.language or ""][term] = name.value.strip()
    short = [{label: spell(label) for label in labels} for spell in (_local, _obo_id)]
    names = [*(names for _, names in sorted(spellings.items())), *short]
    descriptions = [(term, text.value) for relation in DESCRIPTIONS for term, text in stated[relation]]
    return Graph.of_terms(labels, edges, names, aliases, descriptions)


def _statements(path: Path) -> Statements:
    import pyoxigraph as rdf

    text = read_text(path)
    extension = FORMATS.get(format_of(path), "rdf")
    if extension == "rdf" and not re.match(r"\s*<(\?xml|!|[\w:]+\s)", text):  # .owl says nothing of the syntax
        extension = "ttl"
    syntax = rdf.RdfFormat.from_extension(extension)
    stated = Statements(list)
    try:
        for subject, predicate, other, _ in rdf.parse(text, syntax, base_iri=path.absolute().as_uri(), lenient=True):
            stated[_local(predicate.value)].append((subject.value, other))
    except SyntaxError as error:
        raise InputError(f"{path}: not valid {syntax}: {error.msg}") from error
    return stated


def _part_of_edges(stated: Statements) -> list[tuple[str, str]]:
    """OWL says "a is part of b" as: a is a subclass of the things that are part of some b."""
    own_names = {term for term, name in stated["label"] if name.value in PART_OF}
    restrictions = {
        node for node, kind in stated["onProperty"] if _local(kind.value) in PART_OF or kind.value in own_names
    }
    wholes = {node: whole.value for node, whole in stated["someValuesFrom"] if node in restrictions}
    return [(wholes[node.value], part) for part, node in stated["subClassOf"] if node.value in wholes]


def _local(iri: str) -> str:
    return re.split("[/#]", iri.rstrip("/"))[-1]


def _obo_id(iri: str) -> str:
    """`http://purl.obolibrary.org/obo/GO_0008150` is `GO:0008150`."""
    return re.sub(r"^([A-Za-z]+)_(\d+)$", r"\1:\2", _local(iri))
