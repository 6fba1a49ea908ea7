"""`aws-teardown`: remove what `aws-setup` made, but for the bucket, and say what still costs money."""

from collections.abc import Callable
from typing import Any

from tune_hmc.aws.account import Account
from tune_hmc.support.errors import InputError


def tear_down(
    account: Account, agree: Callable[[list[str]], None], say: Callable[[str], None], *, with_nodes: bool = False
) -> None:
    """`agree` gets the changes before any is made, and raises if they are not wanted."""
    with account.explaining():
        ec2 = account.client("ec2")
        stack = account.stack()
        key_pair = account.key_pair()
        outputs = {output["OutputKey"]: output["OutputValue"] for output in (stack or {}).get("Outputs", ())}
        nodes = [node for node in _instances(ec2) if outputs.get("Group") in _groups(node)]
        if ending := [node["InstanceId"] for node in nodes if node["State"]["Name"] == "shutting-down"]:
            say(f"Waiting for {', '.join(ending)} to shut down.")
            ec2.get_waiter("instance_terminated").wait(InstanceIds=ending)
            nodes = [node for node in nodes if node["InstanceId"] not in ending]
        if nodes and not with_nodes:
            raise InputError(
                f"the cluster still has nodes, which cost money: {', '.join(map(_described, nodes))}. Fetch any "
                "results that have no backup. Then end them with `ray down`, or with --with-nodes if they have stopped"
            )
        changes = [f"End {_described(node)}, and delete its disk" for node in nodes]
        changes += [f"Delete the stack {account.name}: the security group, the role and the profile"] if stack else []
        changes += [f"Delete the key pair {account.name}, and {account.key_file(key_pair)}"] if key_pair else []
        if changes:
            agree(changes)
        while nodes:  # a head may start another worker until it has ended
            ids = [node["InstanceId"] for node in nodes]
            ec2.terminate_instances(InstanceIds=ids)
            ec2.get_waiter("instance_terminated").wait(InstanceIds=ids)
            nodes = [node for node in _instances(ec2) if outputs["Group"] in _groups(node)]
        if stack:
            account.delete_stack(stack)
        if key_pair:
            ec2.delete_key_pair(KeyName=account.name)
            account.key_file(key_pair).unlink(missing_ok=True)
        say(f"{account.name} is {'taken down' if changes else 'not set up'} in {account.region}.")
        for line in _costs(account) or ["Nothing of it costs money."]:
            say(line)


def _costs(account: Account) -> list[str]:
    lines = []
    bucket, is_there = account.bucket()
    if is_there:
        pages = account.client("s3").get_paginator("list_objects_v2").paginate(Bucket=bucket)
        size = sum(file["Size"] for page in pages for file in page.get("Contents", ()))
        lines.append(
            f"The results stay in s3://{bucket}, and their {size / 1e6:,.1f} MB cost money. To delete them too: "
            f"aws s3 rb --force s3://{bucket}"
        )
    for node in _instances(account.client("ec2")):
        if clusters := [tag["Value"] for tag in node.get("Tags", ()) if tag["Key"] == "ray-cluster-name"]:
            lines.append(f"{_described(node)} costs money. It is of the Ray cluster {clusters[0]}, and was left alone.")
    return lines


def _instances(ec2: Any) -> list[dict[str, Any]]:
    batches = (batch for page in ec2.get_paginator("describe_instances").paginate() for batch in page["Reservations"])
    return [node for batch in batches for node in batch["Instances"] if node["State"]["Name"] != "terminated"]


def _groups(node: dict[str, Any]) -> list[str]:
    return [group["GroupId"] for group in node.get("SecurityGroups", ())]


def _described(node: dict[str, Any]) -> str:
    return f"{node['InstanceId']} ({node['InstanceType']}, {node['State']['Name']})"
