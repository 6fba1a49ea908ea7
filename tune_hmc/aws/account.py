"""What a cluster has in an account. Only what carries our tag is changed or removed."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import boto3
from botocore.exceptions import BotoCoreError, ClientError, WaiterError

from tune_hmc.support.errors import InputError, RunError, first_line

TAG = {"Key": "made-by", "Value": "tune-hmc"}
_ABSENT = re.compile(r"NotFound|NoSuch|^404|does not exist")
_DENIED = re.compile(r"AccessDenied|UnauthorizedOperation|^403")
_RIGHT_FOR = {"s3:HeadBucket": "s3:ListBucket", "s3:ListObjectsV2": "s3:ListBucket"}


class Account:
    """The stack and the key pair have the cluster's name."""

    def __init__(self, region: str, name: str) -> None:
        self.region = region
        self.name = name
        self._last_call = ""
        with self.explaining():
            self._session = boto3.Session(region_name=region)
        self._session.events.register("before-call", self._note_call)

    def client(self, service: str) -> Any:
        return self._session.client(service)

    @contextmanager
    def explaining(self) -> Iterator[None]:
        try:
            yield
        except ClientError as error:
            if _DENIED.search(error.response["Error"]["Code"]):
                right = _RIGHT_FOR.get(self._last_call, self._last_call)
                raise InputError(
                    f"these AWS credentials lack the right {right}. Grant it, and run this again"
                ) from error
            raise RunError(f"AWS refused {self._last_call}: {error.response['Error'].get('Message')}") from error
        except BotoCoreError as error:
            raise InputError(f"AWS cannot be reached: {first_line(error)}. `aws configure` sets credentials") from error

    def bucket(self) -> tuple[str, bool]:
        """Its name, and whether it is there. One of that name in another account is refused."""
        owner = self.client("sts").get_caller_identity()["Account"]
        name = f"{self.name}-{owner}-{self.region}"
        return name, bool(if_there(self.client("s3").head_bucket, Bucket=name, ExpectedBucketOwner=owner))

    def stack(self) -> dict[str, Any] | None:
        found = if_there(self.client("cloudformation").describe_stacks, StackName=self.name)
        return self._ours("stack", found["Stacks"][0]) if found else None

    def key_pair(self) -> dict[str, Any] | None:
        found = if_there(self.client("ec2").describe_key_pairs, KeyNames=[self.name])
        return self._ours("key pair", found["KeyPairs"][0]) if found else None

    def key_file(self, key_pair: dict[str, Any]) -> Path:
        return Path("~/.ssh").expanduser() / f"{self.name}-{key_pair['KeyPairId']}.pem"

    def wait_for(self, change: str, stack_id: str) -> None:
        """CloudFormation's reasons name any right that it lacked."""
        client = self.client("cloudformation")
        try:
            client.get_waiter(f"stack_{change}_complete").wait(StackName=stack_id, WaiterConfig={"Delay": 5})
        except WaiterError as error:
            reasons = []
            for event in client.describe_stack_events(StackName=stack_id)["StackEvents"]:  # the latest first
                if event.get("ResourceStatusReason") == "User Initiated":
                    break
                if event["ResourceStatus"].endswith("FAILED"):
                    reasons.append(f"{event['ResourceType']}: {event.get('ResourceStatusReason')}")
            raise RunError(f"cannot {change} the stack {self.name}. {' '.join(reasons[::-1]) or error}") from error

    def delete_stack(self, stack: dict[str, Any]) -> None:
        self.client("cloudformation").delete_stack(StackName=stack["StackId"])
        self.wait_for("delete", stack["StackId"])

    def _ours(self, kind: str, found: dict[str, Any]) -> dict[str, Any]:
        if TAG not in found.get("Tags", []):
            raise InputError(f"{self.region} has a {kind} named {self.name} that tune_hmc did not make; give --name")
        return found

    def _note_call(self, model: Any, **_: object) -> None:
        self._last_call = f"{model.service_model.signing_name}:{model.name}"


def if_there(call: Callable[..., dict[str, Any]], **arguments: Any) -> dict[str, Any] | None:
    try:
        return call(**arguments)
    except ClientError as error:
        if _ABSENT.search(" ".join(error.response["Error"].get(key) or "" for key in ("Code", "Message"))):
            return None
        raise
