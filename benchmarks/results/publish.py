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
from tune_hmc.report.statistics.significance import Comparison

DOCS = Path("docs")
REBUILT = {"expr_go": "expr_go_rebuilt"}
PAPER = pd.read_csv("tune_hmc/report/tables/published.csv").replace({"dataset": REBUILT})
QUOTED_AUPRC = (
    pd.read_csv("tune_hmc/report/tables/published_auprc.csv", index_col="dataset").rename(REBUILT).max(axis=1)
)
PAIRS = [("mbm", "mvm"), ("mbm-t", "mvm-t"), ("mbm", "chmcnn"), ("mbm", "boxe"), ("mbm", "mhm")]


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


def over_table_1(results):
    """Of each dataset's model that is best on validation, and of its ensemble."""
    test, best = results.grid("map"), results.grid("map", frame=PAPER).max(axis=1)
    chosen = results.grid("score", frame=results.validation).idxmax(axis=1)
    singles = pd.Series({name: test.loc[name, model] for name, model in chosen.items()}) - best
    ensembles = pd.Series({name: each.metrics.get("map") for name, each in results.record.ensembles.items()}) - best
    for name, leads in {"The best single model": singles, "The ensemble": ensembles}.items():
        print(f"{name} leads Table 1 by {leads.mean():.2f}, from {leads.min():.2f} to {leads.max():.2f}.")


def every_model(results):
    ours, theirs = results.grid("map").T, results.grid("map", frame=PAPER).T.dropna()
    rows = {}
    for model in ours.index:
        rows[title(model)] = {**ours.loc[model], "Mean": ours.loc[model].mean()}
        if model in theirs.index:
            rows[f"*published {title(model)}*"] = {**theirs.loc[model], "Mean": theirs.loc[model].mean()}
    show(rows, "Model", with_mean=False)


def boxes_against_the_rest(results):
    """Datasets are the samples, each with its mean over seeds."""
    rows = {}
    for key in "map", "cmap", "cv", "rare_map":
        for a, b in PAIRS:
            pair = Comparison.of(results.metrics[key], results.grid(key)[[a, b]].dropna())
            gaps = (results.grid(key)[a] - results.grid(key)[b]).dropna()
            low, high = stats.ttest_1samp(gaps, 0).confidence_interval()
            lead = f"{(pair.table[a] > pair.table[b]).sum()} of {len(gaps)}"
            p = f"p = {pair.wilcoxon_p(a, b):.3f}".replace("= 0.000", "< 0.001")
            cell = f"{gaps.mean():+.2f} [{low:+.2f}, {high:+.2f}]; {lead}; {p}"
            rows.setdefault(f"{title(a)} less {title(b)}", {})[results.metrics[key].heading] = cell.replace("-", "−")
    show(rows, "", with_mean=False)


def violations(results):
    cv, test = results.grid("cv"), results.grid("map")
    columns = {"CV of MBM": cv["mbm"], "CV of MBM-T": cv["mbm-t"]}
    columns["Published, MBM-T"] = results.grid("cv", frame=PAPER)["mbm-t"]
    show(pd.DataFrame(columns | {"MAP, MBM-T less MBM": test["mbm-t"] - test["mbm"]}).T, with_mean=False)


def draw_sweeps():
    with tempfile.TemporaryDirectory() as folder:
        for name, (box, vector) in {"sweeps": ("mbm", "mvm"), "sweeps_taxonomy": ("mbm-t", "mvm-t")}.items():
            page = build_report(PUBLISHED["sweeps"], out=Path(folder, name), models=[box, vector], control=vector)
            shutil.copy(page.with_name("sweep_map.svg"), DOCS / f"{name}.svg")


def write_files(results):
    results.results.sort_values(["dataset", "model", "seed"]).round(4).to_csv(DOCS / "results.csv", index=False)
    with tempfile.TemporaryDirectory() as folder:
        report = build_report(PUBLISHED["laptop"], out=folder).parent
        for name in "cd_map.svg", "cd_cv.svg":
            shutil.copy(report / name, DOCS)
        browser = ["chromium", "--headless", "--no-sandbox", "--hide-scrollbars", "--window-size=1030,800"]
        subprocess.run([*browser, f"--screenshot={DOCS / 'report.png'}", (report / "index.html").as_uri()], check=True)
        space = yaml.safe_load((report / "best.yaml").read_text())
    # The winners on the rebuilt file serve for the real one, which is what users download.
    space["per_setting"]["expr_go"] = space["per_setting"].pop("expr_go_rebuilt")
    space["datasets"] = list(space["per_setting"])
    space["description"] = "No search. The winners of the `laptop` run in docs/results.md."
    text = yaml.safe_dump(space, sort_keys=False, default_flow_style=None, width=600)
    Path("search_spaces/laptop-best.yaml").write_text(text)


def main():
    results = load_results(PUBLISHED["laptop"], datasets=DATASETS)
    ten_minutes()
    for table in over_table_1, every_model, boxes_against_the_rest, violations:
        table(results)
    hours = sum(job.seconds for setting in results.settings for job in setting.jobs) / 3600
    print(f"{len(results.trials)} trials and {len(results.results)} final runs took {hours:.1f} core-hours.")
    write_files(results)
    draw_sweeps()


if __name__ == "__main__":
    main()
