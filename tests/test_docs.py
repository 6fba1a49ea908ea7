"""The walk-throughs, run as they are written."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import yaml

from tests.helpers import ROOT
from tune_hmc import load_results
from tune_hmc.learners.registry import LEARNERS
from tune_hmc.spaces.space import parse_space

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


@pytest.fixture
def follow(tmp_path):
    def follow(page, language="sh"):
        (tmp_path / "examples").symlink_to(ROOT / "examples")
        environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
        command = ["bash", "-ec"] if language == "sh" else ["python", "-c"]
        done = subprocess.run(
            [*command, "".join(blocks(page, language))], cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    return follow


@pytest.mark.slow
def test_own_data(follow, tmp_path):
    assert "Fiction,Fiction/Crime," in follow("own-data.md")
    predictions = pd.read_csv(tmp_path / "predictions.csv")
    assert list(predictions["id"]) == list(pd.read_csv(tmp_path / "new_books.csv")["id"])
    assert predictions["labels"].notna().all()
    assert load_results(tmp_path / "runs" / "books").results["map"].min() > 95


@pytest.mark.slow
def test_own_model(follow, tmp_path):
    follow("own-model.md")
    results = load_results(tmp_path / "runs" / "mine")
    assert results.results.groupby("model")["seed"].agg(list).to_dict() == {"Prototypes": [0, 1], "mbm": [0, 1]}
    assert results.trials["sharpness"].nunique() == 3
    assert "Prototypes" in (tmp_path / "runs" / "mine" / "report" / "index.html").read_text()


@pytest.mark.skipif(not Path("/usr/share/wordnet/data.noun").exists(), reason="needs Debian's wordnet-base")
@pytest.mark.slow
def test_extract(follow, tmp_path):
    follow("extract.md")
    scores = load_results(tmp_path / "runs" / "animals").results.set_index("model")["map"]
    assert scores["mlp"] > scores["prior"] + 10


@pytest.mark.slow
def test_python(follow):
    *_, folds = follow("python.md", "python").splitlines()
    assert min(map(float, folds.strip("[]").split())) > 0.8


def test_the_space_file_and_every_hyperparameter_are_documented():
    assert parse_space(yaml.safe_load(blocks("searching.md", "yaml")[0]), "docs").trials == 20
    text = (ROOT / "docs" / "searching.md").read_text()
    assert not {name for model in LEARNERS.values() for name in model.Hyper.model_fields if f"`{name}`" not in text}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists()
        if anchor:
            assert anchor in [
                title.lower().replace(" ", "-") for title in re.findall(r"(?m)^#+ (.*)", path.read_text())
            ]
