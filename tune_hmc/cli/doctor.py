"""The command that checks machines."""

import json
from typing import Annotated

import typer

from tune_hmc.api import functions
from tune_hmc.cli import options
from tune_hmc.cli.options import option


def doctor(
    address: Annotated[
        str | None, option("Check a cluster's nodes: slurm, auto or HOST:PORT. Default: $RAY_ADDRESS, else local.")
    ] = None,
    as_json: options.AsJson = False,
) -> None:
    """Check each node's versions, disk and GPUs, by training every model there."""
    diagnosis = functions.run_doctor(address=address)
    if as_json:
        print(json.dumps(diagnosis, indent=2))
    else:
        for node in diagnosis["nodes"]:
            print(f"{node['name']}\n  {', '.join(map(' '.join, node['versions'].items()))}")
            for gpu in node["gpus"]:
                print(f"  {gpu['name']}" + (f", {gpu['memory_gib']:.0f} GiB" if gpu["memory_gib"] else ""))
                for model, (peak, estimate) in gpu["peak_gib"].items():
                    print(f"    {model:<7} trains; at its widest {peak:.2f} GiB, of an estimated {estimate:.2f}")
            if not node["gpus"]:
                print("  No usable GPU")
            for problem in node["problems"]:
                print(f"  Problem: {problem}")
        print("Ready to search." if diagnosis["ready"] else "Not ready: mend the problems above.")
    if not diagnosis["ready"]:
        raise typer.Exit(1)
