"""A table of labels' `old` and `new` names."""

from difflib import get_close_matches
from pathlib import Path

from tune_hmc.data.dataset import Labelling
from tune_hmc.data.taxonomy import path_edges
from tune_hmc.readers.taxonomies.files import read_pairs
from tune_hmc.support.errors import InputError

MAX_COMPARED = 200


def read_renaming(path: Path, separator: str | None) -> dict[str, str]:
    """It must be safe to apply twice, since one file of rows has the old names and the next may have the new."""

    def tidy(name: str) -> str:
        return separator.join(map(str.strip, name.split(separator.strip() or separator))) if separator else name

    renaming: dict[str, str] = {}
    for line, old, new in read_pairs(path, "old", "new"):
        if not (old and new):
            raise InputError(f"{path}, line {line}: both `old` and `new` need a label")
        if renaming.setdefault(tidy(old), tidy(new)) != tidy(new):
            raise InputError(f"{path}, line {line}: {old!r} has two new names; to split a label, label its rows anew")
    labelling = Labelling(path_separator=separator, renamings=[renaming])
    for old, new in renaming.items():
        if labelling.renamed(new) != new:
            raise InputError(
                f"{path}: {old!r} becomes {new!r}, which would be renamed in turn. Give each label its final name, and "
                "name the labels below a parent one by one"
            )
    return renaming


def check_old_names(path: Path, labelling: Labelling, in_use: set[str]) -> None:
    """A misspelt one would leave its label as it was."""
    before = labelling.model_copy(update={"renamings": labelling.renamings[:-1]})
    names = in_use | set(map(before.renamed, in_use))
    if separator := labelling.path_separator:
        names |= {parent for parent, _ in path_edges(names, separator)}
    if missing := [old for old in labelling.renamings[-1] if old not in names]:
        raise InputError(f"{path}: there is no label {missing[0]!r} to rename")


def likely_renamed(unused: list[str], new: list[str], separator: str | None) -> dict[str, str]:
    """The new names of labels that have fallen out of use, where the last level is the same or is spelt alike."""

    def levels(name: str) -> list[str]:
        return name.split(separator) if separator else [name]

    by_last = {levels(name)[-1]: name for name in unused}
    likely = {}
    for name in new[:MAX_COMPARED]:
        last = levels(name)[-1]
        for close in [last] if last in by_last else get_close_matches(last, by_last, n=1, cutoff=0.85):
            old, now = levels(by_last[close]), levels(name)
            # If only an ancestor's name differs, and that one is out of use too, it is the one to rename.
            while min(len(old), len(now)) > 1 and old[-1] == now[-1] and old[-2] in by_last:
                del old[-1], now[-1]
            likely[(separator or "").join(old)] = (separator or "").join(now)
    return likely
