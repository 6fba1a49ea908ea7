import errno
import html
import json
import re
import shutil
import subprocess

import optuna
import pandas as pd
import pytest

from tests.driving import drive
from tests.helpers import ROOT
from tune_hmc import InputError, RunError, build_report, load_results
from tune_hmc.learners.registry import LEARNERS
from tune_hmc.report.glossary import ABOUT

NASTY = ["<b>x</b>", "a_b 50% $1$ & #2", "=SUM(A1)|{~^\\}", "[first]"]


def report_of(tmp_path, rows, **options):
    pd.DataFrame(rows, columns=["dataset", "model", "map"]).to_csv(tmp_path / "scores.csv", index=False)
    page = build_report(scores=tmp_path / "scores.csv", out=tmp_path / "out", **options)
    return html.unescape(re.sub(r"base64,[^\"]*", "", page.read_text()))


def test_the_papers_table_gives_the_papers_statistics(tmp_path):
    page = build_report(scores=ROOT / "tune_hmc" / "report" / "tables" / "published.csv", out=tmp_path)
    found = json.loads((tmp_path / "significance.json").read_text())["map"]
    ranks = {
        "boxe": 4.92,
        "mvm": 5.29,
        "mhm": 6.42,
        "mbm": 2.08,
        "mvm-t": 5.38,
        "mhm-t": 7.33,
        "mbm-t": 2.42,
        "chmcnn": 2.17,
    }
    assert found["average_ranks"] == pytest.approx(ranks, abs=0.0051)
    assert found["critical_difference"] == pytest.approx(3.03, abs=0.005)
    assert found["friedman_p"] == pytest.approx(3.9e-10, rel=0.02)
    assert found["wilcoxon_p"]["mbm"]["chmcnn"] == pytest.approx(0.677, abs=0.0005)
    assert found["wilcoxon_one_sided_p"]["mbm"]["chmcnn"] == pytest.approx(0.3386, abs=0.00005)
    assert "<h1>MBM has the best average rank by MAP, and wins on 3 of 12 datasets.</h1>" in page.read_text()
    assert "| 37.94 | 31.90 | 38.42 |" in (tmp_path / "tables.md").read_text()
    assert "**34.61**†" in (tmp_path / "tables.md").read_text()


@pytest.mark.parametrize(
    ("rows", "sentence"),
    [
        ([("d", "a", 1)], "it takes two models"),
        ([("d", "a", 1), ("d", "b", 2)], "it takes two datasets"),
        ([(d, m, int(m == "b")) for d in "def" for m in "ab"], "3 datasets are too few"),
        ([(d, m, 5) for d in "def" for m in "abc"], "a, b and c tie"),
        ([("d", "a", 1), ("d", "b", 2), ("e", "a", 1), ("e", "b", None)], "e is left out"),
        ([("d", "a", 1), ("e", "b", 2)], "is left out"),
    ],
)
def test_thin_results_are_explained(tmp_path, rows, sentence):
    page = report_of(tmp_path, rows)
    assert sentence in page
    for text in (
        page,
        *((tmp_path / "out" / name).read_text() for name in ("tables.md", "tables.tex", "significance.json")),
    ):
        assert not re.search(r"(?i)\bnan\b", text)


def test_a_repeated_row_is_refused(tmp_path):
    with pytest.raises(InputError, match="line 3: d / a is here twice"):
        report_of(tmp_path, [("d", "a", 1), ("d", "a", 2)])


@pytest.fixture(scope="module")
def full_report(tmp_path_factory):
    """Of a real run, together with a score file of awkward names."""
    folder = tmp_path_factory.mktemp("report")
    parameters = {"lr": {"min": 1e-3, "max": 1e-2}, "hidden_dim": [8, 16, 32], "batch_size": 300}
    drive(folder, datasets=["digits", "synthetic_dag"], models=["mbm", "mvm"], trials=9, parameters=parameters)
    rows = [
        (dataset, model, number)
        for dataset in ("digits", "synthetic_dag", NASTY[3])
        for number, model in enumerate(NASTY)
    ]
    pd.DataFrame(rows, columns=["Dataset", "Model", "MAP"]).to_csv(folder / "scores.csv", index=False)
    return build_report(folder, scores=folder / "scores.csv", out=folder / "out").parent


def test_the_chosen_model_is_the_best_on_validation(full_report):
    chosen, valid, test = (
        pd.read_csv(full_report / "tables" / f"{name}.csv") for name in ("chosen", "validation", "scores")
    )
    assert list(chosen["valid_map"]) == list(valid.groupby("dataset", sort=False)["mean"].max())
    assert list(chosen["map"]) == list(chosen.merge(test.query("metric == 'map'"))["mean"])


def test_every_part_is_there(full_report):
    figures = ["cd_map", "cd_cmap", "cd_cv", "roc", "label_sizes", "width_map", "width_cv", "progress"]
    assert all(
        (full_report / f"{name}.{suffix}").stat().st_size for name in figures for suffix in ("svg", "pdf", "png")
    )
    tables = {
        "scores",
        "auprc",
        "coherence",
        "violations",
        "rare_labels",
        "ensembles",
        "embeddings",
        "holm",
        "wilcoxon_map",
        "importance",
        "edges",
        "effort",
        "epoch_time",
        "configurations",
        "datasets",
    }
    assert tables <= {path.stem for path in (full_report / "tables").glob("*.tex")}
    results, scores = pd.read_csv(full_report / "results.csv"), pd.read_csv(full_report / "tables" / "scores.csv")
    assert list(results)[:9] == ["dataset", "model", "seed", "map", "cmap", "cmap_max", "cv", "ghv", "auprc"]
    seeds, cell = (frame.query("dataset == 'digits' and model == 'mbm'") for frame in (results, scores))
    assert cell.iloc[0][["mean", "standard_error"]].tolist() == pytest.approx([seeds["map"].mean(), seeds["map"].sem()])


def test_optuna_reads_the_export(full_report):
    storage = optuna.storages.JournalStorage(
        optuna.storages.journal.JournalFileBackend(str(full_report / "optuna.log"))
    )
    trials = pd.read_csv(full_report / "trials.csv").query("dataset == 'digits' and model == 'mbm'")
    study = optuna.load_study(study_name="digits / mbm", storage=storage)
    assert [trial.params["lr"] for trial in study.trials] == pytest.approx(list(trials["lr"]))
    assert study.best_value == pytest.approx(trials["valid_map"].max())


def test_names_stay_text(full_report, tmp_path):
    assert "<b>" not in (full_report / "index.html").read_text() + (full_report / "tables.md").read_text()
    rows = [line for line in (full_report / "tables" / "scores.md").read_text().splitlines() if line.startswith("|")]
    assert len({len(re.findall(r"(?<!\\)\|", row)) for row in rows}) == 1
    assert f"'{NASTY[2]}" in set(pd.read_csv(full_report / "results.csv")["model"])
    build_report(scores=full_report / "results.csv", out=tmp_path)
    assert set(NASTY) < set(json.loads((tmp_path / "significance.json").read_text())["map"]["average_ranks"])


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_latex_compiles(full_report):
    document = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}\input{tables}\end{document}"
    (full_report / "paper.tex").write_text(document)
    done = subprocess.run(
        ["pdflatex", "-interaction=nonstopmode", "paper"], cwd=full_report, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout[-2000:]
    assert "Overfull" not in done.stdout
    assert "too large" not in done.stdout


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_papers_table_fits_one_page_at_seven_points(tmp_path):
    build_report(scores=ROOT / "tune_hmc" / "report" / "tables" / "published.csv", out=tmp_path)
    measured = (
        (tmp_path / "tables/scores.tex").read_text().replace(r"\ifdim\wd0", r"\typeout{WIDTH \the\wd0}\ifdim\wd0")
    )
    assert r"\footnotesize" in measured
    (tmp_path / "paper.tex").write_text(
        rf"\documentclass{{article}}\usepackage{{booktabs,graphicx}}\begin{{document}}{measured}\end{{document}}"
    )
    log = subprocess.run(
        ["pdflatex", "-interaction=nonstopmode", "paper"], cwd=tmp_path, capture_output=True, text=True
    )
    assert all(8 * 345 / float(width) >= 7 for width in re.findall(r"WIDTH ([\d.]+)", log.stdout) or [1000])
    assert all(model in measured.partition(r"\midrule")[0] for model in ("BoxE", "C-HMCNN"))


def test_a_full_disk_leaves_the_last_report_whole(tmp_path, monkeypatch):
    def fill_up(figure, path, **_):
        path.write_bytes(b"")
        raise OSError(errno.ENOSPC, "No space left on device")

    (tmp_path / "scores.csv").write_text("dataset,model,map\nd,a,1\nd,b,2\n")
    report = build_report(scores=tmp_path / "scores.csv", out=tmp_path / "report").parent
    before = {path: path.is_file() and path.read_bytes() for path in report.rglob("*")}
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", fill_up)
    with pytest.raises(RunError, match="No space left"):
        build_report(scores=tmp_path / "scores.csv", out=report)
    assert {path: path.is_file() and path.read_bytes() for path in report.rglob("*")} == before


def test_a_score_file_is_not_said_to_be_the_papers_and_a_tie_is_no_win(tmp_path):
    page = report_of(tmp_path, [("d", "a", 2), ("d", "b", 2), ("e", "a", 3), ("e", "b", 1)])
    assert "Patel" not in page
    assert list(pd.read_csv(tmp_path / "out/tables/leaderboard.csv")["wins"]) == [1, 0]


def test_a_setting_records_its_models_limits_and_the_report_knows_every_model(tmp_path):
    drive(tmp_path, models=["mbm"], trials=1, seeds=0, parameters={"volume_temperature": [0.5, 1, 2], "dropout": 0.1})
    assert load_results(tmp_path).settings[0].entry.limits == {"volume_temperature": [0.5, 100]}
    assert ABOUT.keys() == LEARNERS.keys()


def test_a_tie_for_second_is_called_one(tmp_path):
    scores = {"one": {"a": 90, "b": 80, "c": 70}, "two": {"a": 90, "b": 70, "c": 80}}
    rows = [(dataset, model, score) for dataset, by_model in scores.items() for model, score in by_model.items()]
    assert "b and c tie for second" in report_of(tmp_path, rows)


def test_a_run_without_a_search_has_no_budget_of_trials(tmp_path):
    given = {"hidden_dim": 8, "batch_size": 300}
    drive(tmp_path, datasets=["digits"], models=["mvm"], method="fixed", seeds=2, parameters=given)
    assert "The budget was 2 seeds per setting" in build_report(tmp_path).read_text()


def test_no_wider_range_is_advised_past_a_limit(tmp_path):
    drive(
        tmp_path,
        trials=1,
        parameters={"layers": {"values": [1, 2, 3], "start": 1}, "lr": {"values": [1e-3, 2e-3, 4e-3], "start": 1e-3}},
    )
    assert set(pd.read_csv(build_report(tmp_path).parent / "tables/edges.csv")["Parameter"]) == {"lr", "epochs"}


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_published_scores_and_methods_go_into_a_paper_unedited(tmp_path):
    build_report(ROOT / "docs/run", out=tmp_path)
    scores = (tmp_path / "tables/scores.tex").read_text()
    assert (scores.count(r"\begin{table}"), "standard error" in scores) == (1, False)
    body = r"\input{methods}\input{tables/scores}\bibliographystyle{plain}\bibliography{references}"
    (tmp_path / "paper.tex").write_text(
        rf"\documentclass{{article}}\usepackage{{booktabs,graphicx}}\begin{{document}}{body}\end{{document}}"
    )
    for program in "pdflatex", "bibtex", "pdflatex", "pdflatex":
        log = subprocess.check_output([program, "paper"], cwd=tmp_path, text=True, stdin=subprocess.DEVNULL)
    assert "undefined" not in log
    methods, cited = ((tmp_path / name).read_text() for name in ("methods.md", "references.bib"))
    for fact in "338 validation", "3 to 10 configurations", "3 seeds", "chosen by MAP", "torch 2.13", "lr from 0.0015":
        assert fact in methods
    assert ("abboud2020" in cited, "parabel" in cited) == (True, False)
