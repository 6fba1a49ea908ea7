"""The page in a real browser, for every shape of run. With TUNE_HMC_SCREENSHOTS, that folder gets a picture of each."""

import os
import shutil
import subprocess
from pathlib import Path

import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

from tests.driving import drive
from tests.made_up import made_up_run
from tune_hmc import build_report
from tune_hmc.models.registry import PAPER_MODELS

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")]
HOSTILE = ["</script><img src=x onerror=alert(1)>", "very_long_name_" * 9, "'\"$(ls)"]
SHAPES = {
    "real": lambda folder: drive(folder, models=["mlp", "mbm", "linear"], trials=9, ensemble_size=6),
    "one model": lambda folder: made_up_run(folder, ["a", "b"], ["mbm"], 1),
    "troubled": lambda folder: made_up_run(
        folder, HOSTILE, ["mvm", *HOSTILE, "mhm"], 9, failed=["mhm"], unfinished=["mvm"]
    ),
    "nothing yet": lambda folder: made_up_run(folder, ["a"], ["mbm", "mvm"], 1, unfinished=["mbm"], failed=["mvm"]),
    "many": lambda folder: made_up_run(folder, [f"cellcycle_{n}" for n in range(7)], PAPER_MODELS, 9),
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
            SHAPES[shape](folder := tmp_path_factory.mktemp("run"))
            pages[shape] = Path(shutil.copy(build_report(folder), tmp_path_factory.mktemp("alone")))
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
    assert page.locator(".plots svg").count() == 1 + page.locator(".winner tbody tr").count()
    page.locator("select").last.select_option("MHM")
    assert "No trial has succeeded: ValueError: <bad>" in page.inner_text("#study")


def test_files_are_saved_from_the_page_alone(visit):
    page = visit("real")

    def saved(name):
        with page.expect_download() as download:
            page.locator(f"a[download='{name}']").click()
        return Path(download.value.path())

    assert set(pd.read_csv(saved("leaderboard.csv"))["model"]) == {"mlp", "mbm", "linear"}
    assert len(pd.read_csv(saved("trials.csv"))) == 9
    for name, mark in {
        "scores.tex": b"toprule",
        "cd_map.pdf": b"%PDF",
        "cd_map.svg": b"<svg",
        "trial.svg": b"<svg",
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
    last = page.locator("#configurations thead th").last.text_content()
    page.pdf(path=tmp_path / "page.pdf", format="A4")
    text = subprocess.check_output(["pdftotext", tmp_path / "page.pdf", "-"], text=True)
    assert last in text.rpartition("Best configurations")[2]
