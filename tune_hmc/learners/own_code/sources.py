"""Finding the files that a user's code consists of. Installed libraries are not among them."""

import ast
import hashlib
import importlib.util
import json
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

from tune_hmc.support.errors import InputError
from tune_hmc.support.files import read_text

EVERY_NAME = "*"


@dataclass(frozen=True)
class SourceFile:
    module: str
    path: str
    text: str

    @property
    def is_package(self) -> bool:
        return Path(self.path).name == "__init__.py"

    @property
    def relative_path(self) -> str:
        return self.module.replace(".", "/") + ("/__init__.py" if self.is_package else ".py")

    def imports(self, text: str) -> Iterator[tuple[str, str | None]]:
        """What this part of its text may import: modules, each with a name that is taken from it, if any."""
        try:
            tree = ast.parse(text)
        except SyntaxError as error:
            raise InputError(f"{self.path}, line {error.lineno}: SyntaxError: {error.msg}") from error
        for node in ast.walk(tree):
            if isinstance(node, ast.Import):
                yield from ((module, EVERY_NAME) for alias in node.names for module in _with_parents(alias.name))
            elif isinstance(node, ast.ImportFrom):
                source = self._absolute(node)
                yield from ((module, None) for module in _with_parents(source))
                for alias in node.names:
                    yield source, alias.name
                    yield f"{source}.{alias.name}".lstrip("."), EVERY_NAME

    def _absolute(self, node: ast.ImportFrom) -> str:
        package = self.relative_path.split("/")[: -node.level] if node.level else []
        return ".".join(filter(None, [*package, node.module]))


OwnCode = tuple[SourceFile, ...]
"""The file that the user has named comes first."""


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def digest_of(code: OwnCode) -> str:
    """Of the whole files, since a definition may take effect in any way, such as by a decorator."""
    return digest(json.dumps([file.text for file in code]))


def gathered(path: Path) -> OwnCode:
    importlib.invalidate_caches()  # a file may be newer than Python's listing of its folder
    files = [SourceFile(path.stem.replace(".", "_"), str(path), read_text(path))]
    looked_for = {files[0].module, ""}
    for file in files:  # which grow meanwhile
        for module, _ in file.imports(file.text):
            if module not in looked_for and (found := _local_file(module, path.parent)):
                files.append(found)
            looked_for.add(module)
    return tuple(files)


def _with_parents(module: str) -> list[str]:
    parts = module.split(".")
    return [".".join(parts[: depth + 1]) for depth in range(len(parts))]


def _local_file(module: str, folder: Path) -> SourceFile | None:
    top, *below = module.split(".")
    found = _local_top(top, folder)
    for name in below:
        found = found and PathFinder.find_spec(name, list(found.submodule_search_locations or ()))
    if not found:
        return None
    if found.origin:
        return SourceFile(module, found.origin, read_text(Path(found.origin)))
    return SourceFile(module, str(_place(found) / "__init__.py"), "")  # a folder that does without one


def _local_top(name: str, folder: Path) -> ModuleSpec | None:
    """Beside the user's file, or else where Python finds it."""
    if name in (*sys.stdlib_module_names, "__main__", "tune_hmc"):
        return None
    usual = importlib.util.find_spec(name)
    if usual and _is_library(usual):
        return None
    beside = PathFinder.find_spec(name, [str(folder)])
    return beside if beside and (beside.origin or not usual) and not _is_compiled(beside) else usual


def _is_library(found: ModuleSpec) -> bool:
    folder = _place(found).parent
    return folder.name.endswith("-packages") or any(folder.glob("*.dist-info")) or _is_compiled(found)


def _is_compiled(found: ModuleSpec) -> bool:
    if not found.submodule_search_locations:
        return _place(found).suffix != ".py"
    return not _place(found).is_dir() or any(_place(found).rglob("*.so"))


def _place(found: ModuleSpec) -> Path:
    """A package's folder, or a module's file."""
    return Path(next(iter(found.submodule_search_locations or ()), found.origin or ""))
