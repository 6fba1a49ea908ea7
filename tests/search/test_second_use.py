"""A run that is extended, killed, damaged or restored loses nothing, and ends as an unbroken one."""

import json
import random
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

from tests.driving import InProcess, drive, drive_request, failing, really
from tests.helpers import write_space
from tune_hmc import InputError, RunError, build_report, load_predictor, load_results
from tune_hmc.data import splitting
from tune_hmc.learners.device import CPU
from tune_hmc.learners.registry import LEARNERS
from tune_hmc.readers.benchmarks.builtin import make_dataset
from tune_hmc.runs import writer
from tune_hmc.runs.record_file import read_record
from tune_hmc.spaces.hyperparameters import PLAIN
from tune_hmc.training.fitting import fit
from tune_hmc.training.phases import phase_data

pytestmark = pytest.mark.usefixtures("quick_backups")
MADE = make_dataset(n_rows=240, n_labels=8, n_features=5)
MODELS = ["mlp", "kernel", "linear"]
PARAMETERS = {"lr": {"min": 0.01, "max": 0.05}, "hidden_dim": 8, "layers": 1, "dropout": 0.2, "batch_size": 64}
WHOLE = {"trials": 3, "seeds": 4, "models": 3}


@pytest.fixture(scope="module")
def space(tmp_path_factory):
    folder, rows = tmp_path_factory.mktemp("second_use"), MADE.undivided().train
    names = np.array(MADE.taxonomy.labels)
    rows.features.assign(tags=["|".join(names[row]) for row in rows.labels.toarray()]).to_csv(folder / "d.csv")
    pd.DataFrame(MADE.taxonomy.named_edges, columns=["parent", "child"]).to_csv(folder / "edges.csv", index=False)
    source = {"train": str(folder / "d.csv"), "label_column": "tags"}
    source |= {"taxonomy": str(folder / "edges.csv"), "partial_taxonomy": True}
    return write_space(folder, datasets=[source], parameters=PARAMETERS, max_epochs=2, folds=2)


def search(space, out, cluster=None, *, trials=3, seeds=4, models=3, **flags):
    return drive_request(cluster, space=space, out=out, trials=trials, seeds=seeds, models=MODELS[:models], **flags)


def ending(run):
    """Every figure, and every file that users take. An artefact's name is a hash of its content."""
    results = load_results(run)
    tables = [results.trials.drop(columns="seconds"), results.results.drop(columns="train_seconds"), results.ensembles]
    ensemble = results.record.ensembles["d"]
    served = {path.relative_to(run): path.read_bytes() for path in run.glob("models/*/*/*")}
    artefacts = results.record.artefacts
    assert {path.relative_to(run).as_posix() for path in run.glob("artefacts/*/*/*")} <= set(artefacts.values())
    return [table.to_csv() for table in tables], ensemble.members, ensemble.metrics, served, artefacts


@pytest.fixture(scope="module")
def unbroken(space):
    search(space, run := space.parent / "unbroken")
    assert len(read_record(run).ensembles["d"].weights) > 1
    return run


@pytest.fixture
def run(unbroken, tmp_path):
    return shutil.copytree(unbroken, tmp_path / "run")


class Killed(BaseException):
    pass


def killed_while_writing(monkeypatch, n_writes):
    """After so many artefacts or copies, the next gets only its first file."""
    write, left = writer.write_artefact, iter(range(n_writes))

    def write_or_die(folder, files):
        if next(left, None) is None:
            write(folder, dict([next(iter(files.items()))]))
            raise Killed
        write(folder, files)

    monkeypatch.setattr(writer, "write_artefact", write_or_die)


@pytest.mark.parametrize("seed", range(8))
def test_any_history_ends_as_an_unbroken_run(space, unbroken, tmp_path, monkeypatch, seed):
    draw, run, backup = random.Random(seed), tmp_path / "run", tmp_path / "backup"
    asked = {"trials": 1, "seeds": 1, "models": 1}
    search(space, run, backup=backup, **asked)
    for step in draw.choices(["extend", "stop", "kill", "delete", "damage", "restore"], [4, 2, 2, 2, 2, 1], k=10):
        files = sorted([*run.glob("*/*/*/*.*"), *run.glob("artefacts/*/*/*/*"), *backup.glob("artefacts/*/*/*/*")])
        if step in ("extend", "stop", "kill"):
            key = draw.choice(list(WHOLE))
            asked[key] = min(WHOLE[key], asked[key] + draw.randint(1, 2))
            with monkeypatch.context() as patch:
                if step == "kill":
                    killed_while_writing(patch, draw.randrange(5))
                try:
                    search(space, run, InProcess(stop_after=draw.randrange(8) if step == "stop" else None), **asked)
                except Killed:
                    assert step == "kill"
        elif step == "restore":
            shutil.rmtree(run)
            search(space, run, InProcess(stop_after=0), backup=backup, **asked)
        elif files and step == "delete":
            file = draw.choice(files)
            file.unlink() if draw.random() < 0.5 else shutil.rmtree(draw.choice(file.parents[:3]))
        elif files:
            content = bytearray((file := draw.choice(files)).read_bytes())
            content[draw.randrange(len(content))] ^= 1
            file.write_bytes(content)
    search(space, run)
    assert ending(run) == ending(unbroken)
    search(space, tmp_path / "restored", backup=backup)
    assert ending(tmp_path / "restored") == ending(unbroken)


def test_more_seeds_make_a_mean_of_all_and_retrain_only_those_that_were_not_kept(space, run):
    jobs = search(space, run, seeds=5, models=1)
    assert [(job.title, job.model.name) for job in jobs] == [
        ("final run, seed 4", "mlp"),
        ("final run, seed 3", "mlp"),
        ("seed mean", "mlp"),
    ]
    assert list(load_results(run).ensembles["members"]) == [5, 4, 4]


def test_lost_weights_are_trained_again_to_the_digit(unbroken, run):
    for kind in "artefacts", "models":
        shutil.rmtree(run / kind)
    with pytest.raises(InputError, match="no saved model"):
        load_predictor(run)
    drive_request(out=run, cpus_per_trial=1)
    assert ending(run) == ending(unbroken)


def test_a_rebuild_that_fails_puts_nothing_in_its_place(unbroken, run):
    for kind in "artefacts", "models":
        shutil.rmtree(run / kind)
    with pytest.raises(RunError, match="d / linear was lost, and could not be made again: no luck"):
        drive_request(InProcess(do=failing(lambda job: job.model.name == "linear" and job.key.seed == 1)), out=run)
    assert ending(run)[:3] == ending(unbroken)[:3]
    with pytest.raises(InputError, match="no saved model"):
        load_predictor(run, model="ensemble")
    drive_request(out=run)
    assert ending(run) == ending(unbroken)


def test_a_rebuild_that_scores_otherwise_is_told_of_and_its_figure_is_reported(run, capsys):
    def elsewhere(scheduler, job, dataset):
        return really(scheduler, replace(job, configuration=job.configuration | {"lr": 1e-3}), dataset)

    before = load_results(run).results["map"]
    for folder in run.glob("artefacts/d/mlp/*seed-[01]-*"):
        shutil.rmtree(folder)
    drive_request(InProcess(do=elsewhere), out=run)
    assert "d / mlp was made again, and now scores" in capsys.readouterr().err
    assert list(load_results(run).results["map"] != before) == [True] + [False] * 11


def test_a_run_that_kept_no_models_gets_the_same_ones_later(space, unbroken, tmp_path):
    search(space, tmp_path, save_models=False)
    drive_request(out=tmp_path, save_models=True)
    (*later, artefacts), (*expected, with_spare_seeds) = ending(tmp_path), ending(unbroken)
    assert later == expected
    assert artefacts.items() <= with_spare_seeds.items()


def test_a_job_is_made_again_with_the_threads_that_it_had(tmp_path):
    drive(tmp_path, trials=1, seeds=1, slots=2, flags={"cpus_per_trial": 2})
    shutil.rmtree(tmp_path / "artefacts")
    assert [(job.cpus, job.threads) for job in drive_request(out=tmp_path)] == [(1, 2)]
    torch.set_num_threads(1)


def test_a_fit_does_not_depend_on_what_is_fitted_beside_it():
    def weights(*seeds):
        data, learner = phase_data(MADE, "search", PLAIN, CPU), LEARNERS["mlp"]
        fits = [fit(MADE, data, learner, learner.Hyper(hidden_dim=8, dropout=0.5), seed) for seed in seeds]
        for _ in range(2):
            first, *_ = map(next, fits)
        return first.state()

    before = torch.get_rng_state()
    torch.testing.assert_close(weights(0), weights(0, 1), rtol=0, atol=0)
    assert torch.get_rng_state().equal(before)


def test_a_users_model_stays_in_the_ensemble_when_another_is_added(tmp_path, capsys):
    (own := tmp_path / "own.py").write_text(
        "from tune_hmc.models.mlp import MLP\nclass Own(MLP): joins_ensemble = True"
    )
    for models in [f"{own}:Own", "kernel"], ["linear"]:
        drive(tmp_path / "run", models=models, trials=1, seeds=1, ensemble_size=4)
    offered = read_record(tmp_path / "run").last_selection("synthetic_tree").offered
    assert set(dict(offered)) == {
        "Own",
        "kernel",
        "linear",
    }
    own.unlink()
    drive(tmp_path / "run", models=["prior"], trials=1, seeds=1, ensemble_size=4)
    assert "own.py:Own has changed or is gone, so it joins no new ensemble" in capsys.readouterr().err


def test_the_users_files_stay_wherever_they_are(space, tmp_path):
    run, backup = tmp_path / "run", tmp_path / "backup"
    mine = [top / "artefacts/2025/mine/weights" / name for top in (run, backup) for name in ("a.bin", "predictor.json")]
    mine += [run / "models/d/mlp/notes.txt", run / ".ensemble-members/notes.txt"]
    for path in mine:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("mine")
    search(space, run, trials=1, backup=backup)
    mine += [folder / "notes.txt" for top in (run, backup) for folder in top.glob("artefacts/d/*/*")]
    for path in mine:
        path.write_text("mine")
    search(space, run, trials=6)
    assert {path.read_text() for path in mine} == {"mine"}
    assert [path for path in mine if "artefacts/d" in path.as_posix() and len(list(path.parent.iterdir())) == 1]


@pytest.mark.parametrize("lose", [lambda record: record.write_bytes(b""), lambda record: record.unlink()])
def test_a_folder_that_has_lost_its_record_is_refused(space, run, lose):
    lose(run / "record.sqlite")
    before = {path: path.read_bytes() for path in run.rglob("*.*") if path.is_file()}
    with pytest.raises(InputError, match=r"would be overwritten, and .*record\.sqlite has no account of it"):
        search(space, run)
    assert {path: path.read_bytes() for path in before} == before


def test_a_report_overwrites_only_a_report(run):
    (run / "report").mkdir()
    (run / "report/results.csv").write_text("mine")
    with pytest.raises(InputError, match=r"results\.csv is not of an earlier output"):
        build_report(run)
    assert [path.read_text() for path in (run / "report").iterdir()] == ["mine"]


def test_one_changed_digit_of_a_predictor_is_refused_but_other_spaces_are_not(run):
    path = run / "models/d/ensemble/predictor.json"
    fields = json.loads(path.read_bytes())
    path.write_text(json.dumps(fields, indent=2), encoding="utf-8-sig", newline="\r\n")
    assert load_predictor(path.parent).manifest.threshold == fields["threshold"]
    without_checksum = {key: value for key, value in fields.items() if key != "own_sha256"}
    for changed in fields | {"threshold": fields["threshold"] + 0.1}, fields | {"format_version": 2}, without_checksum:
        path.write_text(json.dumps(changed))
        with pytest.raises(InputError, match=r"predictor\.json is damaged or was edited"):
            load_predictor(path.parent)


def test_a_run_keeps_its_splits_and_folds_although_they_would_now_be_drawn_otherwise(
    space, unbroken, tmp_path, monkeypatch
):
    search(space, tmp_path, trials=1, models=1)
    shuffled = splitting._shuffled_groups
    monkeypatch.setattr(splitting, "_shuffled_groups", lambda split, seed: shuffled(split, seed + 1))
    search(space, tmp_path)
    assert ending(tmp_path) == ending(unbroken)


def test_another_split_seed_is_other_data(tmp_path):
    pd.DataFrame({"x": range(40), "y": ["a", "b"] * 20}).assign(x=lambda t: t.x / 7).to_csv(tmp_path / "t.csv")
    source = {"train": tmp_path / "t.csv", "label_column": "y"}
    drive(tmp_path / "run", trials=1, datasets=[source])
    with pytest.raises(InputError, match="t has changed"):
        drive(tmp_path / "run", trials=1, datasets=[source | {"split_seed": 1}])
