"""`report --models`, `--datasets` and `--metrics`, and the papers' own tables and figures."""

import json

import pandas as pd
import pytest

from tests.helpers import ROOT, run_here
from tests.made_up import made_up_run
from tune_hmc import InputError, build_report, load_results


@pytest.fixture(scope="module")
def paper(tmp_path_factory):
    out = tmp_path_factory.mktemp("paper")
    run_here("report", ROOT / "docs/run", "--out", out, "--models", "paper")
    return out


def test_the_papers_eight_have_its_critical_difference_and_its_figures_beside_all_twelve(paper):
    found = json.loads((paper / "significance.json").read_text())["map"]
    assert (len(found["average_ranks"]), round(found["critical_difference"], 2)) == (8, 3.03)
    published = pd.read_csv(paper / "tables/published.csv").query("metric == 'map'").set_index(["dataset", "model"])
    assert (len(published), published["published"]["expr_go_rebuilt", "mbm"]) == (96, 48.45)
    assert "expr_go_rebuilt ‡" in (paper / "tables/published.md").read_text()


def test_tables_5_and_9_have_their_published_form(paper):
    auprc = (paper / "tables/auprc_published.md").read_text()
    assert r"| Dataset | C-HMCNN\* | HMCN-F\* | C-HMCNN | BoxE | MVM | MHM | MBM |" in auprc
    assert "| diatoms | 75.8 | 53.0 |" in auprc
    lines = (paper / "tables/epoch_time.md").read_text().splitlines()[4:]
    assert (lines[0].count("|"), len(lines)) == (14, 2 + 8)


def test_the_ranks_are_of_what_is_chosen_in_its_order(tmp_path):
    made_up_run(tmp_path, ["a", "b", "c"], ["mbm", "mvm", "mlp", "Own"], 2)
    report = build_report(tmp_path, models="own,MLP,mbm", datasets=["c", "a"], metrics="AU(PRC),cv").parent
    scores = (report / "tables/scores.md").read_text().splitlines()[4:]
    assert scores[0] == "| Dataset | Metric | Own | MLP | MBM |"
    assert [line.split("|")[1:3] for line in scores[2:5:2]] == [[" c ", " AU(PRC) ↑ "], [" a ", " AU(PRC) ↑ "]]
    found = json.loads((report / "significance.json").read_text())
    means = load_results(tmp_path).results.query("dataset != 'b' and model != 'mvm'").groupby(["dataset", "model"])
    ranks = means["auprc"].mean().unstack().rank(axis=1, ascending=False).mean()
    assert (list(found), found["auprc"]["average_ranks"]) == (["auprc", "cv"], ranks.to_dict())
    assert sorted(path.stem for path in report.glob("cd_*.svg")) == ["cd_auprc", "cd_cv"]
    for flag in "models", "datasets", "metrics":
        with pytest.raises(InputError, match=f"--{flag}: there are no results for 'x'; choose among"):
            build_report(tmp_path, **{flag: "x"})


def test_several_datasets_are_also_drawn_together(tmp_path):
    run_here("inspect", "digits", "synthetic_dag", "--out", tmp_path)
    assert sorted(path.stem for path in tmp_path.glob("*.pdf")) == ["all_datasets", "digits", "synthetic_dag"]
