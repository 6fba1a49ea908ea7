"""No command writes over a file that it reads, that a run depends on, or that it has not written itself."""

import shutil

import pytest

from tests.driving import drive_request
from tests.helpers import run_here
from tests.prediction.test_honesty import OLD, easy_rows

COMMANDS = {
    "predict": ["run", "labels.csv"],
    "evaluate": ["run", "labels.csv"],
    "review": ["run"],
    "refit": ["run"],
    "export": ["run"],
    "inspect": ["train.csv", "--label-column", "category"],
    "report": ["--scores", "results.csv"],
}


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("outputs")
    for month, name in enumerate(["train.csv", "labels.csv"]):
        easy_rows(month, OLD, 8).to_csv(folder / name, index=False)
    (folder / "tree.txt").write_text("\n".join(OLD))
    (folder / "results.csv").write_text("dataset,model,map\nd,a,1\n")
    (folder / "train.png").write_text("mine")
    options = {"label_column": "category", "taxonomy": folder / "tree.txt", "models": "linear", "trials": 1}
    drive_request(preset="best", datasets=folder / "train.csv", out=folder / "run", **options)
    return folder


@pytest.fixture
def folder(made, tmp_path):
    return shutil.copytree(made, tmp_path / "a copy")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("command", COMMANDS)
def test_no_out_replaces_an_input(folder, command):
    (folder / "link.csv").symlink_to("train.csv")
    (folder / "hard.csv").hardlink_to(folder / "train.csv")
    before = contents(folder)
    needed = ["train.csv", "tree.txt", "link.csv", "hard.csv", "run/../train.csv", *folder.glob("run/record*")]
    needed += [*folder.glob("run/models/*/*/*"), *["labels.csv"] * (command != "review"), "."]
    for out in needed:
        assert "Error" in run_here(command, *COMMANDS[command], "--out", out, cwd=folder, expected=2)[1]
        assert contents(folder) == before


def test_an_output_folder_keeps_nothing_stale_and_all_that_is_the_users(folder):
    arguments = "evaluate", "run", "labels.csv", "--out", "errors"
    run_here(*arguments, "--against", "run", cwd=folder)
    (folder / "errors/notes.txt").write_text("mine")
    assert (folder / "errors/differences.csv").exists()
    run_here(*arguments, cwd=folder)
    assert not (folder / "errors/differences.csv").exists()
    assert (folder / "errors/notes.txt").read_text() == "mine"


def test_a_command_in_a_message_can_be_pasted(folder):
    shutil.rmtree(folder / "run/models")
    shutil.rmtree(folder / "run/artefacts")
    err = run_here("predict", folder / "run", folder / "labels.csv", "--out", folder / "new.csv", expected=2)[1]
    assert f"--out '{folder / 'run'}' --save-models" in err
