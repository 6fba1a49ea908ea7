"""The checkout's cluster.yaml, and the filled-in copy of it."""

from pathlib import Path
from typing import Any

from tune_hmc.support.errors import InputError
from tune_hmc.support.files import as_yaml, read_text, read_yaml, reading
from tune_hmc.support.storing import checksum, write_file

UNEDITED = "Fill in the lines marked EDIT, then delete this line"


def template() -> dict[str, Any]:
    """With absolute paths, so that `ray up` works from any folder."""
    folders = Path(__file__).parents[2], Path.cwd()
    checkout = next((each for each in folders if all((each / n).exists() for n in ("cluster.yaml", "tune_hmc"))), None)
    if not checkout:
        raise InputError("run this in a checkout of tune_hmc, which `ray up` will send to the nodes")
    config = read_yaml(checkout / "cluster.yaml")
    config.pop(UNEDITED, None)
    config["file_mounts"] = {there: str(checkout / here) for there, here in config["file_mounts"].items()}
    return config


def earlier(path: Path) -> dict[str, Any] | None:
    """What the last `aws-setup` wrote there."""
    if not path.exists():
        return None
    first_line, _, rest = read_text(path).partition("\n")
    if first_line != _heading(rest):
        raise InputError(f"{path} was not written by aws-setup, or has been edited since; choose another --out")
    return read_yaml(path)


def write(config: dict[str, Any], path: Path) -> None:
    text = as_yaml(config)
    with reading(path):
        write_file(path, f"{_heading(text)}\n{text}".encode())


def _heading(text: str) -> str:
    return f"# Written by `tune-hmc aws-setup`, which never overwrites an edit. Checksum: {checksum(text.encode())[:8]}"
