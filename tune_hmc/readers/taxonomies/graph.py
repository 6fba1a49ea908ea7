"""A taxonomy as a file states it, with every way in which rows may spell its labels."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from tune_hmc.data.taxonomy import MAX_DEPTH, CycleError, Taxonomy
from tune_hmc.support.errors import InputError

Edge = tuple[str, str]
ARROW = " > "  # between the levels of a path that no user has spelt


@dataclass
class Graph:
    """Cycles and all."""

    labels: set[str] = field(default_factory=set)
    edges: dict[Edge, int | None] = field(default_factory=dict)
    """(parent, child), with the line that states it where the format tells."""
    spellings: list[dict[str, str]] = field(default_factory=list)
    """Each gives the labels other names, such as those in one language."""
    aliases: dict[str, str] = field(default_factory=dict)
    """Names that stand for a label and are never shown, such as retired ids."""
    descriptions: list[tuple[str, str]] = field(default_factory=list)
    """Labels, each with a name, a synonym or a definition."""

    @classmethod
    def of_terms(
        cls,
        labels: set[str],
        edges: Iterable[Edge],
        spellings: list[dict[str, str]],
        aliases: dict[str, str],
        descriptions: list[tuple[str, str]],
    ) -> "Graph":
        """Of an ontology. A retired term stands for its replacement, and a term is not its own parent."""
        current = dict(aliases)
        for old in current:
            for _ in range(MAX_DEPTH):  # a replacement may have been replaced
                if current[old] in labels or current[old] not in current:
                    break
                current[old] = current[current[old]]
        moved = ((parent if parent in labels else current.get(parent, ""), child) for parent, child in edges)
        kept = [(parent, child) for parent, child in moved if parent != child and parent in labels and child in labels]
        return cls(labels, dict.fromkeys(kept), spellings, current, descriptions)

    def as_spelt(self, used: Collection[str]) -> "Graph":
        """In the spelling that most of these names have. The other spellings become aliases."""
        own = {label: label for label in self.labels}
        spellings = [own, *(own | _unambiguous(spelling) for spelling in self.spellings)]
        name = max(spellings, key=lambda spelling: len(set(spelling.values()).intersection(used)))
        others = {(other, name[label]) for spelling in spellings for label, other in spelling.items()}
        others |= {(alias, name[label]) for alias, label in self.aliases.items() if label in name}
        n_meanings = Counter(other for other, _ in others)
        labels = set(name.values())
        aliases = {other: label for other, label in others if n_meanings[other] == 1 and other not in labels}
        edges = {(name[a], name[b]): line for (a, b), line in self.edges.items()}
        descriptions = [(name[label], text) for label, text in self.descriptions if label in name]
        return Graph(labels, edges, [], aliases, descriptions)

    def drop(self, labels: set[str]) -> None:
        self.labels -= labels
        self.edges = {edge: line for edge, line in self.edges.items() if labels.isdisjoint(edge)}

    def renamed(self, new_name: Callable[[str], str]) -> "Graph":
        """A label that gets the name of another becomes one with it, and takes that one's place."""
        name = {label: new_name(label) for label in self.labels}
        joining = {label for label, new in name.items() if new != label and new in self.labels}
        moved = (((name[a], name[b]), line) for (a, b), line in self.edges.items() if b not in joining)
        edges = {edge: line for edge, line in moved if edge[0] != edge[1]}
        aliases = {alias: name[label] for alias, label in self.aliases.items()}
        descriptions = [(name[label], text) for label, text in self.descriptions]
        return Graph(set(name.values()), edges, [], aliases, descriptions)

    def taxonomy(self, path: Path | None) -> Taxonomy:
        try:
            return Taxonomy.from_edges(self.edges, self.labels)
        except InputError as error:
            line = self.edges[error.closing_edge] if isinstance(error, CycleError) else None
            raise InputError(f"{path or 'the taxonomy'}{f', line {line}' if line else ''}: {error}") from error


def _unambiguous(spelling: dict[str, str]) -> dict[str, str]:
    counts = Counter(spelling.values())
    return {label: name if counts[name] == 1 else f"{name} ({label})" for label, name in spelling.items()}
