"""The public benchmarks: their names, their files, and fetching those."""

import csv
import hashlib
import os
import sys
from dataclasses import dataclass
from functools import cache
from importlib import resources
from pathlib import Path

import pooch

from tune_hmc.data.dataset import Size
from tune_hmc.support.errors import InputError, without_passwords
from tune_hmc.support.storing import replacing

SOURCE = "https://raw.githubusercontent.com/EGiunchiglia/C-HMCNN/e887855ab4b3b8f22e4fafc80a0a33c1d1ac0041/HMC_data/"


# The paper's twelve, in the order of its Table 1. Known in advance, so that a plan needs no data.
PAPER = {
    "expr_fun": Size(1639, 849, 561, 499, 6),
    "cellcycle_fun": Size(1628, 848, 77, 499, 6),
    "derisi_fun": Size(1608, 842, 63, 499, 6),
    "spo_fun": Size(1600, 837, 86, 499, 6),
    "expr_go": Size(1636, 849, 561, 4128, 13),
    "cellcycle_go": Size(1625, 848, 77, 4122, 13),
    "derisi_go": Size(1605, 842, 63, 4116, 13),
    "spo_go": Size(1597, 837, 86, 4116, 13),
    "enron": Size(650, 338, 1001, 56, 3),
    "diatoms": Size(1500, 565, 371, 398, 3),
    "imclef07a": Size(7000, 3000, 80, 96, 3),
    "imclef07d": Size(7000, 3000, 80, 46, 3),
}


@dataclass(frozen=True)
class File:
    dataset: str
    split: str
    path: str
    git_blob_sha1: str
    sha256: str

    def matches(self, content: bytes) -> bool:
        if self.sha256:
            return hashlib.sha256(content).hexdigest() == self.sha256
        return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest() == self.git_blob_sha1


class MissingDataError(InputError):
    def __init__(self, paths: list[str], cause: str) -> None:
        super().__init__(
            f"these files are missing and could not be downloaded ({cause}):\n  " + "\n  ".join(paths) + "\n"
            "Name a folder that has them with --data-dir, search without them with --skip-missing, "
            "or try `tune-hmc search --preset demo`, which needs no download."
        )
        self.paths = paths
        self.cause = cause

    @classmethod
    def of_all(cls, errors: "list[MissingDataError]") -> "MissingDataError":
        return cls([path for error in errors for path in error.paths], errors[0].cause)


@cache
def files() -> dict[str, list[File]]:
    table = resources.files(__package__).joinpath("benchmark_files.csv").read_text()
    by_dataset: dict[str, list[File]] = {}
    for row in csv.DictReader(table.splitlines()):
        by_dataset.setdefault(row["dataset"], []).append(File(**row))
    return by_dataset


def suites() -> dict[str, list[str]]:
    by_family = {family: [name for name in files() if name.endswith(f"_{family}")] for family in ("fun", "go")}
    return {"paper": list(PAPER), **by_family}


def approximate_size(name: str) -> Size:
    """Exact for the paper's datasets; the other yeast sets are taken to be like cellcycle."""
    return PAPER.get(name) or PAPER[f"cellcycle_{name.rpartition('_')[2]}"]


def fetch(name: str, data_dir: Path | None = None) -> dict[str, Path]:
    """The verified file of each split, downloaded if neither `data_dir` nor the user's cache has it."""
    folders = _folders(data_dir)
    missing: list[str] = []
    paths = {}
    cause = ""
    for file in files()[name]:
        path = next((path for folder in folders if (path := folder / file.path).is_file()), None)
        if path is None and not missing:
            try:
                path = _download(file, next(folder for folder in folders if _is_writable(folder)))
            except (OSError, StopIteration) as error:
                cause = type(error).__name__ if isinstance(error, OSError) else "no writable folder"
        if path is None:
            missing.append(file.path)
        elif file.matches(path.read_bytes()):
            paths[file.split] = path
        else:
            raise InputError(
                f"{path}: its checksum is not that of the benchmark {name}. Delete it to download it "
                "again or, to use changed data on purpose, name the dataset by its path."
            )
    if missing:
        raise MissingDataError(missing, cause)
    return paths


def _folders(data_dir: Path | None) -> list[Path]:
    given = data_dir or os.environ.get("TUNE_HMC_DATA")
    return [*([Path(given).expanduser()] if given else []), Path(pooch.os_cache("tune_hmc"))]


def _is_writable(folder: Path) -> bool:
    existing = next(path for path in (folder.absolute(), *folder.absolute().parents) if path.exists())
    # The mode bits too: root may write anywhere, but a folder marked read-only is meant to stay so.
    return os.access(existing, os.W_OK) and bool(existing.stat().st_mode & 0o222)


def _download(file: File, folder: Path) -> Path:
    url = os.environ.get("TUNE_HMC_MIRROR", SOURCE).rstrip("/") + "/" + file.path
    target = folder / file.path
    with replacing(target) as partial:  # `pooch.retrieve` cannot check a git blob's id, which is all that one file has
        pooch.HTTPDownloader(progressbar=sys.stderr.isatty(), timeout=20)(url, str(partial), None)
        if not file.matches(partial.read_bytes()):
            raise InputError(f"{without_passwords(url)}: the download has the wrong checksum, and was discarded")
    print(f"Downloaded {target}", file=sys.stderr)
    return target
