import hashlib
import os
import threading
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import pytest
import torch

from tests.helpers import needs_benchmarks
from tune_hmc import InputError, load_dataset
from tune_hmc.data.audit import Audit, sizes
from tune_hmc.features.preparation import measure
from tune_hmc.metrics.precision import mean_average_precision
from tune_hmc.readers.benchmarks import catalogue
from tune_hmc.runs.record import Record
from tune_hmc.search.driver import dry_run
from tune_hmc.search.planning.plan import make_plan
from tune_hmc.search.request import Request

CONTENT = b"hello\n"
GIT_BLOB = "ce013625030ba8dba906f756967f9e9ca394464a"


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    (served := tmp_path / "served").mkdir()
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=served))
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    monkeypatch.setenv("TUNE_HMC_MIRROR", f"http://127.0.0.1:{server.server_port}")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(catalogue.pooch, "os_cache", lambda name: tmp_path / "cache")
    monkeypatch.delenv("TUNE_HMC_DATA", raising=False)
    yield served
    server.shutdown()
    server.server_close()


@pytest.mark.parametrize("sha256", [hashlib.sha256(CONTENT).hexdigest(), ""])
def test_downloads_are_verified_and_kept(mirror, tmp_path, monkeypatch, sha256):
    monkeypatch.setitem(catalogue.files(), "toy", [catalogue.File("toy", "train", "toy.arff", GIT_BLOB, sha256)])
    (mirror / "toy.arff").write_bytes(b"damaged")
    with pytest.raises(InputError, match="wrong checksum"):
        catalogue.fetch("toy")
    assert not list((tmp_path / "cache").iterdir())

    (mirror / "toy.arff").write_bytes(CONTENT)
    (read_only := tmp_path / "given").mkdir(mode=0o555)
    assert catalogue.fetch("toy", read_only) == {"train": tmp_path / "cache" / "toy.arff"}
    (mirror / "toy.arff").unlink()
    assert catalogue.fetch("toy")["train"].read_bytes() == CONTENT


def test_missing_files_are_named_or_skipped(mirror):
    request = Request(datasets="Enron,digits,diatoms", models="mlp")
    with pytest.raises(InputError, match=r"(?s)Enron_corr_test.*Diatoms_train.*--data-dir.*--preset demo"):
        make_plan(request, "demo", Record())
    plan = make_plan(request.model_copy(update={"skip_missing": True}), "demo", Record())
    assert (list(plan.datasets), list(plan.left_out)) == (["digits"], ["enron", "diatoms"])


def test_a_dry_run_needs_no_data(mirror):
    assert len(catalogue.files()) == 23
    assert "full: 96 settings" in dry_run(Request(preset="full"))
    assert "96 settings, 94,464 search runs, 960 final runs" in dry_run(Request(preset="paper-grid"))
    assert "96 settings, 0 search runs, 960 final runs" in dry_run(Request(preset="paper-best"))


def test_the_audit_of_digits():
    summary = Audit(load_dataset("digits"), 64).summary()
    assert [(level["nodes"], level["leaves"], level["rows"]) for level in summary["levels"][:2]] == [
        (4, 0, 1797),
        (5, 3, 1797),
    ]
    assert (summary["mean_parents"], summary["mean_children"]) == (22 / 12, 22 / 6)
    assert summary["warnings"] == ["Not truly multi-label: every row lies on a single branch of the taxonomy."]


@needs_benchmarks
@pytest.mark.parametrize(
    ("name", "counts", "rows", "maps"),
    [
        ("cellcycle_fun", (77, 499, 481, 1190), (1628, 848, 1281), (1.79, 23.52)),
        ("derisi_fun", (63, 499, 481, 1190), (1608, 842, 1275), (1.79, 23.64)),
        ("spo_fun", (86, 499, 481, 1190), (1600, 837, 1266), (1.79, 23.59)),
        ("cellcycle_go", (77, 4122, 5791, 30331), (1625, 848, 1278), (0.80, 39.88)),
        ("derisi_go", (63, 4116, 5785, 30298), (1605, 842, 1272), (0.80, 39.80)),
        ("spo_go", (86, 4116, 5785, 30298), (1597, 837, 1263), (0.80, 39.79)),
        ("diatoms", (371, 398, 313, 316), (1500, 565, 1054), (0.49, 16.92)),
        ("imclef07a", (80, 96, 88, 151), (7000, 3000, 1006), (3.12, 47.78)),
        ("imclef07d", (80, 46, 42, 68), (7000, 3000, 1006), (6.52, 59.55)),
        ("enron", (1001, 56, 53, 66), (650, 338, 660), (9.96, 73.04)),
    ],
)
@pytest.mark.slow
def test_benchmarks(name, counts, rows, maps):
    """`maps` are those of equal scores and of the label frequencies."""
    dataset = load_dataset(name)
    found = sizes(dataset, measure(dataset).features)
    assert tuple(found[key] for key in ("features", "labels", "edges", "ancestor_pairs")) == counts
    assert tuple(found["rows"].values()) == rows
    assert catalogue.PAPER[name] == replace(measure(dataset), stored_values=None)
    truth = torch.tensor(dataset.test.labels.toarray())
    frequencies = torch.tensor((dataset.train + dataset.valid).labels.sum(axis=0)).float().expand(truth.shape)
    assert tuple(round(mean_average_precision([(scale * frequencies, truth)]), 2) for scale in (0, 1)) == maps


@needs_benchmarks
def test_expr_fun_is_whole():
    assert replace(measure(load_dataset("expr_fun")), stored_values=None) == catalogue.PAPER["expr_fun"]


@needs_benchmarks
@pytest.mark.parametrize(("name", "n_rows"), [("expr_go", 849)])
def test_expr_has_its_planned_size(name, n_rows):
    (file,) = (file for file in catalogue.files()[name] if file.split == "valid")
    dataset = load_dataset(Path(os.environ["TUNE_HMC_DATA"], file.path))
    found, planned = sizes(dataset, measure(dataset).features), catalogue.PAPER[name]
    assert (found["features"], found["labels"], sum(found["rows"].values())) == (561, planned.labels, n_rows)
