"""Writing a report's folder."""

import base64
import json
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path

import jinja2

from tune_hmc.report import exports
from tune_hmc.report.answer import Answer, answer, caveats
from tune_hmc.report.contents import compared_metrics, sections
from tune_hmc.report.figures.drawing import Picture, house_style
from tune_hmc.report.glossary import PAPER, PAPER_MODELS
from tune_hmc.report.methods import CITATION, bibliography, methods
from tune_hmc.report.results import Results
from tune_hmc.report.shipments import Shipment, shipments
from tune_hmc.report.statistics import studies
from tune_hmc.report.statistics.differences import differences
from tune_hmc.report.statistics.significance import Comparison
from tune_hmc.report.tables.latex import escaped, latex, with_engine
from tune_hmc.report.tables.leaderboard import leaderboard
from tune_hmc.report.tables.table import ReportTable, escape_markdown, write_csv
from tune_hmc.spaces.sweeps import unswept
from tune_hmc.support.errors import InputError
from tune_hmc.support.outputs import output_folder
from tune_hmc.support.storing import paths_in

_MEDIA_TYPES = {"csv": "text/csv", "tex": "text/x-tex", "svg": "image/svg+xml", "pdf": "application/pdf"}


@dataclass(frozen=True)
class Report:
    page: Path
    answer: Answer
    main_table: ReportTable | None
    shipments: list[Shipment]
    n_datasets: int


def write_report(results: Results, folder: Path, control: str | None = None) -> Report:
    needed = [*results.score_files, *paths_in([entry.source for entry in results.record.datasets.values()])]
    with output_folder(folder, "report", needed) as draft:
        report = _write_draft(results, draft, control, home=folder)
    return replace(report, page=folder / report.page.name)


def _write_draft(results: Results, folder: Path, control: str | None, home: Path) -> Report:
    comparisons = {key: Comparison.of(results.metrics[key], results.grid(key)) for key in compared_metrics(results)}
    control = _control(results, next(iter(comparisons.values()), None), control)
    comparisons = {key: replace(comparison, control=control) for key, comparison in comparisons.items()}
    main = next(iter(comparisons.values()), None)
    gaps = differences(results, control, list(comparisons))
    opening = answer(results, main, gaps)
    notes = caveats(results, list(comparisons.values()))
    importances = {setting: studies.importances(setting) for setting in results.settings if setting.trials}
    top = leaderboard(results, main)
    shipped = shipments(results)
    with house_style():
        parts = sections(results, comparisons, control, importances, gaps)
        listed = [top, *chain(*parts.values()), *chain(*(shipment.tables for shipment in shipped))]
        items = [item for item in listed if isinstance(item, ReportTable | Picture)]
        for picture in (item for item in items if isinstance(item, Picture)):
            picture.save(folder)
    tables = [item for item in items if isinstance(item, ReportTable)]
    _write_tables(tables, [str(opening), *notes], folder)
    write_csv(results.results, folder / "results.csv")
    write_csv(results.trials, folder / "trials.csv")
    summaries = {key: comparison.summary() for key, comparison in comparisons.items()}
    _write(folder / "significance.json", json.dumps(summaries, indent=2, allow_nan=False))
    if results.settings:
        _write(folder / "best.yaml", exports.best_space(results, results.settings, home))
        for path, text in exports.code_files(results).items():
            _write(folder / path, text)
        exports.write_optuna_journal(results, folder / "optuna.log")
    if paragraphs := methods(results):
        _write_methods(paragraphs, folder)
    templates = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "page"), autoescape=True, trim_blocks=True)
    devices = sorted({job.device.partition(" on ")[0] for s in results.settings for job in s.jobs} - {""})
    page = templates.get_template("page.html").render(
        answer=opening,
        notes=notes,
        sections=parts,
        leaderboard=top,
        shipments=shipped,
        studies=[
            studies.study_data(setting, importances.get(setting, {}), exports.best_space(results, [setting]))
            for setting in results.settings
            if setting.jobs
        ],
        methods=[CITATION.sub("", paragraph) for paragraph in paragraphs],
        paper=PAPER if any(setting.entry.model in PAPER_MODELS for setting in results.settings) else None,
        data=partial(_data_uri, folder),
        devices=devices,
        versions=results.record.run.versions,
    )
    _write(folder / "index.html", page)
    main_table = next((table for table in tables if table.name in ("scores", "validation")), None)
    return Report(folder / "index.html", opening, main_table, shipped, len(results.datasets))


def _control(results: Results, comparison: Comparison | None, asked: str | None) -> str:
    """Unless one was asked for: the model that all the variants vary, if there is one; else the best."""
    if comparison is None:
        return asked or ""
    if asked:
        named = [model for model in comparison.table if model.lower() == asked.lower()]
        named += [model for model in comparison.average_ranks.index if unswept(model).lower() == asked.lower()]
        if not named:
            raise InputError(f"--control: {asked!r} is not among the compared models, {', '.join(comparison.table)}")
        return str(named[0])
    bases = {setting.entry.base.rpartition(":")[2] for setting in results.settings if setting.entry.base}
    return bases.pop() if len(bases) == 1 and bases <= set(comparison.table) else comparison.leaders[0]


def _write_methods(paragraphs: list[str], folder: Path) -> None:
    _write(
        folder / "methods.md", "\n".join(CITATION.sub(r" [\1]", escape_markdown(text)) + "\n" for text in paragraphs)
    )
    _write(folder / "methods.tex", "\n".join(CITATION.sub(r"~\\cite{\1}", escaped(text)) + "\n" for text in paragraphs))
    _write(folder / "references.bib", bibliography(paragraphs))


def _write_tables(tables: list[ReportTable], paragraphs: list[str], folder: Path) -> None:
    (folder / "tables").mkdir(exist_ok=True)
    for table in tables:
        as_csv, as_markdown, as_latex = (folder / "tables" / f"{table.name}.{kind}" for kind in ("csv", "md", "tex"))
        write_csv(table.data, as_csv)
        _write(as_markdown, table.markdown())
        _write(as_latex, latex(table))
    opening = [f"{escape_markdown(paragraph)}\n" for paragraph in paragraphs]
    _write(folder / "tables.md", "\n".join(["# Results\n", *opening, *(table.markdown() for table in tables)]))
    # A page each, since LaTeX holds only so many floats at a time.
    _write(folder / "tables.tex", "\\clearpage\n".join(map(latex, tables)))


def _data_uri(folder: Path, name: str, suffix: str) -> str:
    """The page carries its files, so that they can be saved from it alone."""
    path = folder / ("tables" if suffix in ("csv", "tex") and name != "methods" else "") / f"{name}.{suffix}"
    return f"data:{_MEDIA_TYPES.get(suffix, 'text/plain')};base64,{base64.b64encode(path.read_bytes()).decode()}"


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(with_engine(text) if path.suffix == ".tex" else text, encoding="utf-8")
