"""SKOS thesauri, and the subclasses of an OWL ontology."""

import re
from collections import defaultdict
from pathlib import Path

from tune_hmc.errors import InputError
from tune_hmc.files import format_of, read_text
from tune_hmc.readers.taxonomies.graph import Graph

FORMATS = {".ttl": "ttl", ".nt": "nt", ".rdf": "rdf", ".owl": "rdf", ".jsonld": "jsonld"}
UPWARDS, DOWNWARDS = ("broader", "broaderTransitive", "subClassOf"), ("narrower", "narrowerTransitive")
NAMES = ("prefLabel", "label", "notation")


def read(path: Path) -> Graph:
    import pyoxigraph as rdf

    graph, spellings = Graph(), defaultdict[tuple[str, str], dict[str, str]](dict)
    syntax = rdf.RdfFormat.from_extension(FORMATS.get(format_of(path), "rdf"))
    try:
        for subject, predicate, other, _ in rdf.parse(
            read_text(path), syntax, base_iri=path.absolute().as_uri(), lenient=True
        ):
            relation = _local(predicate.value)
            if not isinstance(subject, rdf.NamedNode):
                continue
            if isinstance(other, rdf.Literal):
                if relation in NAMES:
                    spellings[relation, other.language or ""][subject.value] = other.value.strip()
                elif relation == "altLabel":
                    graph.aliases[other.value] = "" if other.value in graph.aliases else subject.value
            elif isinstance(other, rdf.NamedNode) and not other.value.endswith("owl#Thing"):
                if relation in UPWARDS + DOWNWARDS:
                    edge = subject.value, other.value
                    graph.edges[edge[::-1] if relation in UPWARDS else edge] = None
                    graph.labels.update(edge)
                elif relation == "type" and _local(other.value) in ("Concept", "Class"):
                    graph.labels.add(subject.value)
    except SyntaxError as error:
        raise InputError(f"{path}: not valid {syntax}: {error.msg}") from error
    graph.spellings = [
        {label: names[label] for label in graph.labels & names.keys()} for _, names in sorted(spellings.items())
    ]
    graph.spellings.append({label: _local(label) for label in graph.labels})
    return graph


def _local(iri: str) -> str:
    return re.split("[/#]", iri.rstrip("/"))[-1]
