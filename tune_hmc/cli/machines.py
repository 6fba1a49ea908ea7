"""The commands that check machines, prepare an AWS account for `ray up`, and clear it again."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

from tune_hmc.api import functions
from tune_hmc.cli import options
from tune_hmc.cli.options import option
from tune_hmc.cli.output import tell
from tune_hmc.support.errors import needing_extra

Region = Annotated[str, option("Such as us-west-2.")]
Name = Annotated[str, option("Of the cluster, and of what is made for it.")]
Yes = Annotated[bool, typer.Option("--yes", help="Make the changes without asking.")]


def aws_setup(
    region: Region,
    ssh_from: Annotated[str, option("Your public address, or a range. No other can reach the nodes.", metavar="CIDR")],
    out: Annotated[Path, option("The cluster file to write.")] = Path("my-cluster.yaml"),
    max_workers: Annotated[
        int | None, option("The most GPU workers that you will pay for. At first: 8.", min=1)
    ] = None,
    on_demand: Annotated[
        bool | None, typer.Option("--on-demand/--spot", help="The workers' market. At first: spot.")
    ] = None,
    image: Annotated[str | None, option("An Ubuntu AMI. At first: AWS's latest with NVIDIA's driver.")] = None,
    name: Name = "tune-hmc",
    yes: Yes = False,
) -> None:
    """Make what `ray up` needs in an AWS account, check the GPU quotas, and write the cluster file.

    Run again, it keeps what the file has, except for what you name.
    """
    with needing_extra("aws", "aws-setup"):
        from tune_hmc.aws.account import Account
        from tune_hmc.aws.setup import Wishes, set_up
    set_up(Account(region, name), Wishes(ssh_from, out, max_workers, on_demand, image), _asking(yes), tell)


def aws_teardown(
    region: Region,
    with_nodes: Annotated[
        bool, typer.Option("--with-nodes", help="Also end the cluster's nodes, and delete their disks.")
    ] = False,
    name: Name = "tune-hmc",
    yes: Yes = False,
) -> None:
    """Remove what `aws-setup` made, keep the results, and say what still costs money."""
    with needing_extra("aws", "aws-teardown"):
        from tune_hmc.aws.account import Account
        from tune_hmc.aws.teardown import tear_down
    tear_down(Account(region, name), _asking(yes), tell, with_nodes=with_nodes)


def _asking(is_agreed: bool) -> Callable[[list[str]], None]:
    def agree(changes: list[str]) -> None:
        tell("\n".join(["This will:", *(f"  - {change}" for change in changes)]))
        if not is_agreed:
            typer.confirm("Go on?", abort=True, err=True)

    return agree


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
