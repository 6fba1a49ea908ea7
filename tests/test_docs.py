"""The guides, run as they are written, and the reference pages, checked against the code."""

import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pandas as pd
import pytest
import typer
import yaml
from ruamel.yaml import YAML

from docs import write_commands
from tests.bare_environment import bare_python
from tests.helpers import ROOT, free_port, needs_benchmarks
from tune_hmc import load_results
from tune_hmc.cli import app
from tune_hmc.learners.registry import LEARNERS
from tune_hmc.readers.spec import DatasetSpec
from tune_hmc.spaces.space import Space, parse_space

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
needs_latex = pytest.mark.skipif(not (shutil.which("pdflatex") and shutil.which("pdftotext")), reason="needs LaTeX")


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


def run_script(command, script, folder, python=sys.executable):
    environment = os.environ | {"PATH": f"{Path(python).parent}{os.pathsep}{os.environ['PATH']}"}
    script = script.replace("8000", str(free_port()))
    done = subprocess.run([*command, script], cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture
def follow(tmp_path):
    def follow(page, language="sh"):
        for name in "examples", "docs":
            (tmp_path / name).symlink_to(ROOT / name)
        command = ["bash", "-ec"] if language == "sh" else ["python", "-c"]
        return run_script(command, "".join(blocks(page, language)), tmp_path)

    return follow


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
@pytest.mark.slow
def test_own_data(follow, tmp_path):
    output = follow("own-data.md")
    answer = re.search(r'{"predictions".*"warnings":\[],"predictor":"\w+"}', output)[0]
    assert "than books-v1" in output
    assert "Humanities/History" in set(pd.read_csv(tmp_path / "errors/label_differences.csv")["label"])
    assert json.loads(answer)["predictions"][0]["labels"] == ["Fiction", "Fiction/Crime"]
    predictions = pd.read_csv(tmp_path / "predictions.csv")
    assert list(predictions["id"]) == list(pd.read_csv(tmp_path / "new_books.csv")["id"])
    assert predictions["labels"].notna().all()
    assert load_results(tmp_path / "runs" / "books").results["map"].min() > 95
    assert set(pd.read_csv(tmp_path / "suspects.csv")["id"]) == set(pd.read_csv(tmp_path / "books.csv")["id"])

    python = bare_python(tmp_path / "books-export", "fastapi", "uvicorn")
    assert b"No module named 'torch'" in subprocess.run([python, "-c", "import torch"], capture_output=True).stderr
    _, serving = next(block for block in blocks("own-data.md", "sh") if "curl" in block).split("tune-hmc serve")
    assert run_script(["bash", "-ec"], f"python -m tune_hmc serve{serving}", tmp_path, python) == answer


@needs_latex
@pytest.mark.slow
def test_own_model(follow, tmp_path):
    follow("own-model.md")
    results = load_results(tmp_path / "runs" / "mine", models="all")
    models = "Prototypes", "Prototypes@1", "mbm", "no-dropout"
    assert results.results.groupby("model")["seed"].agg(list).to_dict() == {model: [0, 1] for model in models}
    assert results.trials.query("model == 'Prototypes'")["sharpness"].nunique() == 3
    assert set(pd.read_csv(tmp_path / "versions/tables/differences.csv")["control"]) == {"Prototypes@1"}
    paper = subprocess.check_output(["pdftotext", "-layout", tmp_path / "paper.pdf", "-"], text=True)
    assert re.search(r"Prototypes +no-dropout +MBM", paper)
    assert all(words in paper for words in ("accuracy", "Test MAP", "Patel"))
    assert len(re.findall(r"\[\S*\d, \S*\d]", paper)) >= 2 * 2
    assert "[?]" not in paper
    assert len(pd.read_csv(tmp_path / "first.csv")) == len(pd.read_csv(tmp_path / "predictions.csv"))
    assert pd.read_csv(tmp_path / "predictions.csv")["labels"].notna().mean() > 0.9


@needs_benchmarks
@pytest.mark.slow
def test_reproduce(follow, tmp_path):
    follow("reproduce.md")
    assert len(load_results(tmp_path / "runs" / "first").results) == 4
    for name in "tables/scores.tex", "cd_map.pdf", "tables/published.md":
        assert (tmp_path / "runs" / "published" / name).stat().st_size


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


def section(page, title):
    return (ROOT / "docs" / page).read_text().split(f"# {title}\n")[1].split("\n#")[0]


def table_rows(text):
    """Each name in the first column, with the second column."""
    for names, second in re.findall(r"(?m)^\| (`.*?`) \| (.*?) \|", text):
        yield from ((name, second) for name in re.findall("`(.*?)`", names))


def as_value(cell):
    """None for whatever is off: 0, false or nothing."""
    with suppress(ValueError):
        return float(cell) or None
    return None if cell == "none" else yaml.safe_load(cell.strip("`")) or None


def test_the_keys_of_a_space_file():
    assert parse_space(YAML(typ="safe").load(blocks("searching.md", "yaml")[0]), "docs").trials == 20
    documented = {name: as_value(cell) for name, cell in table_rows(section("searching.md", "Space files"))}
    assert documented == {name: field.default or None for name, field in Space.model_fields.items()}


def test_the_keys_of_a_dataset_file():
    assert dict(table_rows(section("data.md", "Dataset files"))).keys() == DatasetSpec.model_fields.keys()


def test_the_hyperparameters_and_their_defaults():
    rows = table_rows((ROOT / "docs" / "hyperparameters.md").read_text())
    fields = [item for learner in LEARNERS.values() for item in learner.Hyper.model_fields.items()]
    assert {(name, as_value(cell)) for name, cell in rows} == {(name, field.default or None) for name, field in fields}


def test_the_page_of_commands_is_up_to_date():
    assert (ROOT / "docs" / "commands.md").read_text().strip() == write_commands.page(), "run `make docs`"


def test_every_command_in_the_manual_has_real_flags():
    commands, text = typer.main.get_command(app).commands, "".join(page.read_text() for page in PAGES)
    lines = re.findall(r"tune-hmc ([a-z][^`#\n]*)", text)
    assert len(lines) > 30
    for name, *words in map(str.split, lines):
        known = {flag for parameter in commands[name].params for flag in parameter.opts + parameter.secondary_opts}
        assert {word for word in words if word.startswith("--")} <= known


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists()
        if anchor:
            assert anchor in [
                re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-")
                for title in re.findall(r"(?m)^#+ (.*)", path.read_text())
            ]
