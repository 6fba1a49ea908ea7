"""A real server, and a real client."""

import re
import socket
from concurrent.futures import ThreadPoolExecutor
from functools import reduce
from pathlib import Path

import psutil
import pytest
import requests

from tests.catalogue import catalogue, tune
from tests.helpers import run_here, start
from tune_hmc import load_predictor
from tune_hmc.serving.server import MAX_BODY_BYTES, MAX_ROW_CHARACTERS, MAX_ROWS

pytestmark = pytest.mark.slow
ROWS = catalogue(96, seed=1).to_dict("records")


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder = tune(tmp_path_factory.mktemp("serving"), catalogue(600), ["linear", "mlp"])
    process = start("serve", folder, "--port", 0)
    try:
        url = re.search(r"http://\S+", process.stderr.readline())[0]
        assert [each.laddr.ip for each in psutil.Process(process.pid).net_connections()] == ["127.0.0.1"]
        yield url, folder, process.pid
    finally:
        process.terminate()
        assert "Traceback" not in process.communicate(timeout=30)[1]


def test_32_callers_each_get_their_own_answer(served):
    url, predictor = served[0], load_predictor(served[1])
    with ThreadPoolExecutor(32) as pool:
        replies = pool.map(lambda row: requests.post(f"{url}/predict", json={"rows": [row], "paths": 1}), ROWS)
        answers = [reply.json()["predictions"][0] for reply in replies]
    assert [answer["labels"] for answer in answers] == list(predictor.predict(ROWS, paths=1))
    expected = predictor.confidence(ROWS, paths=1)
    assert [answer["confidence"] for answer in answers] == pytest.approx(list(expected), abs=1e-4)


def test_health_openapi_scores_and_warnings(served):
    url = served[0]
    assert requests.get(f"{url}/health").json()["status"] == "ok"
    described = requests.get(f"{url}/openapi.json").json()["paths"]["/predict"]["post"]
    assert "top_k" in described["requestBody"]["content"]["application/json"]["schema"]["properties"]
    answer = requests.post(f"{url}/predict", json={"rows": [ROWS[0] | {"brand": "new"}], "scores": True}).json()
    assert (len(answer["predictions"][0]["scores"]), "'new'" in answer["warnings"][0]) == (16, True)


@pytest.mark.parametrize(
    ("body", "named"),
    [
        ({"rows": [ROWS[0], ROWS[1] | {"price": "cheap"}]}, "row 1: 'price'"),
        ({"rows": [ROWS[0] | {"price": [1, 2]}]}, "'price'"),
        ({"rows": [ROWS[0] | {"price": 10**400}]}, "'price'"),
        ({"rows": [ROWS[0] | {"title": {"en": "x"}}]}, "'title'"),
        ({"rows": [ROWS[0], {"title": "x", "brand": "acme"}]}, "'price'"),
        ({"rows": [{}]}, "'title'"),
        ({"rows": [ROWS[0] | {"title": "\ud800"}]}, "JSON"),
        ({"rows": ROWS[:1], "top": 1}, "top: unknown key"),
        ({"rows": ROWS[:1], "threshold": 2}, "threshold"),
        ({"rows": [ROWS[0] | {"title": "x" * (MAX_ROW_CHARACTERS + 1)}]}, "limit of 500,000 characters"),
        ({"rows": [ROWS[0] | {"other": reduce(lambda inner, _: {"a": inner}, range(150), 1)}]}, "limit of 100"),
        ([], "object"),
    ],
)
def test_bad_input_gets_a_422_that_names_its_cause(served, body, named):
    reply = requests.post(f"{served[0]}/predict", json=body)
    assert (reply.status_code, named in reply.json()["detail"]) == (422, True), reply.text


def test_keys_that_the_predictor_does_not_read_take_no_memory(served):
    def peak_megabytes():
        return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{served[2]}/status").read_text())[1]) / 1000

    before = peak_megabytes()
    rows = [ROWS[number % 96] | {f"key{number}": 1} for number in range(MAX_ROWS)]
    answers = requests.post(f"{served[0]}/predict", json={"rows": rows}).json()["predictions"]
    assert [answer["labels"] for answer in answers] == list(load_predictor(served[1]).predict(rows))
    assert peak_megabytes() < before + 150


def test_a_large_body_is_refused_before_it_is_sent(served):
    with socket.create_connection(("127.0.0.1", int(served[0].rpartition(":")[2])), timeout=20) as connection:
        connection.sendall(
            f"POST /predict HTTP/1.1\r\nHost: x\r\nContent-Length: {MAX_BODY_BYTES + 1}\r\n\r\n".encode()
        )
        assert connection.recv(100).startswith(b"HTTP/1.1 413")


def test_a_port_in_use_is_named(served):
    assert (
        "change --host or --port" in run_here("serve", served[1], "--port", served[0].rpartition(":")[2], expected=2)[1]
    )
