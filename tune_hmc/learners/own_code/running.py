"""Running a user's code from its text. The files need not be on this machine.

Its modules lie in a package that is named after their content. So two versions can be in one process, and a second
search in a notebook does not get the modules that Python has kept from the first.
"""

import builtins
import importlib
import sys
import traceback
from functools import cache
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

from tune_hmc.learners.own_code.sources import OwnCode, digest
from tune_hmc.support.errors import InputError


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
