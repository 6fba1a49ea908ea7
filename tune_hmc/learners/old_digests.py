"""The digests by which the runs and predictors of earlier releases know a user's code. Nothing new gets one."""

import ast
from functools import cache

from tune_hmc.learners.own_code import EVERY_NAME, OwnCode, digest


@cache
def old_digests(name: str, code: OwnCode) -> set[str]:
    return {digest(code[0].text), _of_definitions(name, code[:1]), _of_definitions(name, code)}


def _of_definitions(name: str, code: OwnCode) -> str:
    """Of those that this name leads to."""
    files = {file.module: file for file in code}
    wanted = {code[0].module: {name}}
    used: dict[str, str] = {}
    while used != (used := {module: _text_behind(names, files[module].text) for module, names in wanted.items()}):
        for module, text in used.items():
            for imported, taken in files[module].imports(text):
                if imported in files:
                    wanted.setdefault(imported, set()).update(filter(None, [taken]))
    return digest("\n".join(used.values()))


def _text_behind(names: set[str], code: str) -> str:
    """The file without the definitions that these names do not use."""
    statements = [statement for statement in ast.parse(code).body if not _is_docstring(statement)]
    wanted = set(names).union(*map(_defined, statements if EVERY_NAME in names else ()))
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
        return f"from {'.' * statement.level}{statement.module or ''} import {', '.join(sorted(names))}"
    parts = [*getattr(statement, "decorator_list", ()), statement]
    return "\n".join(ast.get_source_segment(code, part) or "" for part in parts)
