"""The figures of the label embeddings and of the search."""

from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator, StrMethodFormatter

from tune_hmc.report.figures.drawing import BLUE, ORANGE, Picture, add_legend, look, panels, shortened
from tune_hmc.report.glossary import title
from tune_hmc.report.results import Results
from tune_hmc.runs import served
from tune_hmc.spaces.sweeps import point_of, unswept


def _curves(results: Results) -> dict[tuple[str, str], dict[str, Any]]:
    finals = (final for setting in results.settings for final in setting.results)
    return {(final.dataset, final.model): final.embeddings for final in finals if "roc" in final.embeddings}


def roc(results: Results) -> Picture | None:
    if not (curves := _curves(results)):
        return None
    models = [model for model in results.models if any(key[1] == model for key in curves)]
    figure, grid = panels(list(map(title, models)), "False positive rate", "True positive rate", shared=True)
    for axes, model in zip(grid, models, strict=True):
        rates = np.array([curve["roc"] for key, curve in curves.items() if key[1] == model])
        x = np.linspace(0, 1, rates.shape[1])
        colour = look(model, results.models)["color"]
        axes.fill_between(x, rates.min(axis=0), rates.max(axis=0), color=colour, alpha=0.2, linewidth=0)
        axes.plot([0, *x], [0, *rates.mean(axis=0)], color=colour)
        axes.plot([0, 1], [0, 1], color="#888888", linestyle=":", linewidth=0.8)
    caption = "Ancestor–descendant pairs against others, with the first seed: the mean and range over the datasets."
    return Picture("roc", "The taxonomy in the label embeddings", caption, figure)


def label_sizes(results: Results) -> Picture | None:
    curves = _curves(results)
    present = [model for model in results.models if any(key[1] == model for key in curves)]
    if not (models := [model for model in ("mbm", "mvm") if model in present] or present[:1]):
        return None
    shown = [(dataset, model) for dataset in results.datasets for model in models if (dataset, model) in curves]
    names = [f"{shortened(dataset, 20)}: {title(model)}" for dataset, model in shown]
    figure, grid = panels(names, "Number of descendants", "Size")
    for axes, (dataset, model) in zip(grid, shown, strict=True):
        curve = curves[dataset, model]
        colour = look(model, results.models)["color"]
        axes.scatter(curve["n_descendants"], curve["sizes"], s=9, alpha=0.5, color=colour, linewidths=0)
        axes.set_xscale("symlog", linthresh=1, linscale=0.4)
        axes.set_xlim(left=-0.3)
        axes.xaxis.set_major_formatter(StrMethodFormatter("{x:.0f}"))
    caption = (
        "The labels, with the first seed; a sample of them where they are many. A box's size is its log-volume, and a "
        "vector's its length."
    )
    return Picture("label_sizes", "Size against generality", caption, figure)


def against_width(results: Results, column: str, metric: str) -> Picture | None:
    if "hidden_dim" not in results.trials:
        return None
    trials = results.trials.query("state == 'complete'").dropna(subset=["hidden_dim", column]).sort_values("valid_map")
    trials = trials[trials["model"].map(point_of).isna()]  # a sweep has figures of its own
    best = trials.drop_duplicates(["dataset", "model", "hidden_dim"], keep="last").sort_values("hidden_dim")
    datasets = [name for name in results.datasets if best.loc[best["dataset"] == name, "hidden_dim"].nunique() > 1]
    if not datasets:
        return None
    figure, grid = panels(datasets, "Width", f"Validation {metric}")
    for axes, dataset in zip(grid, datasets, strict=True):
        shown = best[best["dataset"] == dataset]
        for model, points in shown.groupby("model"):
            axes.plot(points["hidden_dim"], points[column], **look(model, results.models))
        widths = shown["hidden_dim"].unique()
        ticks = widths if len(widths) <= 5 else np.geomspace(widths[0], widths[-1], 4).round()
        axes.set_xscale("log")
        axes.set_xticks(ticks, [f"{tick:.0f}" for tick in ticks])
        axes.xaxis.set_minor_locator(NullLocator())
    _legend(figure, results, set(best["model"]))
    caption = (
        "The trial with the best MAP at each width, of those that ran to their end. Its other hyperparameters differ "
        "too."
    )
    return Picture(f"width_{metric.lower()}", f"{metric} against width", caption, figure)


def progress(results: Results) -> Picture | None:
    gaps = []
    for setting in (setting for setting in results.settings if setting.best and len(setting.trials) > 1):
        best = np.fmax.accumulate(np.array([trial.score for _, trial in sorted(setting.trials.items())], dtype=float))
        gaps.append(pd.Series(best[-1] - best, range(1, len(best) + 1), name=unswept(setting.entry.model)))
    if not gaps:
        return None
    means = pd.concat(gaps, axis=1).ffill().T.groupby(level=0).mean().T
    figure, (axes,) = panels([""], "Trials", f"{results.record.objective} still to gain")
    figure.set_size_inches(5.5, 3.8)
    for model, gap in means.items():
        axes.plot(gap, markevery=0.15, drawstyle="steps-post", **look(model, results.models))
    axes.set_yscale("symlog", linthresh=0.1, linscale=0.5)
    axes.set_ylim(0, max(0.15, 1.3 * means.max(axis=None)))
    axes.yaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    _legend(figure, results, set(means))
    caption = (
        "How far a setting's best validation score so far was below its final one, as a mean over the datasets. "
        "A setting whose trials have ended counts as 0. A line that reaches 0 only at its end wants more trials."
    )
    return Picture("progress", "Convergence", caption, figure)


def ensemble_gain(results: Results) -> Picture | None:
    selections = results.record.selections
    curves = {name: [each for each in selections[name] if each.unseen_score is not None] for name in selections}
    if not (curves := {name: curve for name, curve in curves.items() if len(curve) > 1}):
        return None
    figure, grid = panels(list(curves), "Minutes of trials", f"Validation {results.record.objective}")
    for axes, (dataset, curve) in zip(grid, curves.items(), strict=True):
        minutes = [each.searched_seconds / 60 for each in curve]
        settings = results.record.settings
        singles = [max(settings[dataset, model].trials[n].score or 0 for model, n in each.offered) for each in curve]
        style: dict[str, Any] = {"marker": "o", "markersize": 3, "drawstyle": "steps-post"}
        axes.plot(minutes, singles, color=ORANGE, **style)
        axes.plot(minutes, np.array([each.unseen_score for each in curve]), color=BLUE, **style)
    figure.legend(axes.lines, ["Best single trial", "Ensemble"], loc="outside upper center", ncols=2, frameon=False)
    caption = (
        "At each selection, each half of the held-out rows is scored with the weights that the other half chooses. "
        "Minutes are summed over the slots."
    )
    return Picture("ensemble_gain", "What the search gained", caption, figure)


def acceptance(results: Results) -> Picture | None:
    shipped = {dataset: served.shipped(results.record, dataset) for dataset in results.datasets}
    tables = {name: found.job.usage.acceptance for name, found in shipped.items() if found}
    if not (
        curves := {
            name: pd.DataFrame(lines).astype(float)
            for name, lines in tables.items()
            if any(map(itemgetter("promised"), lines))
        }
    ):
        return None
    figure, grid = panels(list(curves), "Rows accepted, %", "Exactly right, %")
    for axes, curve in zip(grid, curves.values(), strict=True):
        # No line joins them: between two points, the accuracy can be nowhere near a straight one.
        axes.plot(curve["accepted"], curve["accuracy"], color=BLUE, marker="o", markersize=4, linestyle="none")
        axes.plot(curve["accepted"], curve["promised"], color=ORANGE, marker="_", linestyle="none")
    caption = (
        "If only the rows with the highest confidence are accepted: the share of them whose label set is exactly "
        "right, on the test split. The orange dashes are what validation promised, which holds only for rows like the "
        "validation rows. Of the predictor that is shipped."
    )
    return Picture("acceptance", "Accuracy against the share of rows accepted", caption, figure)


def _legend(figure: Figure, results: Results, shown: set[str]) -> None:
    models = dict.fromkeys(map(unswept, results.models))
    add_legend(figure, [model for model in models if model in shown], results.models)
