"""Prints commands.md, from the command line's own help. `make docs` runs it."""

from itertools import groupby

import typer

from tune_hmc.cli import app

OPENING = """# Commands

`tune-hmc COMMAND --help` lists a command's flags. Results go to standard output, and progress to standard error. The
exit status is 2 for bad input, and 1 if a setting has no result or a run cannot go on.

No command replaces a file that it reads, or that a run or a predictor depends on. In an output folder, it replaces only
the files that it wrote there before, and deletes those of them that are out of date."""


def page():
    parts = [OPENING]
    commands = typer.main.get_command(app).commands.values()
    for panel, group in groupby(commands, lambda command: command.rich_help_panel):
        rows = [f"| `{command.name}` | {command.help.splitlines()[0]} |" for command in group]
        parts += [f"## {panel}", "\n".join(["| Command | What it does |", "|---|---|", *rows])]
    return "\n\n".join(parts)


if __name__ == "__main__":
    print(page())
