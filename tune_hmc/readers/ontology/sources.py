"""Streaming the three inputs, each from N-Triples or from a table."""

import bz2
import gzip
import lzma
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any
from urllib.parse import unquote

from tune_hmc.errors import InputError
from tune_hmc.files import ENCODING, reading
from tune_hmc.readers.taxonomy_files import read_graph, read_pairs

Pairs = Iterator[tuple[str, str]]
_OPENERS: dict[str, Callable[..., IO[Any]]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_TRIPLE = re.compile(
    r"(?:<(?P<subject>[^>]*)>|_:\S+)\s*<(?P<predicate>[^>]*)>\s*"
    r'(?:<(?P<resource>[^>]*)>|_:\S+|"(?P<literal>(?:[^"\\]|\\.)*)"(?:@(?P<language>[\w-]+)|\^\^<[^>]*>)?)\s*\.\s*(?:#.*)?'
)
_ESCAPE = re.compile(r"\\(?:u([0-9a-fA-F]{4})|U([0-9a-fA-F]{8})|(.))")
_CONTROLS = {"t": "\t", "b": "\b", "n": "\n", "r": "\r", "f": "\f"}


def edges(path: Path) -> Pairs:
    """(parent, child), from skos:broader and skos:narrower, from OBO, or from the columns `parent` and `child`."""
    if _is_triples(path):
        for subject, predicate, other in _triples(path, ("broader", "narrower")):
            yield (other, subject) if predicate == "broader" else (subject, other)
    elif path.suffix.lower() == ".obo":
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
    return bool({".nt", ".ttl"} & {suffix.lower() for suffix in path.suffixes[-2:]})  # DBpedia's .ttl is N-Triples


def _triples(path: Path, predicates: tuple[str, ...], language: str = "") -> Iterator[tuple[str, str, str]]:
    with reading(path), _OPENERS.get(path.suffix.lower(), open)(path, "rt", encoding=ENCODING) as file:
        for number, line in enumerate(map(str.strip, file), start=1):
            if not line or line.startswith("#"):
                continue
            if not (triple := _TRIPLE.fullmatch(line)):
                raise InputError(f"{path}, line {number}: expected N-Triples, `<subject> <predicate> object .`")
            predicate = triple["predicate"].rpartition("/")[2].rpartition("#")[2]
            is_in_language = (triple["language"] or language).partition("-")[0] == language
            if predicate in predicates and triple["subject"] and is_in_language:
                other = (
                    _unescaped(triple["literal"] or "")
                    if language
                    else short_name(_unescaped(triple["resource"] or ""))
                )
                yield from [(short_name(_unescaped(triple["subject"])), predicate, other)] if other else []


def _unescaped(text: str) -> str:
    def character(escape: re.Match[str]) -> str:
        return _CONTROLS.get(escape[3], escape[3]) if escape[3] else chr(int(escape[1] or escape[2], 16))

    if "\\" not in text:
        return text
    # Older dumps write a character beyond U+FFFF as two surrogates.
    return _ESCAPE.sub(character, text).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
