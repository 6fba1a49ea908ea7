"""`aws-setup` and `aws-teardown` against moto, around a real `ray up` and `ray down`."""

import io
import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import urllib.request
from base64 import b64decode
from pathlib import Path
from urllib.parse import parse_qs

import psutil
import pytest
import yaml

from tests.helpers import ROOT, is_listening, run_here, wait_until, write_space
from tune_hmc import load_results

pytestmark = pytest.mark.cluster
REGION = "us-west-2"
STACK = yaml.safe_load((ROOT / "tune_hmc/aws/stack.yaml").read_text())


def client(service):
    import boto3

    return boto3.client(service, REGION)


def tell_moto(path, body=None):
    return urllib.request.urlopen(f"{os.environ['AWS_ENDPOINT_URL']}/moto-api/{path}", body).read()


@pytest.fixture
def home(tmp_path, moto, monkeypatch):
    (home := tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(home))
    return home


@pytest.fixture
def set_up(home):
    image = client("ec2").describe_images()["Images"][0]["ImageId"]  # moto does not list the one with the driver

    def set_up(*flags, expected=0):
        usual = "--region", REGION, "--ssh-from", "203.0.113.7", "--image", image
        return run_here("aws-setup", *usual, *flags, cwd=home, expected=expected)[1]

    return set_up


def tear_down(*flags, expected=0):
    return run_here("aws-teardown", "--region", REGION, "--yes", *flags, expected=expected)[1]


def inventory():
    ec2 = client("ec2")
    return {
        "groups": {group["GroupId"] for group in ec2.describe_security_groups()["SecurityGroups"]},
        "keys": {pair["KeyName"] for pair in ec2.describe_key_pairs()["KeyPairs"]},
        "roles": {role["RoleName"] for role in client("iam").list_roles()["Roles"] if role["Path"] == "/"},
        "profiles": len(client("iam").list_instance_profiles()["InstanceProfiles"]),
    }


def running(kind):
    found = (one for batch in client("ec2").describe_instances()["Reservations"] for one in batch["Instances"])
    return [one for one in found if one["InstanceType"] == kind and one["State"]["Name"] != "terminated"]


def ways_in(file):
    (group,) = yaml.safe_load(file.read_text())["available_node_types"]["gpu"]["node_config"]["SecurityGroupIds"]
    rules = client("ec2").describe_security_groups(GroupIds=[group])["SecurityGroups"][0]["IpPermissions"]
    sources = (
        (rule, source.get("CidrIp") or source["GroupId"] == group)
        for rule in rules
        for source in rule["IpRanges"] + rule["UserIdGroupPairs"]
    )
    return {(rule["IpProtocol"], rule.get("FromPort"), source) for rule, source in sources}


def test_it_asks_first_is_safe_to_repeat_and_removes_only_its_own(home, set_up, monkeypatch):
    client("ec2").create_key_pair(KeyName="mine")
    client("ec2").create_security_group(GroupName="mine", Description="mine")
    before = inventory()
    monkeypatch.setattr("sys.stdin", io.StringIO("n\n"))
    assert "Create the private bucket" in set_up(expected=1)
    assert (inventory(), list(home.iterdir())) == (before, [])

    set_up("--yes")
    file = home / "my-cluster.yaml"
    made, text = inventory(), file.read_text()
    assert ways_in(file) == {("tcp", 22, "203.0.113.7/32"), ("-1", None, True)}
    assert Path(yaml.safe_load(text)["auth"]["ssh_private_key"]).stat().st_mode & 0o777 == 0o600
    assert "This will" not in set_up()
    assert (inventory(), file.read_text()) == (made, text)
    assert "Change the CloudFormation stack" in set_up("--ssh-from", "198.51.100.0/24", expected=1)
    file.write_text(text.replace("g5.xlarge", "g6.xlarge"))
    assert "has been edited since" in set_up("--yes", expected=2)

    (bucket,) = {each["Name"] for each in client("s3").list_buckets()["Buckets"]} - {"runs"}
    client("s3").put_object(Bucket=bucket, Key="run/record.sqlite", Body=bytes(2_000_000))
    assert f"s3://{bucket}, and their 2.0 MB cost money" in tear_down()
    assert (inventory(), list(home.glob(".ssh/*"))) == (before, [])
    assert "is not set up" in tear_down()
    assert "bucket tune-hmc" not in set_up("--yes", "--out", "second.yaml", "--on-demand")
    assert "spot" not in (home / "second.yaml").read_text()


def test_a_second_setup_keeps_the_head_and_the_earlier_flags(home, set_up):
    set_up("--yes", "--on-demand", "--max-workers", 2)
    first = (home / "my-cluster.yaml").read_text()
    run_here("aws-setup", "--region", REGION, "--ssh-from", "203.0.113.7", cwd=home)  # which could find no image
    assert (home / "my-cluster.yaml").read_text() == first
    other = client("ec2").describe_images()["Images"][1]["ImageId"]
    assert "replaces the head and deletes its disk" in set_up("--image", other, "--yes")


def test_a_stack_that_could_not_be_deleted_is_not_ready_and_a_mistyped_profile_is_named(set_up, monkeypatch):
    from tune_hmc.aws.account import Account

    set_up("--yes")
    stack = Account.stack
    monkeypatch.setattr(Account, "stack", lambda self: stack(self) | {"StackStatus": "DELETE_FAILED"})
    monkeypatch.setattr("sys.stdin", io.StringIO("n\n"))
    assert "Create the CloudFormation stack" in set_up(expected=1)
    monkeypatch.setenv("AWS_PROFILE", "mistyped")
    assert "(mistyped) could not be found" in set_up(expected=2)


def test_teardown_waits_for_nodes_that_are_shutting_down(home, set_up, monkeypatch):
    from tune_hmc.aws import teardown

    set_up("--yes")
    node = yaml.safe_load((home / "my-cluster.yaml").read_text())["available_node_types"]["head"]["node_config"]
    (head,) = client("ec2").run_instances(**node, MinCount=1, MaxCount=1)["Instances"]
    client("ec2").terminate_instances(InstanceIds=[head["InstanceId"]])  # moto ends it at once
    listings = iter([[head | {"State": {"Name": "shutting-down"}}]])
    monkeypatch.setattr(teardown, "_instances", lambda _: next(listings, []))
    assert f"Waiting for {head['InstanceId']} to shut down.\n" in tear_down()


def test_a_node_shuts_down_once_its_ray_has_ended_and_nobody_uses_it(tmp_path, daemon, monkeypatch):
    """The script of cluster.yaml, whose minutes take a moment here, beside a real head and a stand-in for a worker."""
    config = yaml.safe_load((ROOT / "cluster.yaml").read_text())
    assert config["available_node_types"]["gpu"]["node_config"]["InstanceInitiatedShutdownBehavior"] == "terminate"
    script = config["available_node_types"]["gpu"]["node_config"]["UserData"].split("WATCH")[1].lstrip("'")
    script = "nvidia-smi() { :; }; shutdown() { exit 7; }" + script.replace("sleep 60", "sleep 0.2")
    assert daemon("bash", "-c", script).wait(60) == 7

    monkeypatch.setenv("RAY_TMPDIR", tempfile.mkdtemp())
    monkeypatch.setenv("RAY_AUTH_TOKEN", secrets.token_hex(32))
    node = "ray", "start", "--block", "--node-ip-address=127.0.0.1", "--disable-usage-stats"
    head = daemon(*node, "--head", "--include-dashboard=false")
    wait_until(lambda: is_listening(6379) and any(process.name() == "raylet" for process in psutil.process_iter()))
    assert daemon("bash", "-c", script).wait(60) == 7  # a head alone is not in use
    with socket.create_connection(("127.0.0.1", 6379), source_address=("127.0.0.9", 0)):  # as a worker does
        watch = daemon("bash", "-c", script)
        with pytest.raises(subprocess.TimeoutExpired):
            watch.wait(6)
    assert watch.wait(60) == 7
    head.terminate()
    head.wait(60)

    shutil.copy(shutil.which("sleep"), tmp_path / "raylet")
    raylet = daemon(tmp_path / "raylet", 600)
    watch = daemon("bash", "-c", script)
    with pytest.raises(subprocess.TimeoutExpired):
        watch.wait(6)
    raylet.terminate()
    raylet.wait()
    assert watch.wait(60) == 7


def test_bad_wishes_and_anothers_things_are_refused(set_up):
    assert "open SSH to the world" in set_up("--ssh-from", "0.0.0.0/0", expected=2)
    assert "your public IPv4 address" in set_up("--ssh-from", "home", expected=2)
    client("ec2").create_key_pair(KeyName="tune-hmc")
    assert "that tune_hmc did not make" in set_up("--yes", expected=2)
    assert "that tune_hmc did not make" in tear_down(expected=2)


def test_a_missing_right_is_named(set_up, monkeypatch):
    iam = client("iam")
    iam.create_user(UserName="me")
    rights = {"Effect": "Allow", "Action": ["sts:*", "s3:*", "ec2:*", "servicequotas:*"], "Resource": "*"}
    policy = json.dumps({"Version": "2012-10-17", "Statement": [rights]})
    iam.put_user_policy(UserName="me", PolicyName="some", PolicyDocument=policy)
    key = iam.create_access_key(UserName="me")["AccessKey"]
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", key["AccessKeyId"])
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", key["SecretAccessKey"])
    request = urllib.request.Request(
        f"{os.environ['AWS_ENDPOINT_URL']}/moto-api/reset-auth", b"0", {"Content-Type": "text/plain"}
    )
    urllib.request.urlopen(request)  # from now on, moto checks the rights
    assert "lack the right cloudformation:DescribeStacks" in set_up("--yes", expected=2)


def test_a_quota_that_is_too_low_is_told_with_what_to_ask_for():
    from tune_hmc.aws.setup import Wishes, quota_lines

    spot, on_demand = quota_lines({"spot": 0.0, "on-demand": 8.0}, Wishes("", Path(), 8), 4, REGION)
    assert "allows 0 of the 8 workers. Ask for 32 vCPUs" in spot
    assert on_demand == "The on-demand GPU quota allows 2 workers."


def test_the_stack_agrees_with_the_schemas_that_aws_publishes():
    subprocess.run(
        [Path(sys.executable).with_name("cfn-lint"), "-c", "I", "-t", ROOT / "tune_hmc/aws/stack.yaml"], check=True
    )


def test_up_spot_workers_down(tmp_path, home, set_up, daemon, monkeypatch):
    """ssh and rsync only take notes. The head's autoscaler and the search run here, on the file that was sent."""
    (home / "bin").mkdir()
    (home / "tune_hmc").symlink_to(ROOT)
    (home / "bin/ssh").write_text(f'#!/bin/sh\necho "$@" >> {tmp_path}/ssh.log\n')
    (home / "bin/rsync").write_text(
        f"#!/bin/sh\nfor f; do case $f in */ray-bootstrap-*) cp $f {home}/ray_bootstrap_config.yaml;; esac; done\n"
    )
    for stub in (home / "bin").iterdir():
        stub.chmod(0o755)
    monkeypatch.setenv("PATH", f"{home}/bin:{os.environ['PATH']}")
    monkeypatch.setenv("RAY_TMPDIR", tempfile.mkdtemp())
    before = inventory()
    bucket = set_up("--yes").partition("backups is ")[2].partition(". ")[0]
    file = home / "my-cluster.yaml"
    config = yaml.safe_load(file.read_text())
    (home / "ray_bootstrap_key.pem").symlink_to(config["auth"]["ssh_private_key"])
    made = inventory()

    subprocess.run(["ray", "up", "--yes", "--no-config-cache", file], cwd=home, check=True, stdin=subprocess.DEVNULL)
    assert (len(running("m6i.xlarge")), running("g5.xlarge"), inventory()) == (1, [], made)
    tell_moto("recorder/start-recording", b"")
    starting = config["head_start_ray_commands"][1].partition("; ")[2]
    head = daemon("bash", "-c", f"{starting} --block --node-ip-address=127.0.0.1")
    wait_until(lambda: is_listening(6379))
    flags = "--space", write_space(tmp_path), "--out", tmp_path / "run", "--backup", f"{bucket}/aws"
    search = daemon("tune-hmc", "search", "--address", "127.0.0.1:6379", *flags)
    worker = wait_until(lambda: running("g5.xlarge"))[0]
    assert worker["InstanceLifecycle"] == "spot"

    def commands():
        lines = (tmp_path / "ssh.log").read_text().splitlines()
        return [line for line in lines if f"@{worker['PrivateIpAddress']} " in line]

    wait_until(lambda: "ray start" in " ".join(commands()))
    assert sum("pip install" in command for command in commands()) == 1
    search.terminate()
    head.terminate()
    head.wait(60)

    tell_moto("recorder/stop-recording", b"")
    requests = map(json.loads, tell_moto("recorder/download-recording").splitlines())
    forms = (parse_qs(b64decode(each["body"]) if each["body_encoded"] else each["body"].encode()) for each in requests)
    calls = {f"ec2:{form[b'Action'][0].decode()}" for form in forms if b"Action" in form}
    statements = STACK["Resources"]["Role"]["Properties"]["Policies"][0]["PolicyDocument"]["Statement"]
    assert {"ec2:RunInstances"} < calls <= {action for statement in statements for action in statement["Action"]}

    assert worker["InstanceId"] in tear_down(expected=2)
    subprocess.run(["ray", "down", "--yes", file], cwd=home, check=True, stdin=subprocess.DEVNULL)
    assert running("m6i.xlarge") == running("g5.xlarge") == []
    tear_down()
    assert inventory() == before
    assert load_results(f"{bucket}/aws").settings


def test_a_head_that_has_stopped_is_named_and_ended_only_when_asked(home, set_up):
    set_up("--yes")
    node = yaml.safe_load((home / "my-cluster.yaml").read_text())["available_node_types"]["head"]["node_config"]
    ec2 = client("ec2")
    (head,) = ec2.run_instances(**node, MinCount=1, MaxCount=1)["Instances"]
    ec2.stop_instances(InstanceIds=[head["InstanceId"]])
    tags = [{"ResourceType": "instance", "Tags": [{"Key": "ray-cluster-name", "Value": "another"}]}]
    ec2.run_instances(ImageId=node["ImageId"], InstanceType="g5.xlarge", TagSpecifications=tags, MinCount=1, MaxCount=1)
    assert "(m6i.xlarge, stopped)" in tear_down(expected=2)
    assert "(g5.xlarge, running) costs money" in tear_down("--with-nodes")
    assert (len(running("m6i.xlarge")), len(running("g5.xlarge"))) == (0, 1)
