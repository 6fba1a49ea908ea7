"""The one rule for every `--out`.

A command never replaces a file that it reads, or that a run or a predictor depends on. In an output folder it replaces
only what it has written there itself, and leaves nothing of that which is out of date.
"""

import errno
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from tune_hmc.support.errors import InputError, RunError
from tune_hmc.support.storing import PARTIAL


def check_spared(out: Path, needed: Iterable[Path]) -> None:
    """By whatever name or link the two are reached."""
    files = (file for path in needed for file in (path.parent.glob(path.name) if "*" in path.name else [path]))
    if out.is_file() and any(file.is_file() and out.samefile(file) for file in files):
        raise InputError(f"{out}: this would overwrite an input, or a file that one depends on; choose another --out")


@contextmanager
def output_folder(folder: Path, kind: str, needed: Iterable[Path] = ()) -> Iterator[Path]:
    """Gives a draft. The last output of this kind stays whole until the draft has been written."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=PARTIAL, dir=folder) as draft:
            yield Path(draft)
            _replace_files(Path(draft), folder, folder / f".{kind}-files", list(needed))
    except OSError as error:
        kind_of_error = RunError if error.errno == errno.ENOSPC else InputError
        raise kind_of_error(f"cannot write the {kind} to {folder}: {error.strerror}") from error


def _replace_files(draft: Path, folder: Path, listing: Path, needed: list[Path]) -> None:
    new = sorted(path.relative_to(draft).as_posix() for path in draft.rglob("*") if path.is_file())
    last = set(listing.read_text(encoding="utf-8").splitlines()) if listing.exists() else set()
    if listing.exists() and "index.html" not in last and "index.html" in new:  # earlier releases listed only some
        last |= {name for name in new if "/" not in name}
    last = {name for name in last if name and (folder / name).parent.resolve().is_relative_to(folder.resolve())}
    for name in sorted({*new, *last}):
        check_spared(folder / name, needed)
        if name not in last and (folder / name).exists():
            raise InputError(
                f"{folder / name} is not of an earlier output, and would be overwritten; move it away, or "
                "choose another --out"
            )
    listing.write_text("\n".join(sorted({*new, *last})), encoding="utf-8")  # first, in case of a kill
    for name in new:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (draft / name).replace(folder / name)
    for name in last.difference(new):
        (folder / name).unlink(missing_ok=True)
    listing.write_text("\n".join(new), encoding="utf-8")
