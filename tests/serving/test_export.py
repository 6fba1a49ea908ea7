import subprocess
import sys

import numpy as np
import pytest

from tests.bare_environment import bare_python
from tests.catalogue import PARAMETERS, catalogue, tune
from tests.helpers import ROOT
from tune_hmc import InputError, RunError, export_predictor, load_predictor
from tune_hmc.learners.registry import LEARNERS
from tune_hmc.serving.exported import Graph

pytestmark = pytest.mark.slow
OWN = f"{ROOT}/examples/my_model.py:Prototypes"
NEW = catalogue(300, seed=1)


@pytest.fixture(scope="module")
def run_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("exporting")
    names = "".join(f"g{leaf % 4}/leaf{leaf},leaf{leaf}w0\n" for leaf in range(12))
    (folder / "names.csv").write_text(f"label,name\n{names}")
    return tune(folder, catalogue(600), [*LEARNERS, OWN], label_names=folder / "names.csv")


def assert_alike(source, export, rows=NEW, **options):
    original, exported = load_predictor(source, **options), load_predictor(export)
    for part in rows, rows[:1], rows[:0]:
        np.testing.assert_allclose(exported.scores(part), original.scores(part), atol=1e-4, rtol=0)
    assert (exported.predict(rows) == original.predict(rows)).mean() > 0.99


@pytest.mark.parametrize("model", [*LEARNERS, OWN], ids=lambda source: source.rpartition(":")[2])
def test_every_model_scores_as_before(run_folder, tmp_path, model):
    export_predictor(run_folder, model=model, out=tmp_path)
    assert_alike(run_folder, tmp_path, model=model)


def test_an_ensemble_runs_without_the_training_libraries(tmp_path):
    run_folder = tune(tmp_path, catalogue(2000), ["whitened", "mlp"], max_epochs=6)
    export_predictor(run_folder, model="ensemble", out=tmp_path / "export")
    assert_alike(run_folder, tmp_path / "export", model="ensemble")
    NEW.to_csv(tmp_path / "new.csv", index=False)
    command = [bare_python(tmp_path / "export"), "-m", "tune_hmc", "predict", "export", "new.csv", "--out", "out.csv"]
    subprocess.run([*command, "--confidence"], cwd=tmp_path, check=True)
    assert len((tmp_path / "out.csv").read_text().splitlines()) == 1 + len(NEW)
    assert load_predictor(tmp_path / "export").evaluate(tmp_path / "new.csv").metrics["map"] > 60


def test_a_network_on_many_words_keeps_them_sparse(tmp_path):
    export_predictor(tune(tmp_path, catalogue(1000, n_words=900), ["mbm"]), out=tmp_path / "export")
    assert (tmp_path / "export/member-1.safetensors").exists()
    assert_alike(tmp_path / "run", tmp_path / "export", catalogue(200, 1, n_words=900))


def test_pooled_texts_and_neighbours(tmp_path):
    parameters = {"pool_texts": True, "neighbour_share": 0.25}
    export_predictor(tune(tmp_path, catalogue(600), ["label-tree"], parameters), out=tmp_path / "export")
    assert_alike(tmp_path / "run", tmp_path / "export")


def test_a_fine_tuned_transformer(tmp_path):
    pytest.importorskip("transformers", reason="needs the `text` extra, and downloads MiniLM")
    parameters = PARAMETERS | {"pretrained": "sentence-transformers/all-MiniLM-L6-v2", "max_tokens": 24}
    export_predictor(tune(tmp_path, catalogue(100), ["mlp"], parameters, max_epochs=1), out=tmp_path / "export")
    assert_alike(tmp_path / "run", tmp_path / "export", NEW[:70])


def test_an_export_that_scores_otherwise_is_not_written(run_folder, tmp_path, monkeypatch):
    faithful = Graph.scores
    monkeypatch.setattr(Graph, "scores", lambda graph, features: faithful(graph, features) + 0.01)
    with pytest.raises(RunError, match="scores differ"):
        export_predictor(run_folder, model="mlp", out=tmp_path / "export")
    assert not list(tmp_path.iterdir())


def test_onnx_runtime_is_loaded_with_its_telemetry_off(run_folder, tmp_path, monkeypatch):
    export_predictor(run_folder, model="mlp", out=tmp_path)
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    program = """
import os, sys
def stop_at_the_import(event, arguments):
    if event == "import" and arguments[0] == "onnxruntime":
        sys.exit(print(os.environ.get("ORT_DISABLE_TELEMETRY")))
sys.addaudithook(stop_at_the_import)
import tune_hmc
tune_hmc.load_predictor(sys.argv[1])
"""
    assert subprocess.check_output([sys.executable, "-c", program, tmp_path], text=True) == "1\n"


def test_damage_is_named(run_folder, tmp_path):
    export_predictor(run_folder, model="linear", out=tmp_path)
    for name, old, new in [
        ("member-1.safetensors", b"F32", b"I32"),
        ("predictor.json", b'"seed":0', b'"seed":1'),
        ("export.json", b'"logit"', b'"log"'),
    ]:
        content = (tmp_path / name).read_bytes()
        (tmp_path / name).write_bytes(content.replace(old, new))
        with pytest.raises(InputError, match=f"{name} is damaged"):
            load_predictor(tmp_path)
        (tmp_path / name).write_bytes(content)
