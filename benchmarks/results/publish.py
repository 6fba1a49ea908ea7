"""From the records in docs: write results.csv, the pictures and `laptop-best`, and print results.md's tables.

The picture of the report needs chromium.
"""

import shutil
import subprocess
import tempfile
from pathlib import Path

import pandas as pd
import yaml
from run import DATASETS, PUBLISHED
from scipy import stats

from tune_hmc import build_report, load_results
from tune_hmc.report.glossary import title, titles

DOCS = Path("docs")
REBUILT = {"expr_go": "expr_go_rebuilt"}
PAPER = pd.read_csv("tune_hmc/report/tables/published.csv").replace({"dataset": REBUILT})
QUOTED_AUPRC = (
    pd.read_csv("tune_hmc/report/tables/published_auprc.csv", index_col="dataset").rename(REBUILT).max(axis=1)
)


def show(rows, index="Dataset", *, with_mean=True):
    frame = pd.DataFrame(rows).T.infer_objects()
    if with_mean:
        frame.loc["Mean"] = frame.mean(numeric_only=True)
    cells = frame.map(lambda cell: f"{cell:z.2f}".replace("-", "−") if isinstance(cell, float) else cell, "ignore")
    alignment = ["---", *("--:" if kind.kind == "f" else "---" for kind in frame.dtypes)]
    lines = [index, *frame], alignment, *cells.fillna("").itertuples()
    print(*(f"| {' | '.join(line)} |" for line in lines), "", sep="\n")


def ten_minutes():
    results = load_results(PUBLISHED["best"])
    best = PAPER.groupby("dataset")["map"].max()
    rows = {}
    for name in DATASETS:
        ensemble = results.record.ensembles[name]
        rows[name] = {
            "Models": titles(ensemble.weights),
            "MAP": ensemble.metrics["map"],
            "Over Table 1": ensemble.metrics["map"] - best[name],
            "AU(PRC)": ensemble.metrics["auprc"],
            "Published AU(PRC)": QUOTED_AUPRC[name],
        }
    show(rows)


def mean_of_every_model(results):
    means = {"Ours": results.grid("map").mean(), "Published": results.grid("map", frame=PAPER).mean()}
    show({name: each.rename(title) for name, each in means.items()}, "Mean MAP", with_mean=False)


def boxes_against_vectors(results):
    """Datasets are the samples, each with its mean over seeds."""
    for metric in "map", "cv":
        gaps = results.grid(metric)["mbm"] - results.grid(metric)["mvm"]
        low, high = stats.ttest_1samp(gaps, 0).confidence_interval()
        print(f"MBM less MVM in {metric}: {gaps.mean():+.2f} [{low:+.2f}, {high:+.2f}], above 0 on {(gaps > 0).sum()}.")


def write_files(results):
    results.results.sort_values(["dataset", "model", "seed"]).round(4).to_csv(DOCS / "results.csv", index=False)
    with tempfile.TemporaryDirectory() as folder:
        report = build_report(PUBLISHED["laptop"], out=folder).parent
        shutil.copy(report / "cd_map.svg", DOCS)
        browser = ["chromium", "--headless", "--no-sandbox", "--hide-scrollbars", "--window-size=1030,800"]
        subprocess.run([*browser, f"--screenshot={DOCS / 'report.png'}", (report / "index.html").as_uri()], check=True)
        space = yaml.safe_load((report / "best.yaml").read_text())
    del space["decided"]  # the final runs' thresholds, which only the scores of label sets depend on
    # The winners on the rebuilt file serve for the real one, which is what users download.
    space["per_setting"]["expr_go"] = space["per_setting"].pop("expr_go_rebuilt")
    space["datasets"] = list(space["per_setting"])
    space["description"] = "No search. The winners of the `laptop` run in docs/results.md."
    text = yaml.safe_dump(space, sort_keys=False, default_flow_style=None, width=600)
    Path("search_spaces/laptop-best.yaml").write_text(text)


def main():
    results = load_results(PUBLISHED["laptop"], datasets=DATASETS)
    ten_minutes()
    mean_of_every_model(results)
    boxes_against_vectors(results)
    hours = sum(job.seconds for setting in results.settings for job in setting.jobs) / 3600
    print(f"{len(results.trials)} trials and {len(results.results)} final runs took {hours:.1f} core-hours.")
    write_files(results)


if __name__ == "__main__":
    main()
