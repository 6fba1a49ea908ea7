"""Inputs past each limit, read by a process whose memory and processor time are capped."""

import gzip
import io
import json
import subprocess
import sys
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
import pyarrow as pa
import pytest
from openpyxl import Workbook
from pyarrow import parquet

from tests.helpers import ROOT

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits")]
ROWS = "x,tags\n" + "".join(f"{n * 7 % 11}.5,l{n % 3}\n" for n in range(30))
URN = "urn:oasis:names:tc:opendocument:xmlns"
PROGRAM = """
import json, resource, sys, time
import psutil
from tune_hmc import InputError, load_dataset

load_dataset("rows.csv", label_column="tags")
resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 1500 * 10**6,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (int(time.process_time()) + 30,) * 2)
try:
    load_dataset(sys.argv[1], **json.loads(sys.argv[2]))
except InputError as error:
    print(error)
"""


def far_workbook():
    book, content = Workbook(), io.BytesIO()
    book.active.append(["x", "tags"])
    book.active["XFD1048576"] = 1
    book.save(content)
    return content.getvalue()


def far_open_document():
    names = " ".join(f'xmlns:{name}="{URN}:{name}:1.0"' for name in ("office", "table"))
    cell = '<table:table-cell table:number-columns-repeated="16000" office:value-type="float" office:value="1"/>'
    rows = f'<table:table-row table:number-rows-repeated="1000000">{cell}</table:table-row>'
    sheet = f'<office:body><office:spreadsheet><table:table table:name="a">{rows}</table:table></office:spreadsheet>'
    with ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", f'<manifest:manifest xmlns:manifest="{URN}:manifest:1.0"/>')
        archive.writestr(
            "content.xml", f"<office:document-content {names}>{sheet}</office:body></office:document-content>"
        )
    return content.getvalue()


def promised_array():
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**5)})
    with ZipFile(content := io.BytesIO(), "w", ZIP_DEFLATED) as archive:
        archive.writestr("x.npy", header.getvalue())
    return content.getvalue()


def tall_matrix():
    content = io.BytesIO()
    np.savez(content, format=b"coo", shape=[10**10, 5], data=[1.0], row=[0], col=[0])
    return content.getvalue()


def tall_table():
    parquet.write_table(pa.table({"tags": pa.nulls(60_000_000)}), content := io.BytesIO())
    return content.getvalue()


def references():
    lines = [f"a{n}: &a{n} [{', '.join([f'*a{n - 1}' if n else 'x'] * 9)}]" for n in range(12)]
    return "\n".join([*lines, "train: rows.csv", "ignore_columns: *a11"])


def json_lines(make, n_rows=30):
    return "\n".join(json.dumps({"tags": f"l{n % 3}", **make(n)}) for n in range(n_rows))


def xml_entities():
    entities = "".join(f'<!ENTITY e{n} "{f"&e{n - 1};" * 10 if n else "x"}">' for n in range(11))
    return f'<!DOCTYPE labels [{entities}]><labels><label name="&e10;"/></labels>'


OF_ROWS = {
    "line.csv.gz": (lambda: gzip.compress(b"x,tags\n") + gzip.compress(b"a" * 10**8) * 50, "limit"),
    "whole.jsonl.gz": (lambda: gzip.compress(b" " * 10**8) * 50, "limit"),
    "cell.csv": (lambda: ROWS + "x" * 10_000_001 + ",a\n", "limit"),
    "columns.csv": (lambda: "".join(f"c{n}," for n in range(100_001)) + "tags\n", "limit"),
    "keys.jsonl": (lambda: json_lines(lambda n: {f"k{n}": 1}, 50_000), "limit"),
    "nested.jsonl": (lambda: '{"tags": "a", "x": ' + '{"x": ' * 200 + "1" + "}" * 201, "limit"),
    "brackets.jsonl": (lambda: '{"tags": "a", "x": ' + "[" * 10**5 + "]" * 10**5 + "}", "limit"),
    "vector.jsonl": (lambda: json_lines(lambda n: {"x": [n + 0.5] * 100_001}, 5), "limit"),
    "label-brackets.csv": (lambda: ROWS + "1," + "[" * 10**5 + "]" * 10**5, "nested"),
    "label-depth.csv": (lambda: ROWS + "1," + "a/" * 10**5 + "a", "limit"),
    "far.xlsx": (far_workbook, "limit"),
    "far.ods": (far_open_document, "limit"),
    "promised.npz": (promised_array, "damaged"),
    "tall.parquet": (tall_table, "limit"),
    "X.npz": (tall_matrix, "limit"),
    "references.yaml": (references, "limit"),
    "deep.yaml": (lambda: "train: " + "[" * 5000, "limit"),
}
OF_TAXONOMIES = {
    "chain.csv": (lambda: "parent,child\n" + "".join(f"l{n},l{n + 1}\n" for n in range(20_000)), "limit"),
    "named-chain.csv": (lambda: "id,parent,name\n" + "".join(f"l{n + 1},l{n},n\n" for n in range(20_000)), "limit"),
    "deep.xml": (lambda: "".join(f'<label name="l{n}">' for n in range(20_000)) + "</label>" * 20_000, "limit"),
    "entities.xml": (xml_entities, "limit"),
    "circle.obo": (
        lambda: (
            "ontology: x\n\n[Term]\nid: a\n\n"
            + "".join(
                f"[Term]\nid: o{n}\nis_obsolete: true\nreplaced_by: o{(n + 1) % 30_000}\n\n" for n in range(30_000)
            )
        ),
        "is not in",
    ),
}


@pytest.mark.parametrize("name", [*OF_ROWS, *OF_TAXONOMIES])
def test_it_is_refused_in_little_memory_and_time(tmp_path, name):
    make, cause = (OF_ROWS | OF_TAXONOMIES)[name]
    content = make()
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    (tmp_path / "rows.csv").write_text(ROWS)
    source, options = (name, {}) if name in OF_ROWS else ("rows.csv", {"taxonomy": name})
    command = [sys.executable, "-c", PROGRAM, source, json.dumps(options | {"label_column": "tags"})]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, env={"PYTHONPATH": ROOT})
    assert (done.returncode, cause in done.stdout, name in done.stdout) == (0, True, True), (done.stdout + done.stderr)[
        -600:
    ]
