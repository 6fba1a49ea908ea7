"""`aws-setup`: look at the account, say what is missing, make that, and write the cluster file."""

import ipaddress
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from importlib import resources
from pathlib import Path
from typing import Any

from botocore.exceptions import ClientError

from tune_hmc.aws import cluster_file
from tune_hmc.aws.account import TAG, Account, if_there
from tune_hmc.support.errors import InputError
from tune_hmc.support.formatting import quoted
from tune_hmc.support.storing import replacing

IMAGE = "/aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-24.04/latest/ami-id"
SPOT_SERVICE = "spot.amazonaws.com"
QUOTAS = {"spot": "L-3819A6DF", "on-demand": "L-DB2E81BA"}  # of the G and VT instances, in vCPUs
TEMPLATE = resources.files(__package__).joinpath("stack.yaml").read_text(encoding="utf-8")


@dataclass(frozen=True)
class Wishes:
    """Those that are None stay as the cluster file has them."""

    ssh_from: str
    out: Path
    max_workers: int | None = None
    on_demand: bool | None = None
    image: str | None = None

    def completed_by(self, config: dict[str, Any]) -> "Wishes":
        is_on_demand = "InstanceMarketOptions" not in config["available_node_types"]["gpu"]["node_config"]
        on_demand = is_on_demand if self.on_demand is None else self.on_demand
        return replace(self, max_workers=self.max_workers or config["max_workers"], on_demand=on_demand)


def set_up(account: Account, wishes: Wishes, agree: Callable[[list[str]], None], say: Callable[[str], None]) -> None:
    """`agree` gets the changes before any is made, and raises if they are not wanted."""
    if not re.fullmatch(r"[a-z][a-z0-9-]{0,29}", account.name):
        raise InputError("--name takes up to 30 small letters, digits and hyphens, and begins with a letter")
    ssh_from = _address_range(wishes.ssh_from)
    config = cluster_file.template()
    earlier = cluster_file.earlier(wishes.out)
    if earlier and (earlier["cluster_name"], earlier["provider"]["region"]) != (account.name, account.region):
        raise InputError(f"{wishes.out} is of another cluster or region, and `ray down` needs it; choose another --out")
    wishes = wishes.completed_by(earlier or config)
    last_head = earlier["available_node_types"]["head"]["node_config"] if earlier else {}
    head, worker = (config["available_node_types"][role] for role in ("head", "gpu"))
    worker_type = worker["node_config"]["InstanceType"]
    with account.explaining():
        bucket, has_bucket = account.bucket()
        image = wishes.image or last_head.get("ImageId") or _image(account)
        zones = _zones(account, [head["node_config"]["InstanceType"], worker_type])
        parameters = {"Vpc": _network(account), "SshFrom": ssh_from, "Bucket": bucket, "WorkerType": worker_type}
        for line in quota_lines(_quotas(account), wishes, worker["resources"]["CPU"], account.region):
            say(line)
        changes = _changes(account, parameters, has_bucket=has_bucket, needs_spot=not wishes.on_demand)
        if last_head.get("ImageId", image) != image:
            changes["Change the image, so that the next `ray up` replaces the head and deletes its disk"] = lambda: None
        if changes:
            agree(list(changes))
        for change in changes.values():
            change()
        stack, key_pair = account.stack(), account.key_pair()
    assert stack and key_pair
    outputs = {output["OutputKey"]: output["OutputValue"] for output in stack["Outputs"]}
    config["cluster_name"] = account.name
    config["max_workers"] = worker["max_workers"] = wishes.max_workers
    config["provider"] |= {"region": account.region, "availability_zone": ",".join(zones)}
    config["auth"]["ssh_private_key"] = str(account.key_file(key_pair))
    head["node_config"] = last_head or head["node_config"]  # `ray up` replaces a head whose settings have changed
    for node in head, worker:
        node["node_config"] |= {"ImageId": image, "SecurityGroupIds": [outputs["Group"]], "KeyName": account.name}
    head["node_config"]["IamInstanceProfile"] = {"Arn": outputs["Profile"]}
    if wishes.on_demand:
        del worker["node_config"]["InstanceMarketOptions"]
    cluster_file.write(config, wishes.out)
    say(f"The account is ready, and the bucket for backups is s3://{bucket}. Next: ray up {quoted(wishes.out)}")


def quota_lines(quotas: dict[str, float | str], wishes: Wishes, worker_cpus: int, region: str) -> list[str]:
    """A quota is text where it could not be read."""
    lines = []
    used = "on-demand" if wishes.on_demand else "spot"
    for market, quota in quotas.items():
        page = f"https://{region}.console.aws.amazon.com/servicequotas/home/services/ec2/quotas/{QUOTAS[market]}"
        if isinstance(quota, str):
            lines.append(f"Warning: the {market} GPU quota is unknown ({quota}). Look it up at {page}")
        elif market == used and quota < (needed := (wishes.max_workers or 1) * worker_cpus):
            lines.append(
                f"Warning: the {market} GPU quota allows {quota // worker_cpus:.0f} of the {wishes.max_workers} "
                f"workers. Ask for {needed} vCPUs at {page}"
            )
        else:
            lines.append(f"The {market} GPU quota allows {quota // worker_cpus:.0f} workers.")
    return lines


def _changes(
    account: Account, parameters: dict[str, str], *, has_bucket: bool, needs_spot: bool
) -> dict[str, Callable[[], object]]:
    """Each by its description."""
    changes: dict[str, Callable[[], object]] = {}
    stack = account.stack()
    key_pair = account.key_pair()
    current = {each["ParameterKey"]: each["ParameterValue"] for each in stack["Parameters"]} if stack else {}
    is_working = _is_working(stack)
    if not is_working or current != parameters or _template_of(account) != TEMPLATE:
        what = f"a security group with SSH from {parameters['SshFrom']} alone, and the head's role and instance profile"
        verb = "Change" if is_working else "Create"
        changes[f"{verb} the CloudFormation stack {account.name}: {what}"] = partial(_deploy, account, parameters)
    if not key_pair:
        changes[f"Create the key pair {account.name}, with its private key in ~/.ssh"] = partial(_make_key, account)
    elif not account.key_file(key_pair).is_file():
        raise InputError(
            f"{account.key_file(key_pair)} is missing, and AWS does not keep a private key. Copy it from the machine "
            "on which this was first run, or start afresh with `tune-hmc aws-teardown`"
        )
    if not has_bucket:
        place = {"CreateBucketConfiguration": {"LocationConstraint": account.region}}
        arguments = {"Bucket": parameters["Bucket"], **({} if account.region == "us-east-1" else place)}
        changes[f"Create the private bucket {parameters['Bucket']}"] = partial(
            account.client("s3").create_bucket, **arguments
        )
    iam = account.client("iam")
    if needs_spot and not iam.list_roles(PathPrefix=f"/aws-service-role/{SPOT_SERVICE}/")["Roles"]:
        changes["Create AWS's own role for spot instances, which is free, and stays"] = partial(
            iam.create_service_linked_role, AWSServiceName=SPOT_SERVICE
        )
    return changes


def _is_working(stack: dict[str, Any] | None) -> bool:
    status = stack["StackStatus"] if stack else ""
    if status.endswith("IN_PROGRESS"):
        raise InputError(f"the stack is {status}; run this again once CloudFormation has finished")
    return status in ("CREATE_COMPLETE", "UPDATE_COMPLETE", "UPDATE_ROLLBACK_COMPLETE")


def _template_of(account: Account) -> object:
    return account.client("cloudformation").get_template(StackName=account.name)["TemplateBody"]


def _deploy(account: Account, parameters: dict[str, str]) -> None:
    if (stack := account.stack()) and not _is_working(stack):  # then it cannot be updated
        account.delete_stack(stack)
        stack = None
    client = account.client("cloudformation")
    try:
        started = (client.update_stack if stack else client.create_stack)(
            StackName=account.name,
            TemplateBody=TEMPLATE,
            Parameters=[{"ParameterKey": key, "ParameterValue": value} for key, value in parameters.items()],
            Capabilities=["CAPABILITY_IAM"],
            Tags=[TAG],
        )
    except ClientError as error:
        if "No updates are to be performed" not in str(error):  # as where only a comment of the template differs
            raise
    else:
        account.wait_for("update" if stack else "create", started["StackId"])


def _make_key(account: Account) -> None:
    tags = [{"ResourceType": "key-pair", "Tags": [TAG]}]
    key_pair = account.client("ec2").create_key_pair(KeyName=account.name, TagSpecifications=tags)
    file = account.key_file(key_pair)
    file.parent.mkdir(mode=0o700, exist_ok=True)
    with replacing(file) as partial_file:
        partial_file.touch(mode=0o600)
        partial_file.write_text(key_pair["KeyMaterial"], encoding="utf-8")


def _address_range(text: str) -> str:
    try:
        addresses = ipaddress.IPv4Network(text)
    except ValueError as error:
        raise InputError(
            f"--ssh-from takes your public IPv4 address, or a range such as 203.0.113.0/24: {error}"
        ) from None
    if not addresses.prefixlen:
        raise InputError(f"--ssh-from {text} would open SSH to the world; give your own address or network")
    return str(addresses)


def _image(account: Account) -> str:
    if not (found := if_there(account.client("ssm").get_parameter, Name=IMAGE)):
        raise InputError(f"{account.region} does not list Ubuntu 24.04 with NVIDIA's driver ({IMAGE}); give --image")
    return str(found["Parameter"]["Value"])


def _network(account: Account) -> str:
    networks = account.client("ec2").describe_vpcs(Filters=[{"Name": "is-default", "Values": ["true"]}])["Vpcs"]
    if not networks:
        raise InputError(f"{account.region} has no default VPC; make it with `aws ec2 create-default-vpc`")
    return str(networks[0]["VpcId"])


def _zones(account: Account, instance_types: list[str]) -> list[str]:
    """Those that offer all of these."""
    offers = account.client("ec2").describe_instance_type_offerings(
        LocationType="availability-zone", Filters=[{"Name": "instance-type", "Values": instance_types}]
    )
    places = [offer["Location"] for offer in offers["InstanceTypeOfferings"]]
    if not (zones := sorted({zone for zone in places if places.count(zone) == len(instance_types)})):
        raise InputError(f"no zone of {account.region} offers {' and '.join(instance_types)}; choose another --region")
    return zones


def _quotas(account: Account) -> dict[str, float | str]:
    quotas: dict[str, float | str] = {}
    for market, code in QUOTAS.items():
        try:
            found: Any = account.client("service-quotas").get_service_quota(ServiceCode="ec2", QuotaCode=code)
            quotas[market] = found["Quota"]["Value"]
        except ClientError as error:
            quotas[market] = f"servicequotas:GetServiceQuota gave {error.response['Error']['Code']}"
    return quotas
