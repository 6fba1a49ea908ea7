"""The commands about datasets."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from tune_hmc.cli import options
from tune_hmc.cli.options import option
from tune_hmc.cli.output import print_table, tell
from tune_hmc.support.formatting import counted, quoted
from tune_hmc.support.outputs import output_folder

MAX_EDGES_SHOWN = 10


@options.with_table_options
def inspect(
    datasets: Annotated[
        list[str], typer.Argument(help="Your files, benchmarks' names, or suites.", metavar="DATASET...")
    ],
    data_dir: options.DataDir = None,
    as_json: options.AsJson = False,
    out: Annotated[Path | None, option("Draw each dataset, and all together, into this folder.")] = None,
    **table_options: Any,
) -> None:
    """Audit datasets: their sizes, the shape of their taxonomy, and what to beware of."""
    from tune_hmc.data.audit import Audit
    from tune_hmc.features.datasets import load_with_features
    from tune_hmc.features.preparation import measure
    from tune_hmc.readers.spec import resolve

    specs = resolve(_names(datasets), **table_options)
    audits = [
        Audit(dataset, measure(dataset).features) for dataset in (load_with_features(spec, data_dir) for spec in specs)
    ]
    if as_json:
        print(json.dumps([audit.summary() for audit in audits], indent=2))
    else:
        for audit in audits:
            _print_audit(audit.summary())
    if out:
        from tune_hmc.report.figures.audit import draw_audits

        with output_folder(out, "audit") as draft:
            draw_audits(audits, draft)
        tell(f"The pictures are in {out}.")


def _names(arguments: list[str]) -> list[str]:
    return [name for argument in arguments for name in ([argument] if Path(argument).exists() else argument.split(","))]


def _print_audit(audit: dict[str, Any]) -> None:
    print(
        "{name}: {features:,} features, {labels:,} labels, {edges:,} edges, {ancestor_pairs:,} ancestor pairs".format(
            **audit
        )
    )
    print("Rows: {train:,} train, {valid:,} valid, {test:,} test".format(**audit["rows"]))
    print("On average {mean_parents:.2f} parents per child and {mean_children:.2f} children per parent".format(**audit))
    for key in "labels_per_row", "rows_per_label":
        print(
            key.replace("_", " ").capitalize()
            + ": {min:,} to {max:,}, median {median:g}, mean {mean:.1f}".format(**audit[key])
        )
    print_table(
        [[key.capitalize() for key in audit["levels"][0]], *(list(level.values()) for level in audit["levels"])], 0
    )
    print("The top of the taxonomy:")
    for label, children in audit["top"].items():
        print(f"  {label!r}{': ' if children else ''}{', '.join(map(repr, children))}")
    print(f"Among its deepest labels: {', '.join(map(repr, audit['deepest']))}")
    print(
        *(f"Note: {note}\n" for note in audit["notes"]), *(f"Warning: {text}\n" for text in audit["warnings"]), sep=""
    )


@options.with_table_options
def download(
    datasets: Annotated[
        list[str] | None,
        typer.Argument(help="As for search. Default: those of the space, else paper.", metavar="[DATASET]..."),
    ] = None,
    preset: Annotated[str | None, option("Fetch what this preset needs.")] = None,
    space: options.SpaceFile = None,
    data_dir: options.DataDir = None,
    **table_options: Any,
) -> None:
    """Fetch and verify the benchmarks and the pretrained models of a search now, for nodes without internet."""
    from tune_hmc.api.fetching import fetch

    fetch(_names(datasets or []), preset, space, data_dir, table_options, print)


def extract(
    graph: Annotated[Path, option("SKOS N-Triples (also .gz, .bz2, .xz), OBO, or a parent,child table.")],
    assignments: Annotated[Path, option("N-Triples with dct:subject, or an item,category table.")],
    texts: Annotated[Path, option("N-Triples with abstracts or comments, or an item,text table.")],
    start: Annotated[str, option("The category to start from.")],
    out: Annotated[Path, option("The folder to write.")],
    max_hops: Annotated[int, option("How far below the start a label may be.", min=1)] = 3,
    min_items: Annotated[int, option("The fewest items of a label, with those of its descendants.", min=1)] = 20,
    language: Annotated[str, option("Of the texts in N-Triples.")] = "en",
) -> None:
    """Cut a dataset out of a large category graph."""
    from tune_hmc.readers import extraction

    made = extraction.extract(
        graph, assignments, texts, out, start=start, max_hops=max_hops, min_items=min_items, language=language
    )
    print(f"{counted(made.n_items, 'item')} and {counted(made.n_labels, 'label')}, of {made.n_reached:,} in reach.")
    if made.dropped_edges:
        print(f"Dropped {counted(len(made.dropped_edges), 'edge')} to break cycles ({out / 'dropped_edges.csv'}):")
        print(*(f"  {parent} -> {child}" for parent, child in made.dropped_edges[:MAX_EDGES_SHOWN]), sep="\n")
    print(f"Next: tune-hmc search --datasets {quoted(out / 'dataset.yaml')}")
