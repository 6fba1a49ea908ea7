import json
import subprocess
import sys
import tomllib

import pytest

import tune_hmc
from tests.driving import drive
from tests.helpers import RELEASED, ROOT, run_here

pytestmark = pytest.mark.slow


def imported(*arguments):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", *map(str, arguments)], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-2000:]
    return {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}


def test_reading_commands_load_neither_ray_nor_torch(tmp_path):
    drive(tmp_path, trials=1, seeds=1)
    for arguments in ["tune_hmc.search", "--help"], ["tune_hmc", "status", tmp_path], ["tune_hmc.report", tmp_path]:
        assert not imported(*arguments) & {"ray", "torch"}
    assert "ray" not in imported("tune_hmc.search", "--preset", "full", "--dry-run")


def test_train_and_inspect_give_json(tmp_path):
    result = json.loads(
        run_here("train", "--dataset", "digits", "--model", "mlp", "--set", "epochs=2", "--set", "lr=1e-2", "--json")[0]
    )
    assert result["map"] > 80
    assert (result["epochs"], result["hyperparameters"]["lr"], result["train_seconds"] > 0) == (2, 0.01, True)
    (audit,) = json.loads(run_here("inspect", "DIGITS", "--json", "--out", tmp_path)[0])
    assert [audit[key] for key in ("name", "features", "labels", "edges", "ancestor_pairs")] == [
        "digits",
        64,
        16,
        22,
        29,
    ]
    assert (tmp_path / "digits.png").is_file()


def test_train_does_not_run_to_a_presets_limit_for_trials():
    result = json.loads(
        run_here("train", "--dataset", "digits", "--model", "mlp", "--set", "hidden_dim=8", "--json")[0]
    )
    assert (result["preset"], result["epochs"]) == ("laptop", 40)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["search", "--preset", "demo", "--models", "mbn"], "unknown model 'mbn'"),
        (["search", "--time-budget", "soon"], "expected a duration"),
        (["inspect", "nothing.csv"], "nothing.csv: no such file"),
        (["search", "--address", "slurm"], "only inside an allocation"),
        (["search", "--preset", "demo", "--backup", "ftp://host/x"], "a backup goes to s3://"),
        (["status", "."], "not a run folder"),
        (["status", "mistyped"], "mistyped: no such folder"),
        (["report"], "name a run folder"),
        (["predict", RELEASED / "finished/models/mixed/mlp", RELEASED / "new.csv", "--out", "."], "is a folder"),
    ],
)
def test_bad_input_exits_with_2_and_one_message(tmp_path, arguments, message):
    out, err = run_here(*arguments, expected=2, cwd=tmp_path)
    assert message in err
    assert (out, len(err.splitlines()), list(tmp_path.iterdir())) == ("", 1, [])


def test_every_public_name_resolves():
    assert [getattr(tune_hmc, name).__name__ for name in tune_hmc.__all__] == tune_hmc.__all__


def test_the_version_is_the_projects():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert run_here("--version")[0] == f"tune-hmc {version}\n"
