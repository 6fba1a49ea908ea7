"""Following a search from outside: `status` in another terminal, and a real MLflow server."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import psutil
import pytest

from tests.driving import InProcess, drive, drive_request, really
from tests.helpers import finish, free_port, is_listening, run_here, start, survivors, wait_until, write_space
from tune_hmc import build_report, load_results
from tune_hmc.runs.activity import read_activity
from tune_hmc.search.driver import dry_run
from tune_hmc.search.request import Request
from tune_hmc.training.jobs import Outcome

pytestmark = pytest.mark.slow


def test_status_shows_what_runs_where_and_the_time_left(tmp_path):
    space = write_space(tmp_path, trials=10_000, seeds=0, max_epochs=30, rungs=[])
    process = start("search", "--space", space, "--out", tmp_path / "run", "--cpus", 1)
    try:
        wait_until(lambda: (now := read_activity(tmp_path / "run")) and now.seconds_left)
        status = wait_until(
            lambda: (
                (s := json.loads(run_here("status", tmp_path / "run", "--json")[0]))["running"]
                and s["running"][0]["node"]
                and s
            )
        )
        assert (status["running"][0]["node"], status["seconds_left"] > 60) == (socket.gethostname(), True)
        assert status["best"]["synthetic_tree / mlp"] > 0
        assert "left, at the pace so far" in run_here("status", tmp_path / "run")[0]
        family = psutil.Process(process.pid).children(recursive=True)
    finally:
        process.terminate()
    assert "run the same command" in finish(process, 128 + signal.SIGTERM)[1]
    wait_until(lambda: not survivors(family), seconds=30)
    assert json.loads(run_here("status", tmp_path / "run", "--json")[0])["running"] == []


def test_mlflow_gets_each_job_once_although_it_was_down(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    from mlflow import MlflowClient

    port = free_port()
    uri = f"http://127.0.0.1:{port}"
    for password in "s3cr%40t", "s3cr/t":
        drive(tmp_path / "run", trials=2, seeds=0, flags={"mlflow": uri.replace("//", f"//me:{password}@")})
        said = capsys.readouterr().err
        assert ("fails: " in said, "lacks the last results" in said, "s3cr" in said) == (True, True, False)
    assert b"s3cr" not in (tmp_path / "run/record.sqlite").read_bytes()
    options = ["--backend-store-uri", f"sqlite:///{tmp_path}/mlflow.db", "--port", str(port), "--workers", "1"]
    server = subprocess.Popen(
        [sys.executable, "-m", "mlflow", "server", *options],
        cwd=tmp_path,
        env=os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"},
        start_new_session=True,
    )
    try:
        wait_until(lambda: is_listening(port) or server.poll() is not None)
        drive_request(out=tmp_path / "run", trials=3, seeds=2, mlflow=uri)
        client = MlflowClient(uri)
        experiment = client.get_experiment_by_name("run").experiment_id
        client.set_terminated(client.search_runs([experiment])[0].info.run_id, "RUNNING")  # as a kill leaves it
        drive_request(out=tmp_path / "run", mlflow=uri)
        runs = {each.info.run_name.partition(", ")[2]: each for each in client.search_runs([experiment])}
        assert len(runs) == len(client.search_runs([experiment], "attributes.status = 'FINISHED'")) == 5
        (setting,) = load_results(tmp_path / "run").settings
        curve = client.get_metric_history(runs["trial 0"].info.run_id, "validation_score")
        assert [point.value for point in curve] == setting.trials[0].scores
        assert float(runs["trial 0"].data.params["lr"]) == setting.trials[0].configuration["lr"]
        assert runs["final run, seed 1"].data.metrics["test_map"] == setting.results[1].metrics["map"]

        def at_the_limits(_, job, __):
            return Outcome(job.entry(state="failed", error="\0" + "e" * 9000, scores=list(range(2500))))

        name = "a long name " * 30
        keys = {"models": [name], "variants": {name: {"model": "mlp"}}, "trials": 1}
        drive(tmp_path / ("r" * 255), do=at_the_limits, flags={"mlflow": uri}, **keys)
        (sent,) = client.search_runs([client.get_experiment_by_name("r" * 250).experiment_id])
        assert (len(sent.info.run_name), sent.data.tags["error"]) == (250, "e" * 5000)
        assert len(client.get_metric_history(sent.info.run_id, "validation_score")) == 2500
    finally:
        os.killpg(server.pid, 9)
        server.wait()


def test_the_bill_has_the_gpu_hours_that_were_held_and_used_over_all_searches(tmp_path, monkeypatch):
    clock = SimpleNamespace(now=0)
    clock.time = clock.monotonic = lambda: clock.now
    monkeypatch.setattr("tune_hmc.search.watchers.status.time", clock)

    class AnHourAJob(InProcess):
        def run(self, scheduler, datasets, tick):
            self.capacity.n_gpus_held = 2
            while job := scheduler.next_job():
                scheduler.place(job, "a node")
                clock.now += 3600
                tick(0)
                scheduler.finish(job, really(scheduler, replace(job, gpu_share=0), datasets[job.dataset]))

    flags = {"out": tmp_path / "run", "gpus_per_trial": 0.5, "ensemble_size": 0}
    drive_request(AnHourAJob(gpus=2), space=write_space(tmp_path, trials=1, seeds=1), gpu_price=3, **flags)
    assert re.search(r"Cost, roughly: \d+\.\d\d at 3 ", dry_run(Request(out=tmp_path / "run", trials=9)))
    drive_request(AnHourAJob(gpus=2), models="prior", **flags)
    bill = "held 8.00 GPU hours, and their jobs used 2.00 (25%). At 3 an hour, that cost 24.00."
    assert bill in run_here("status", tmp_path / "run")[0]
    assert bill in build_report(tmp_path / "run").read_text()
