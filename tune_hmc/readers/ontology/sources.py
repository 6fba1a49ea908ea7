"""Streaming the three inputs, each from N-Triples or from a table."""

import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

from tune_hmc.readers.formats.escapes import unescaped
from tune_hmc.readers.taxonomies.files import read_graph, read_pairs
from tune_hmc.support.errors import InputError
from tune_hmc.support.files import format_of, open_text, reading

Pairs = Iterator[tuple[str, str]]
_TRIPLE = re.compile(
    r"(?:<(?P<subject>[^>]*)>|_:\S+)\s*<(?P<predicate>[^>]*)>\s*"
    r'(?:<(?P<resource>[^>]*)>|_:\S+|"(?P<literal>(?:[^"\\]|\\.)*)"(?:@(?P<language>[\w-]+)|\^\^<[^>]*>)?)\s*\.\s*(?:#.*)?'
)


def edges(path: Path) -> Pairs:
    """(parent, child), from skos:broader and skos:narrower, from OBO, or from the columns `parent` and `child`."""
    if _is_triples(path):
        for subject, predicate, other in _triples(path, ("broader", "narrower")):
            yield (other, subject) if predicate == "broader" else (subject, other)
    elif format_of(path) == ".obo":
        yield from read_graph(path).edges
    else:
        yield from _columns(path, "parent", "child")


def assignments(path: Path) -> Pairs:
    """(item, category), from dct:subject or from the columns `item` and `category`."""
    return _statements(path, ("subject",)) if _is_triples(path) else _columns(path, "item", "category")


def texts(path: Path, language: str) -> Pairs:
    """(item, text), from dbo:abstract, rdfs:comment and their like, or from the columns `item` and `text`."""
    predicates = ("abstract", "comment", "description", "definition")
    return _statements(path, predicates, language) if _is_triples(path) else _columns(path, "item", "text")


def short_name(iri: str) -> str:
    """`http://dbpedia.org/resource/Category:Law` is `Law`. DBpedia's names may hold slashes."""
    name = iri.partition("/resource/")[2] or re.split("[/#]", iri.rstrip("/"))[-1]
    return unquote(name).removeprefix("Category:")


def _columns(path: Path, first: str, second: str) -> Pairs:
    return ((a, b) for _, a, b in read_pairs(path, first, second) if a and b)


def _statements(path: Path, predicates: tuple[str, ...], language: str = "") -> Pairs:
    return ((subject, other) for subject, _, other in _triples(path, predicates, language))


def _is_triples(path: Path) -> bool:
    return format_of(path) in (".nt", ".ttl")  # DBpedia's .ttl is N-Triples


def _triples(path: Path, predicates: tuple[str, ...], language: str = "") -> Iterator[tuple[str, str, str]]:
    with reading(path), open_text(path) as file:
        for number, line in enumerate(map(str.strip, file), start=1):
            if not line or line.startswith("#"):
                continue
            if not (triple := _TRIPLE.fullmatch(line)):
                raise InputError(f"{path}, line {number}: expected N-Triples, `<subject> <predicate> object .`")
            predicate = triple["predicate"].rpartition("/")[2].rpartition("#")[2]
            is_in_language = (triple["language"] or language).partition("-")[0] == language
            if predicate in predicates and triple["subject"] and is_in_language:
                other = (
                    unescaped(triple["literal"] or "") if language else short_name(unescaped(triple["resource"] or ""))
                )
                yield from [(short_name(unescaped(triple["subject"])), predicate, other)] if other else []
