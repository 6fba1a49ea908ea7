"""`--backup` against moto's S3 server, with real kills."""

import json
import re
import shutil
import signal
import threading
import time
from collections import Counter
from contextlib import suppress

import psutil
import pytest

from tests.helpers import n_trials, run, start, wait_until, write_space
from tune_hmc import load_predictor, load_results
from tune_hmc.runs.backup.copying import read_run
from tune_hmc.runs.backup.store import Store

pytestmark = pytest.mark.cluster
URI = "s3://runs/a search"


def n_backed_up():
    return read_run(URI, missing_ok=True).status()["trials_finished"]


def test_a_run_outlives_its_head_and_an_outage(tmp_path, moto):
    out, space = tmp_path / "run", write_space(tmp_path, trials=5000, method="random", models=["mlp", "mbm"])
    drive = "search", "--backup", URI, "--cpus", 1, "--space", space
    run(*drive, "--out", out, "--trials", 2)
    driver = start(*drive, "--out", out)
    n_finished = wait_until(lambda: n_trials(out) > 10 and n_trials(out))
    wait_until(lambda: n_backed_up() >= n_finished, seconds=60)
    assert "is using this backup" in run(*drive, "--out", tmp_path / "rival", expected=2)[1]

    said = []
    moto.send_signal(signal.SIGSTOP)
    try:
        threading.Thread(target=lambda: said.extend(driver.stderr), daemon=True).start()
        wait_until(lambda: "the backup to" in "".join(said))
        n_finished = n_trials(out)
        wait_until(lambda: n_trials(out) > n_finished)
    finally:
        moto.send_signal(signal.SIGCONT)
    wait_until(lambda: n_backed_up() > n_finished, seconds=60)

    time.sleep(3)
    for process in [psutil.Process(driver.pid), *psutil.Process(driver.pid).children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    assert driver.wait(60) == -signal.SIGKILL
    shutil.rmtree(out)
    copy = read_run(URI)
    best = {setting.name: setting.best.score for setting in copy.settings.values()}
    at_rest = {"best": best, "running": [], "seconds_left": None, "gpu_hours": {"held": 0, "used": 0}}
    status = json.loads(run("status", URI, "--json")[0])
    assert list(status.pop("ensembles")) == ["synthetic_tree"]
    assert status == copy.status() | at_rest

    n_wanted = max(len(setting.trials) for setting in copy.settings.values()) + 2
    assert "Restored" in run(*drive, "--out", out, "--trials", n_wanted)[1]
    restored = load_results(out)
    assert all(s.trials.items() <= restored.record.settings[key].trials.items() for key, s in copy.settings.items())
    winners = {setting.entry.model: setting.winner_number for setting in restored.settings}
    assert dict(restored.record.last_selection("synthetic_tree").offered) == winners
    assert all(load_predictor(out, model=model).members for model in winners)
    run("report", URI, cwd=tmp_path)
    assert (tmp_path / "report/results.csv").read_text() == (out / "report/results.csv").read_text()
    uploads = re.findall(
        r"POST (\S+/weights.safetensors)\?uploads|PUT (\S+/weights.safetensors) ",
        (tmp_path / "daemons.log").read_text(),
    )
    assert set(Counter(uploads).values()) == {1}


def test_a_file_that_is_replaced_while_it_is_read_is_never_torn(moto, monkeypatch):
    store, open_file = Store(URI), Store._open
    for old, new in (b"short", b"much longer"), (b"much longer", b"short"):
        store.write("file", old)
        waiting = [new]

        def open_and_replace(self, name, waiting=waiting):
            file = open_file(self, name)
            while waiting:
                store.write(name, waiting.pop())
            return file

        monkeypatch.setattr(Store, "_open", open_and_replace)
        assert store.read("file") == new
