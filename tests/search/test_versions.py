"""Editing a model of one's own, and searching again."""

import shutil
import sys

import pandas as pd
import pytest

from tests.driving import drive, drive_request
from tests.helpers import run_here
from tune_hmc import InputError, build_report, load_predictor, load_results
from tune_hmc.learners.registry import resolve_models
from tune_hmc.runs.record_file import read_record

MODELS = """
from parts.scales import first, second
from tune_hmc.models.mlp import MLP

class Own(MLP):
    joins_ensemble = True

    def forward(self, features):
        return super().forward(first(features))

class Other(MLP):
    def forward(self, features):
        return super().forward(second(features))
"""
SCALES = """
from . import numbers

def first(features):
    return numbers.FIRST * features

def second(features):
    return 2 * features
"""


@pytest.fixture
def project(tmp_path):
    (tmp_path / "parts").mkdir()
    (tmp_path / "own.py").write_text(MODELS)
    (tmp_path / "parts/scales.py").write_text(SCALES)
    edit(tmp_path, 1)
    return tmp_path


def edit(project, number):
    (project / "parts/numbers.py").write_text(f"FIRST = {number}")


def search(project, models=("Own", "Other"), **changes):
    sources = [f"{project}/own.py:{name}" if name in ("Own", "Other") else name for name in models]
    return drive(project / "run", **{"models": sources, "trials": 1, "seeds": 1} | changes)


def scores(project, **choice):
    return load_results(project / "run", **choice).results.set_index("model")["map"].to_dict()


def test_an_edit_of_an_imported_file_is_a_new_version_of_the_models_that_use_it(project, capsys):
    search(project)
    before = scores(project)
    edit(project, 0)
    assert {job.model.name for job in search(project)} == {"Own", "Other"}
    assert "Own has been edited. Its results so far are kept as Own@1" in capsys.readouterr().err
    after = scores(project, models="all")
    assert (after["Own@1"], after["Other"]) == (before["Own"], before["Other"])
    assert after["Own"] < before["Own"]  # it no longer sees its features
    assert scores(project).keys() == {"Own", "Other"}
    assert not drive_request(out=project / "run")

    assert "Own@1" in build_report(project / "run").read_text()
    report = build_report(project / "run", models="Own@2,Own@1", control="Own@1").parent
    assert set(pd.read_csv(report / "tables/differences.csv")["model"]) == {"Own"}

    kept = f"{project}/run/code/Own@1/own.py:Own"
    for name, code in ("Own", f"{project}/own.py:Own"), ("Own@1", kept):
        predictor = load_predictor(project / "run", model=name, code=[code])
        assert predictor.evaluate("synthetic_tree:test").metrics["map"] == pytest.approx(after[name])
    with pytest.raises(InputError, match="or a file that it imports, has changed"):
        load_predictor(project / "run/models/synthetic_tree/Own", code=[kept])


def test_an_edit_that_is_undone_brings_its_results_back(project):
    search(project, ["Own"])
    first = scores(project)["Own"]
    edit(project, 0)
    assert drive_request(out=project / "run")
    edit(project, 1)
    assert not search(project, ["Own"])
    assert scores(project) == {"Own": first}
    edit(project, 3)
    search(project, ["Own"])
    assert scores(project, models="all").keys() == {"Own", "Own@1", "Own@2"}


def test_a_version_that_never_worked_gets_no_number(project):
    search(project, ["Own"])
    edit(project, "None")
    search(project, ["Own"])
    assert load_results(project / "run").failures
    assert not (project / "run/models/synthetic_tree/Own").exists()
    edit(project, 1)
    assert not search(project, ["Own"])
    assert scores(project, models="all").keys() == {"Own"}


def test_no_dataset_or_variant_keeps_the_old_version_under_the_name(project):
    variants = {"thin": {"model": f"{project}/own.py:Own", "hidden_dim": 4}}
    search(project, ["Own", "thin"], variants=variants, datasets=["synthetic_tree", "synthetic_dag"])
    edit(project, 3)
    search(project, ["Own"])
    assert load_results(project / "run").results[["dataset", "model"]].to_numpy().tolist() == [
        ["synthetic_tree", "Own"]
    ]
    assert {(job.dataset, job.model.name) for job in drive_request(out=project / "run")} == {("synthetic_dag", "Own")}
    assert "variant of another space file" in read_record(project / "run").run.left_out["synthetic_dag / thin"]


def test_the_ensemble_and_the_backup_go_on_with_the_new_version(project):
    options = {"ensemble_size": 4, "flags": {"backup": str(project / "backup")}}
    search(project, ["Own", "kernel", "linear"], **options)
    edit(project, 3)
    search(project, ["Own", "kernel", "linear"], **options)
    selections = read_record(project / "run").by_name().selections["synthetic_tree"]
    assert [sorted(dict(each.offered))[0] for each in selections] == ["Own@1", "Own"]
    expected = scores(project, models="all")
    shutil.rmtree(project / "run")
    assert not search(project, ["Own", "kernel", "linear"], **options)
    assert scores(project, models="all") == expected
    assert (project / "run/code/Own@1/parts/numbers.py").read_text() == "FIRST = 1"
    assert "superseded" in run_here("status", project / "run")[0]


@pytest.mark.parametrize(
    "imports",
    [
        "import helper_{n}\nVALUE = helper_{n}.VALUE",
        "from helper_{n} import *",
        "from .helper_{n} import VALUE",
        "def value():\n    from helper_{n} import VALUE\n    return VALUE\nVALUE = value()",
        "import sys\nsys.path.append('{folder}/elsewhere')\nfrom far_{n} import VALUE",
    ],
)
def test_every_way_of_importing_is_followed(tmp_path, monkeypatch, imports):
    monkeypatch.setattr("sys.path", [*sys.path])
    n = abs(hash(imports))
    (tmp_path / "elsewhere").mkdir()
    model = "from tune_hmc.models.mlp import MLP\nclass Own(MLP):\n    scoring_cost = VALUE"
    (tmp_path / "own.py").write_text(f"{imports.format(n=n, folder=tmp_path)}\n{model}")
    specs = []
    for value in 1, 22:
        for name in f"helper_{n}.py", f"elsewhere/far_{n}.py":
            (tmp_path / name).write_text(f"import numpy\nVALUE = {value}")
        specs += resolve_models([f"{tmp_path}/own.py:Own"])
    assert [spec.learner().model_class.scoring_cost for spec in specs] == [1, 22]
    assert not specs[1].has_code(specs[0].code_digest)
    assert len(specs[1].code) == 2


def test_an_error_in_an_imported_file_names_its_line(project):
    edit(project, "1 / 0")
    with pytest.raises(InputError, match=r"numbers\.py, line 1: ZeroDivisionError"):
        search(project)
    edit(project, "(")
    with pytest.raises(InputError, match=r"numbers\.py, line 1: SyntaxError"):
        search(project)
