import pytest

from tests.driving import InProcess, drive_request
from tune_hmc import InputError, load_predictor
from tune_hmc.runs.record import Record
from tune_hmc.search.planning.plan import make_plan
from tune_hmc.search.request import Request
from tune_hmc.spaces.space import preset_names


def plan_of(tmp_path, text, **flags):
    (tmp_path / "space.yaml").write_text(text)
    request = Request(
        space=tmp_path / "space.yaml", **{"datasets": "derisi_fun,derisi_go", "models": "mbm,mvm"} | flags
    )
    plan = make_plan(request, "space.yaml", Record(), dry=True)
    return {(setting.entry.dataset, setting.entry.model): setting.entry.parameters for setting in plan.settings}


@pytest.mark.parametrize("name", sorted(set(preset_names()) - {"best"}))
def test_every_preset_plans_the_papers_models(name):
    plan = make_plan(Request(), name, Record(), dry=True)
    assert len({setting.entry.model for setting in plan.settings}) >= 8


def test_best_takes_the_models_that_suit_the_data_unless_they_are_named(tmp_path):
    def settings(**flags):
        return {s.entry.model: s.entry for s in make_plan(Request(**flags), "best", Record()).settings}

    (tmp_path / "t.csv").write_text("words,tags\n" + "".join(f"item number {n},a/{n % 2}\n" for n in range(30)))
    of_numbers, of_text = settings(datasets="digits"), settings(datasets=tmp_path / "t.csv", label_column="tags")
    assert (list(of_numbers), list(of_text)) == (
        ["linear", "kernel", "forest", "boosting", "neighbours", "whitened", "mlp", "chmcnn", "hmcn-f", "mbm"],
        ["paths", "linear", "kernel"],
    )
    assert "lr" not in of_text["linear"].parameters
    of_text = settings(datasets=tmp_path / "t.csv", label_column="tags", models="mlp")
    assert of_text["mlp"].parameters.keys() - of_numbers["mlp"].parameters.keys() == {
        "word_ngrams",
        "char_ngrams",
        "max_terms",
        "label_names",
    }
    (tmp_path / "names.csv").write_text("label,name\na/0,even\n")
    named = {"datasets": tmp_path / "t.csv", "label_column": "tags", "label_names": tmp_path / "names.csv"}
    assert "names" not in settings(**named)  # on so few rows, `paths` matches the names
    assert "names" in settings(**named, models="names")
    assert list(settings(datasets="digits", models="linear")) == ["linear"]


@pytest.mark.parametrize(("slots", "flags", "cpus"), [(4, {}, 2), (1, {}, 1), (4, {"cpus_per_trial": 1}, 1)])
def test_much_text_is_pooled_and_gets_two_cores_for_a_trial(tmp_path, monkeypatch, slots, flags, cpus):
    for module in "learners.parameters", "search.planning.plan":
        monkeypatch.setattr(f"tune_hmc.{module}.MUCH_TEXT", 100)
    rows = "".join(f"on topic {n % 2}{n % 2},item number {n} of many,a/{n % 2}\n" for n in range(40))
    (tmp_path / "t.csv").write_text("title,words,tags\n" + rows)
    source = {
        "train": tmp_path / "t.csv",
        "label_column": "tags",
        "text_columns": "title,words",
        "keep_columns": "title",
    }
    flags = flags | {"datasets": source}
    jobs = drive_request(InProcess(slots), preset="best", models="label-tree", trials=1, out=tmp_path / "run", **flags)
    assert {(job.cpus, job.configuration["pool_texts"]) for job in jobs} == {(cpus, True)}
    assert load_predictor(tmp_path / "run").evaluate(tmp_path / "t.csv").metrics["map"] == 100


def test_narrower_sections_win(tmp_path):
    found = plan_of(
        tmp_path,
        """
        parameters: {lr: 1e-4, volume_temperature: {min: 2, max: 20}, hidden_dim: {values: [64, 512], max_work: 1e9}}
        per_model: {"mvm, mhm": {lr: [1e-2, 1e-3]}}
        per_setting: {derisi_go: {mvm: {lr: {value: 0.5}}}}
        """,
    )
    assert [parameters["lr"].choices for parameters in found.values()] == [[1e-4], [1e-2, 1e-3], [1e-4], [0.5]]
    assert [parameters["hidden_dim"].choices for parameters in found.values()] == [[64, 512]] * 2 + [[64]] * 2
    assert "volume_temperature" not in found["derisi_fun", "mvm"]
    assert not found["derisi_fun", "mbm"]["volume_temperature"].is_whole


@pytest.mark.parametrize(("flags", "expected"), [({}, [8, 3]), ({"trials": 9}, [9, 9]), ({"trials": 2}, [2, 2])])
def test_large_datasets_get_fewer_trials_unless_a_flag_says_otherwise(tmp_path, flags, expected):
    (tmp_path / "space.yaml").write_text("max_work: 6.5e6\nparameters: {lr: {min: 1, max: 3, start: [1, 2, 3]}}")
    request = Request(space=tmp_path / "space.yaml", datasets="derisi_fun,derisi_go", models="mvm", **flags)
    plan = make_plan(request, request.space_name, Record(), dry=True)
    assert [setting.entry.n_trials for setting in plan.settings] == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("trails: 3", "trails: unknown key"),
        ("parameters: {learning_rate: 1}", "no model has a parameter 'learning_rate'"),
        ("parameters: {lr: {min: 1, max: 2, step: 1}}", "parameters.lr.step: unknown key"),
        ("parameters: {lr: {min: 2, max: 1}}", "`min` must be below `max`"),
        ("parameters: {lr: {min: 0, max: 1, distribution: log_uniform_values}}", "positive `min`"),
        ("parameters: {lr: {values: [1, 2], start: 3}}", "`start` is 3"),
        ("parameters: {lr: {min: 1, max: 2, start: [1, 4]}}", "`start` is 4"),
        ("parameters: {dropout: [0.1, 1.5]}", "dropout: .* got 1.5"),
        ("parameters: {volume_temperature: 0.05}", "volume_temperature: .* got 0.05"),
        ("parameters: {epochs: 5}", "set `max_epochs`"),
        ("per_model: {mvm: {volume_temperature: 5}}", "mvm: no parameter 'volume_temperature'"),
        ("per_model: {mbn: {lr: 1}}", "unknown model 'mbn'"),
        ("per_setting: {derisi: {mbm: {lr: 1}}}", "'derisi', which is not among"),
        ("method: grid\nparameters: {lr: {min: 1, max: 2}}", "a grid needs `values`"),
        ("method: fixed\nparameters: {lr: [1, 2]}", "lr has several values"),
        ("parameters: [", "not valid YAML"),
    ],
)
def test_errors_name_the_file_and_the_key(tmp_path, text, message):
    with pytest.raises(InputError, match=f"space.yaml.*{message}"):
        plan_of(tmp_path, text)
