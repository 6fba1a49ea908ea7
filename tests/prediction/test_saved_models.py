"""A loaded predictor is the one that was tested, or says why it is not."""

import json
import re
import shutil
from itertools import product

import pytest
import safetensors.torch
import torch
from sklearn.metrics import average_precision_score

from tests.driving import drive, really
from tests.helpers import TEST_MODELS
from tune_hmc import InputError, load_dataset, load_predictor, load_results
from tune_hmc.metrics.precision import mean_average_precision
from tune_hmc.runs.record_file import read_record

DATASET = load_dataset("synthetic_tree")


def assert_serves_what_was_tested(run, **options):
    scores = load_predictor(run, **options).scores(DATASET.test.features, coherent=False)
    found = 100 * average_precision_score(DATASET.test.labels.toarray(), scores, average="samples")
    assert found == pytest.approx(load_results(run).results["map"][0], abs=1e-4)


@pytest.fixture
def saved(tmp_path):
    drive(tmp_path, trials=1)
    return tmp_path / "models" / "synthetic_tree" / "mlp"


def test_label_frequencies_and_random_draws_survive_saving(tmp_path):
    drive(tmp_path, models=[model := f"{TEST_MODELS}:Frequent"], trials=1)
    assert_serves_what_was_tested(tmp_path, model=model)


def test_a_model_that_would_load_as_another_is_not_saved(tmp_path, capsys):
    drive(tmp_path, models=[f"{TEST_MODELS}:Forgetful"], trials=1)
    assert "Forgetful is not saved, since it gives other scores" in capsys.readouterr().err
    assert len(load_results(tmp_path).results) == 2
    assert not drive(tmp_path, models=[f"{TEST_MODELS}:Forgetful"], trials=1)
    with pytest.raises(InputError, match="no saved model"):
        load_predictor(tmp_path)


def test_an_earlier_winner_is_not_served(tmp_path, saved):
    drive(tmp_path, trials=8, seeds=0)
    with pytest.warns(UserWarning, match="is better on validation, but has no saved model"):
        assert_serves_what_was_tested(tmp_path)
    drive(tmp_path, trials=8, flags={"save_models": False})
    with pytest.raises(InputError, match=r"no saved model of the winning .*search --out"):
        load_predictor(tmp_path)
    assert [(job.kind, job.seed) for job in drive(tmp_path, trials=8)] == [("final", 0)]
    assert_serves_what_was_tested(tmp_path)


def copies_of(saved):
    return [saved, *saved.parents[2].glob("artefacts/*/*/*seed-0-*")]


def flip_a_bit(folder):
    content = bytearray((folder / "weights.safetensors").read_bytes())
    content[-20] ^= 1
    (folder / "weights.safetensors").write_bytes(content)


@pytest.mark.parametrize(
    ("harm", "message"), [(shutil.rmtree, "no saved model"), (flip_a_bit, "safetensors is damaged")]
)
def test_a_lost_model_is_noticed_and_made_again(tmp_path, saved, harm, message):
    before = load_results(tmp_path).results["map"]
    for folder in copies_of(saved):
        harm(folder)
    with pytest.raises(InputError, match=message):
        load_predictor(tmp_path)
    assert len(drive(tmp_path, trials=1)) == 1
    assert load_results(tmp_path).results["map"].equals(before)
    assert_serves_what_was_tested(tmp_path)


@pytest.mark.parametrize("harm", [shutil.rmtree, flip_a_bit])
@pytest.mark.parametrize(("which", "n_jobs"), [(0, 0), (1, 1)])
def test_a_copy_is_mended_from_its_artefact_and_an_artefact_is_made_again(tmp_path, saved, harm, which, n_jobs):
    def contents():
        return [{path.name: path.read_bytes() for path in folder.iterdir()} for folder in copies_of(saved)]

    before = contents()
    harm(copies_of(saved)[which])
    assert len(drive(tmp_path, trials=1)) == n_jobs
    assert contents() == before == [before[0], before[0]]


def test_no_artefact_ever_changes_and_none_is_left_over(tmp_path):
    seen = {}

    def watching(scheduler, job, dataset):
        for path in tmp_path.glob("artefacts/*/*/*/*"):
            assert seen.setdefault(path, path.read_bytes()) == path.read_bytes()
        return really(scheduler, job, dataset)

    for trials in 1, 8:
        drive(tmp_path, trials=trials, do=watching, models=["mlp", "linear"], ensemble_size=4)
    listed = {tmp_path / folder for folder in read_record(tmp_path).artefacts.values()}
    assert set(tmp_path.glob("artefacts/*/*/*")) == listed
    assert {path.parent for path in seen} - listed


def test_an_edited_model_file_is_refused(tmp_path):
    own = shutil.copy(TEST_MODELS, tmp_path / "own.py")
    drive(tmp_path, models=[f"{own}:Frequent"], trials=1, seeds=1)
    own.write_text(own.read_text().replace("+ self.bias", "- self.bias"))
    with pytest.raises(InputError, match=r"own\.py has changed since this model was trained"):
        load_predictor(tmp_path, model=f"{own}:Frequent")


def test_any_damage_to_the_manifest_gives_a_message(saved):
    path = saved / "predictor.json"
    text, manifest = path.read_bytes(), json.loads(path.read_bytes())
    contents = [b"", b"[]", b"\xff\xfe{", text[: len(text) // 2]]
    for key, value in product([*manifest, *manifest["members"][0]], [None, 3, "x", [], {}, ["x"], [["x", "x"]]]):
        changed = {key: value} if key in manifest else {"members": [manifest["members"][0] | {key: value}]}
        contents.append(json.dumps(manifest | changed).encode())
    for content in contents:
        path.write_bytes(content)
        if content != json.dumps(manifest).encode():
            with pytest.raises(InputError, match=re.escape(str(saved))):
                load_predictor(saved)


def test_a_run_keeps_its_winners_validation_scores_and_no_others(tmp_path):
    drive(tmp_path, trials=8)
    record = read_record(tmp_path)
    (setting,) = record.settings.values()
    (kept,) = tmp_path.glob("artefacts/*/*/*/validation.safetensors")
    assert kept.parent == tmp_path / record.artefacts[setting.best.key]
    scores = safetensors.torch.load_file(kept)["scores"]
    assert mean_average_precision([(scores, torch.tensor(DATASET.valid.labels.toarray()))]) == setting.best.valid_map


def test_long_names_in_any_script_stay_apart(tmp_path):
    (tmp_path / "t.csv").write_text("x,y\n" + "1,a\n2,b\n" * 9)
    names = ["文書の分類" * 20 + end for end in "甲乙"]
    sources = [{"name": name, "train": tmp_path / "t.csv", "label_column": "y", "keep_columns": "x"} for name in names]
    drive(tmp_path / "run", datasets=sources, trials=1)
    assert [load_predictor(tmp_path / "run", dataset=name).manifest.dataset for name in names] == names
