"""A user's file of models: running it, and telling which of its code one class depends on."""

import ast
import hashlib
import sys
import traceback
from functools import cache
from types import ModuleType

from tune_hmc.errors import InputError


def digest(code: str) -> str:
    return hashlib.sha256(code.encode()).hexdigest()[:16]


@cache
def module_of(path: str, code: str) -> ModuleType:
    """Run the code as a module. The file itself need not be on this machine."""
    module = ModuleType(f"tune_hmc_user_model_{digest(code)}")
    module.__file__ = path
    sys.modules[module.__name__] = module  # pydantic and dataclasses look a class's module up
    try:
        exec(compile(code, path, "exec"), module.__dict__)
    except Exception as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == path]
        place = f"{path}, line {lines[-1]}" if lines else path
        raise InputError(f"{place}: {type(error).__name__}: {error}") from error
    return module


@cache
def code_behind(name: str, code: str) -> str:
    """The file without the definitions that `name` does not use, so that editing those changes nothing for it."""
    statements = [statement for statement in ast.parse(code).body if not _is_docstring(statement)]
    wanted = {name}
    kept = list[ast.stmt]()
    while True:
        # A statement that defines nothing may do anything, so it always counts.
        needed = [statement for statement in statements if not _defined(statement) or _defined(statement) & wanted]
        if needed == kept:
            return "\n".join(_source(statement, code, wanted) for statement in kept)
        kept = needed
        wanted |= {node.id for statement in kept for node in ast.walk(statement) if isinstance(node, ast.Name)}


def _is_docstring(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)


def _defined(statement: ast.stmt) -> set[str]:
    match statement:
        case ast.ClassDef() | ast.FunctionDef():
            return {statement.name}
        case ast.Import() | ast.ImportFrom():
            return set(map(_imported_as, statement.names)) - {"*"}
        case ast.Assign(targets=[ast.Name() as target]) | ast.AnnAssign(target=ast.Name() as target):
            return {target.id}
    return set()


def _imported_as(alias: ast.alias) -> str:
    return alias.asname or alias.name.partition(".")[0]


def _source(statement: ast.stmt, code: str, wanted: set[str]) -> str:
    """As it is written, since Python versions print a syntax tree differently."""
    if isinstance(statement, ast.ImportFrom):
        names = [ast.unparse(alias) for alias in statement.names if _imported_as(alias) in {*wanted, "*"}]
        return f"from {statement.module} import {', '.join(sorted(names))}"
    parts = [*getattr(statement, "decorator_list", ()), statement]
    return "\n".join(ast.get_source_segment(code, part) or "" for part in parts)
