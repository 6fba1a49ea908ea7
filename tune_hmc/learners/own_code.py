"""A user's Python file, with the local files that it imports. They travel to the workers as text, and run from that.

Its modules lie in a package that is named after their content. So two versions can be in one process, and a second
search in a notebook does not get the modules that Python has kept from the first.
"""

import ast
import builtins
import hashlib
import importlib
import importlib.util
import json
import sys
import traceback
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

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


class _Importer(MetaPathFinder, Loader):
    def __init__(self, code: OwnCode) -> None:
        self.package = f"tune_hmc_user_code_{digest(repr(code))}"
        self._files = {f"{self.package}.{file.module}": file for file in code}
        self._local_names = {file.module for file in code[1:]}
        self._main = code[0]

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        if name == self.package:
            return ModuleSpec(name, None, is_package=True)
        if not (file := self._files.get(name)):
            return None
        spec = ModuleSpec(name, self, origin=file.path)
        spec.has_location = True
        spec.submodule_search_locations = [str(Path(file.path).parent)] if file.is_package else None
        return spec

    def exec_module(self, module: ModuleType) -> None:
        file = self._files[module.__name__]
        if self._local_names:
            vars(module)["__builtins__"] = vars(builtins) | {"__import__": self._import}
        exec(compile(file.text, file.path, "exec"), vars(module))

    def _import(self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> Any:
        top = name.partition(".")[0]
        imports_main = top == self._main.module and (globals or {}).get("__file__") != self._main.path
        if level or not (top in self._local_names or imports_main):
            return __import__(name, globals, locals, fromlist, level)
        module = __import__(f"{self.package}.{name}", globals, locals, fromlist)
        return module if fromlist else sys.modules[f"{self.package}.{top}"]


@cache
def module_of(code: OwnCode) -> ModuleType:
    """Of the file that the user has named."""
    importer = _Importer(code)
    sys.meta_path.insert(0, importer)  # it stays, since a function may import something later
    try:
        return importlib.import_module(f"{importer.package}.{code[0].module}")
    except Exception as error:
        raise InputError(f"{place_of(error, code) or code[0].path}: {type(error).__name__}: {error}") from error


def place_of(error: Exception, code: OwnCode) -> str | None:
    """The last line of the user's that led to it."""
    paths = {file.path for file in code}
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename in paths]
    return f"{frames[-1].filename}, line {frames[-1].lineno}" if frames else None


def read_code(path: Path) -> OwnCode:
    """It is run once before its imports are followed for good, since it may add to `sys.path`."""
    module_of(gathered(path))
    return gathered(path)
