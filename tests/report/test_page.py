"""The page in a real browser, for every shape of run. With TUNE_HMC_SCREENSHOTS, that folder gets a picture of each."""

import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.catalogue import catalogue, tune
from tests.driving import drive, drive_request
from tests.helpers import RELEASED, ROOT, TINY_SPACE, run_here
from tests.made_up import made_up_run
from tune_hmc import build_report, load_results
from tune_hmc.learners.registry import PAPER_MODELS

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")]
HOSTILE = ["</script><img src=x onerror=alert(1)>", "very_long_name_" * 9, "'\"$(ls)"]
PARAMETERS = TINY_SPACE["parameters"] | {"lr": {"min": 0.01, "max": 0.05}, "batch_size": 64}


def searched(folder, **keys):
    drive(folder, **keys)
    return folder


def edited(folder):
    for version in 1, 2:
        (folder / "own.py").write_text(f"from tune_hmc.models.mlp import MLP\nclass Own(MLP):\n    version = {version}")
        drive(folder / "run", models=[f"{folder}/own.py:Own", "prior"], trials=1)
    return folder / "run"


SHAPES = {
    "real": lambda folder: searched(
        folder, models=["mlp", "mbm", "linear"], trials=9, ensemble_size=6, max_epochs=4, rungs=[2]
    ),
    "one model": lambda folder: made_up_run(folder, ["a", "b"], ["mbm"], 1),
    "troubled": lambda folder: made_up_run(
        folder, HOSTILE, ["mvm", *HOSTILE, "mhm"], 9, failed=["mhm"], unfinished=["mvm"]
    ),
    "nothing yet": lambda folder: made_up_run(folder, ["a"], ["mbm", "mvm"], 1, unfinished=["mbm"], failed=["mvm"]),
    "many": lambda folder: made_up_run(folder, [f"cellcycle_{n}" for n in range(7)], PAPER_MODELS, 9),
    "merged": lambda folder: [
        made_up_run(folder / "first", ["a", "b"], ["mbm", "mvm"], 9),
        made_up_run(folder / "second", ["b", "c"], ["mlp"], 3),
    ],
    "swept": lambda folder: searched(folder, models=["mlp", "mvm"], trials=1, sweep={"hidden_dim": [2, 16]}),
    "edited": edited,
    "for the ensemble": lambda folder: searched(
        folder, aim="ensemble", models=["mlp", "whitened"], trials=2, seeds=1, ensemble_size=4, parameters=PARAMETERS
    ),
}


RUNS = SHAPES | {
    "published": lambda folder: Path(shutil.copy(ROOT / "docs/run/record.sqlite", folder)).parent,
    "26 models": lambda folder: made_up_run(folder, ["a", "b"], [f"model_{n}" for n in range(26)], 1),
    "half finished": lambda folder: shutil.copytree(RELEASED / "half_finished", folder, dirs_exist_ok=True),
    "ensemble": lambda folder: tune(folder, catalogue(2000), ["whitened", "mlp"], max_epochs=6),
}


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--host-resolver-rules=MAP * ~NOTFOUND"]
        )


@pytest.fixture(scope="module")
def visit(browser, tmp_path_factory):
    """Opens a copy of the page that has no other file beside it."""
    pages = {}

    def visit(shape, **options):
        if shape not in pages:
            runs = RUNS[shape](tmp_path_factory.mktemp("run"))
            report = build_report(*runs if isinstance(runs, list) else [runs], out=tmp_path_factory.mktemp("report"))
            pages[shape] = Path(shutil.copy(report, tmp_path_factory.mktemp("alone")))
        page = browser.new_page(**options)
        page.on("pageerror", troubles.append)
        page.on("dialog", troubles.append)
        page.on("request", lambda request: request.url.startswith(("data:", "file:")) or troubles.append(request))
        page.goto(pages[shape].as_uri())
        return page

    troubles = []
    yield visit
    assert not troubles


@pytest.mark.parametrize(("width", "scheme"), [(390, "dark"), (1400, "light")])
@pytest.mark.parametrize("shape", SHAPES)
def test_nothing_is_cut_off(visit, shape, width, scheme):
    page = visit(shape, viewport={"width": width, "height": 900}, color_scheme=scheme)
    if folder := os.environ.get("TUNE_HMC_SCREENSHOTS"):
        page.screenshot(path=f"{folder}/{shape} {width}.png", full_page=True)
    page.evaluate("document.querySelectorAll('details').forEach(details => details.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.evaluate("[...document.images].every(image => image.naturalWidth && image.width <= innerWidth)")
    assert page.evaluate("[...document.querySelectorAll('tbody th')].every(cell => cell.offsetWidth < innerWidth / 2)")
    assert (page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(255, 255, 255)") == (
        scheme == "light"
    )
    assert not {"nan", "None", "undefined", "null", "NaN"} & set(page.inner_text("body").split())


def test_a_setting_is_chosen_and_its_trials_are_sorted_by_keyboard(visit):
    page = visit("troubled")
    page.get_by_label("Dataset ").first.select_option(HOSTILE[2])
    page.locator("select").last.select_option(HOSTILE[0])
    page.locator(".trials").get_by_role("button", name="score").press("Enter")
    scores = list(map(float, page.locator(".trials tbody td:nth-child(3)").all_inner_texts()))
    assert scores == sorted(scores, reverse=True)
    assert f"of 9 won, with {scores[0]:.2f}" in page.inner_text("#study")
    assert page.locator(".plots:not(.curves) svg").count() == 1 + page.locator(".winner tbody tr").count()
    page.locator("select").last.select_option("MHM")
    assert "No trial has succeeded: ValueError: <bad>" in page.inner_text("#study")


def test_files_are_saved_from_the_page_alone(visit):
    page = visit("real")

    def saved(name):
        with page.expect_download() as download:
            page.locator(f"a[download='{name}']").click()
        return Path(download.value.path())

    assert set(pd.read_csv(saved("leaderboard.csv"))["model"]) == {"mlp", "mbm", "linear"}
    assert len(pd.read_csv(saved("synthetic_tree_MLP_trials.csv"))) == 9
    for name, mark in {
        "scores.tex": b"toprule",
        "cd_map.pdf": b"%PDF",
        "cd_map.svg": b"<svg",
        "synthetic_tree_MLP_trial.svg": b"<svg",
    }.items():
        assert mark in saved(name).read_bytes()
    assert page.inner_text(".shipment code").startswith("tune-hmc predict ")


def test_p_values_are_shown_only_where_they_could_be_significant(visit):
    few, many = visit("troubled"), visit("many")
    assert (few.locator("#holm").count(), many.locator("#holm").count()) == (0, 1)
    assert "3 datasets are too few" in few.inner_text("header")


@pytest.mark.skipif(not shutil.which("pdftotext"), reason="needs pdftotext")
def test_printing_keeps_the_last_columns_of_closed_tables(visit, tmp_path):
    page = visit("many")
    last = page.locator("#effort thead th").last.text_content()
    page.pdf(path=tmp_path / "page.pdf", format="A4")
    text = subprocess.check_output(["pdftotext", tmp_path / "page.pdf", "-"], text=True)
    assert last in text.rpartition("Trials and compute")[2]
    boxes = subprocess.check_output(["pdftotext", "-bbox", tmp_path / "page.pdf", "-"], text=True)
    heights = re.findall(r'yMin="([\d.]+)".*yMax="([\d.]+)">containment_margin', boxes)
    assert min(float(bottom) - float(top) for top, bottom in heights) > 7


@pytest.mark.skipif(not shutil.which("pdftotext"), reason="needs pdftotext")
def test_a_table_of_many_models_is_printed_legibly(visit, tmp_path):
    page = visit("26 models")
    n_tables = page.locator("table").count()
    page.pdf(path=tmp_path / "page.pdf", format="A4")
    boxes = subprocess.check_output(["pdftotext", "-bbox", tmp_path / "page.pdf", "-"], text=True)
    heights = re.findall(r'yMin="([\d.]+)".*yMax="([\d.]+)">model_25<', boxes)
    assert min(float(bottom) - float(top) for top, bottom in heights) > 6
    assert page.locator("table").count() == n_tables


def test_a_link_may_spell_a_model_in_any_way_and_a_name_can_be_clicked_twice(visit):
    page = visit("many")
    page.goto(f"{page.url}#dataset=cellcycle_2&model=mbm")
    expect(page.locator("#study h4")).to_have_text("MBM on cellcycle_2")
    page.goto(page.url.replace("mbm", "other"))
    expect(page.locator("#study")).to_contain_text("This run has no other on cellcycle_2")
    for _ in range(2):
        page.locator("#leaderboard tbody a").first.click()
        expect(page.locator("#study h4")).to_be_in_viewport()


def test_back_and_a_link_keep_the_setting(visit):
    page = visit("many")
    page.locator("select").first.select_option("cellcycle_3")
    page.locator("select").last.select_option("MHM")
    link = page.url
    page.goto("about:blank")
    page.go_back()
    (other := visit("many")).goto(link)
    for each in page, other:
        assert [select.input_value() for select in each.locator("select").all()] == ["cellcycle_3", "MHM"]
        assert each.inner_text("#study h4") == "MHM on cellcycle_3"
        assert each.locator("a[download='cellcycle_3_MHM_trials.csv']").count() == 1


def test_learning_curves_mark_the_trials_that_were_stopped(visit):
    page = visit("real")
    states = page.locator(".trials tbody td:nth-child(2)").all_inner_texts()
    for plot in page.locator(".curves svg").all():
        assert (plot.locator(".curve").count(), plot.locator(".stopped").count()) == (9, states.count("pruned"))
    assert (page.locator(".curves svg").count(), "pruned" in states) == (2, True)
    assert "a higher `max_epochs` may do better" in page.inner_text("#study")


def test_heads_stay_in_view_when_a_table_is_scrolled(visit):
    page = visit("published", viewport={"width": 700, "height": 500})
    frame = page.locator("#scores .scroll")
    frame.evaluate("frame => { frame.scrollIntoView(); frame.scrollTo(400, 300) }")
    assert frame.evaluate("frame => frame.scrollLeft > 100 && frame.scrollTop > 100")
    page.wait_for_selector("#scores .two-heads")
    corner = frame.bounding_box()
    assert frame.locator("thead th").last.bounding_box()["y"] == pytest.approx(corner["y"], abs=3)
    for head in frame.locator("tbody tr").nth(18).locator(".label").all():
        assert head.bounding_box()["x"] >= corner["x"] - 1


def test_the_published_run_claims_no_more_than_it_knows(visit):
    page = visit("published")
    opening, whole = page.inner_text("header"), page.text_content("body")
    for words in "C-HMCNN has the best average rank", "The lead is not established", "The budget was 3 to 10 trials":
        assert words in opening
    assert "nsemble" not in page.inner_text("#answer") + page.inner_text("#leaderboard")
    assert "In the paper, MBM's MAP is above MVM's on 12 of these 12 datasets, but here on 5." in whole
    assert re.search("In MAP, C-HMCNN is significantly ahead of MBM-T and MBM. That is by Wilcoxon's test", whole)
    assert "Boxes against vectors" in whole
    assert "CV" in page.inner_text("#means thead")
    assert "unlikely to help" not in whole
    commands = page.locator(".shipment").first.locator("code").all_text_contents()
    assert [command.split()[1] for command in commands] == ["search", "predict"]


def test_the_command_for_a_saved_ensemble_works(visit, tmp_path):
    page = visit("ensemble")
    (command,) = page.locator(".shipment code").all_inner_texts()
    catalogue(5).to_csv(tmp_path / "new.csv", index=False)
    assert "with the ensemble" in run_here(*shlex.split(command)[1:], cwd=tmp_path)[1]
    assert page.locator("img[alt^='Accuracy against']").count() == 1


@pytest.mark.parametrize(
    ("shape", "words"),
    [
        ("half finished", "The run is not finished"),
        ("troubled", "Errors left 3 settings without a result"),
        ("merged", "the leaderboard leaves out MLP, c."),
        ("for the ensemble", "The best single model on validation"),
        ("for the ensemble", "95% intervals"),
    ],
)
def test_the_first_screen_says_what_matters(visit, shape, words):
    page = visit(shape, viewport={"width": 1280, "height": 720})
    assert words in page.inner_text("#answer")
    assert page.evaluate("document.getElementById('answer').getBoundingClientRect().bottom") < 720


@pytest.mark.parametrize(("shape", "row"), [("real", 0), ("swept", 1)])
def test_the_leaderboard_leads_to_the_command_that_repeats_a_model(visit, tmp_path, shape, row):
    page = visit(shape)
    link = page.locator("#leaderboard tbody a").nth(row)
    link.click()
    page.wait_for_function(
        "name => document.querySelector('#study h4').textContent.startsWith(name)", arg=link.inner_text()
    )
    with page.expect_download() as download:
        page.locator(".repeat a").click()
    *command, name = shlex.split(page.inner_text(".repeat code"))
    assert (command, name) == (["tune-hmc", "search", "--space"], download.value.suggested_filename)
    drive_request(space=Path(shutil.copy(download.value.path(), tmp_path / name)), out=tmp_path / "again")
    mean = load_results(tmp_path / "again").results["map"].mean()
    assert page.locator("#leaderboard tbody tr").nth(row).locator("td").first.inner_text() == f"{mean:.2f}"


def test_a_settings_failures_stand_beside_its_trials(visit):
    page = visit("troubled")
    page.locator("select").last.select_option("MHM")
    assert page.inner_text("#study .failures").startswith("9 failed: ValueError: <bad>")
    assert not page.locator(".repeat").count()
