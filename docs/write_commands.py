"""Prints commands.md, from the command line's own help. `make docs` runs it."""

import typer

from tune_hmc.cli import app

OPENING = """# Commands

`tune-hmc COMMAND --help` prints the same, and `tune-hmc --version` the version. The flags that describe
[your own table](#your-own-table) are at the end.
"""
TABLE_PANEL = "Your own table"


def as_table(parameters):
    rows = []
    for parameter in parameters:
        is_argument = parameter.param_type_name == "argument"
        names = [parameter.metavar] if is_argument else parameter.opts + parameter.secondary_opts
        meaning = parameter.help.replace("|", r"\|")
        if parameter.required and not is_argument:
            meaning += " Required."
        elif parameter.default is not None and not getattr(parameter, "is_flag", False):
            meaning += f" Default: {parameter.default}."
        rows.append(f"| {', '.join(f'`{name}`' for name in names)} | {meaning} |")
    return "\n".join(["| Name | Meaning |", "|---|---|", *rows])


def page():
    parts, table_flags = [OPENING.strip()], []
    for name, command in typer.main.get_command(app).commands.items():
        shared = [parameter for parameter in command.params if parameter.rich_help_panel == TABLE_PANEL]
        also = " It also takes the flags for [your own table](#your-own-table)." if shared else ""
        parts += [f"## {name}", command.help + also, as_table(each for each in command.params if each not in shared)]
        table_flags = shared or table_flags
    return "\n\n".join([*parts, f"## {TABLE_PANEL}", as_table(table_flags)])


if __name__ == "__main__":
    print(page())
