"""Columns, labels and taxonomies as businesses have them, each against the values that they stand for."""

import json
import re
import zlib
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl import Workbook

from tune_hmc import InputError, load_dataset
from tune_hmc.data.dataset import Column, Schema
from tune_hmc.data.splitting import folds_of
from tune_hmc.features.preparation import Preparation
from tune_hmc.learners.device import CPU
from tune_hmc.spaces.hyperparameters import PLAIN
from tune_hmc.tables.table import Table
from tune_hmc.tables.typed import typed_features
from tune_hmc.training.phases import Fold, phase_data

N = 60
RANDOM = np.random.RandomState(0)
PATHS = [["Toys", "Games", "Chess"], ["Toys", "Games", "Go"], ["Toys", "Kites"], ["Food", "Tea", "Green"]] * (N // 4)
BASE = pd.DataFrame({"id": [f"r{n:02}" for n in range(N)], "size": RANDOM.rand(N).round(2)})
BASE["tags"] = ["/".join(path) for path in PATHS]
AMOUNTS = (RANDOM.lognormal(7, 2.5, N) * RANDOM.choice([1, 1, -1], N)).round(2)
TIMES = pd.Series(pd.Timestamp("2024-12-20") + pd.to_timedelta(RANDOM.randint(400 * 24 * 60, size=N), "min"))


@pytest.fixture
def load(tmp_path):
    def load(options=None, sep=",", base=BASE, **columns):
        base.assign(**columns).to_csv(tmp_path / "rows.csv", index=False, sep=sep)
        return load_dataset(tmp_path / "rows.csv", **{"label_column": "tags"} | (options or {}))

    return load


def whole(dataset):
    rows = dataset.undivided().train
    return rows.take(np.argsort(rows.ids))


def names_of(dataset):
    return [dataset.taxonomy.labels[row[-1]] for row in whole(dataset).labels.tolil().rows]


def german(text):
    return text.translate(str.maketrans(",.", ".,"))


def indian(value):
    digits, cents = f"{abs(value):.2f}".split(".")
    grouped = re.sub(r"(\d)(?=(\d\d)*\d{3}$)", r"\1,", digits)
    return f"{'-' * int(value < 0)}₹{grouped}.{cents}"


@pytest.mark.parametrize(
    "spell",
    [
        "{:,.2f}".format,
        "${:,.2f}".format,
        "CHF {:.2f}".format,
        "{:.2f} kg".format,
        indian,
        lambda value: f"(£{-value:,.2f})" if value < 0 else f"£{value:,.2f}",
        lambda value: german(f"{value:,.2f} €"),
        lambda value: german(f"R$ {value:,.2f}"),
        lambda value: f"{value:,.2f} zł".replace(",", "\u202f").replace(".", ","),
        lambda value: f"{value:,.2f}".replace(",", "'"),
        lambda value: f"{abs(value):,.2f}{'-' * int(value < 0)}",
        lambda value: f"{100 * value:.0f} %",
    ],
)
def test_amounts(load, spell):
    cells = [*map(spell, AMOUNTS[:-1]), "n/a"]
    np.testing.assert_allclose(whole(load(price=cells)).features["price"], [*AMOUNTS[:-1], np.nan], rtol=1e-6)


@given(st.lists(st.integers(-(10**11), 10**11), min_size=1, max_size=5), st.booleans())
def test_any_amount_with_cents_is_read_by_itself(cents, is_german):
    cells = [(german if is_german else str)(f"{each / 100:,.2f} €") for each in cents]
    found = typed_features(Table.of_frame(pd.DataFrame({"x": cells})), Schema(columns=[Column(name="x", unit="€")]))
    assert list(found["x"]) == [each / 100 for each in cents]


@pytest.mark.parametrize(
    ("spell", "size", "sep", "factor"),
    [
        ("{:,}".format, str, ",", 1),
        (lambda count: german(f"{count:,}"), lambda size: german(str(size)), "\t", 1),
        ("${:,}".format, lambda size: int(10 * size), ",", 1),
        (lambda count: f"{count / 1000:.3f}", str, ",", 1e-3),
    ],
)
def test_three_digits_after_a_mark_go_by_the_rest_of_the_table(load, spell, size, sep, factor):
    counts = np.random.RandomState(0).randint(1000, 9000, N)
    dataset = load(sep=sep, stock=list(map(spell, counts)), size=BASE["size"].map(size))
    np.testing.assert_allclose(whole(dataset).features["stock"], counts * factor, rtol=1e-6)
    alone = Table.of_frame(pd.DataFrame({"stock": [spell(1250)], "size": [1]}))
    assert typed_features(alone, dataset.schema)["stock"][0] == 1250 * factor


@pytest.mark.parametrize(
    ("spelling", "unit"),
    [
        *((form, "D") for form in ["%Y-%m-%d", "%Y/%-m/%-d", "%d.%m.%Y", "%d/%m/%y", "%-m/%-d/%Y", "%d-%b-%y"]),
        *((form, "D") for form in ["%B %-d, %Y", "%-d %b %Y", "%A, %d %B %Y"]),
        *(
            (form, "min")
            for form in ["%Y-%m-%dT%H:%M:%SZ", "%m/%d/%Y %I:%M %p", "%d.%m.%Y, %H:%M", "%Y-%m-%d %H:%M UTC"]
        ),
        *((form, "min") for form in ["%a %b %d %Y %H:%M:%S GMT+0000 (Greenwich Mean Time)", "%a %b %d %H:%M:%S %Y"]),
        *((form, "min") for form in ["%a, %d %b %Y %H:%M:%S +0000", "%b %-d, %Y at %-I:%M%p"]),
        *((form, "M") for form in ["%m.%Y", "%Y-%m", "%b %Y"]),
    ],
)
def test_dates_as_features_and_as_times(load, spelling, unit):
    seconds = TIMES.dt.to_period(unit).dt.start_time.map(pd.Timestamp.timestamp)
    cells = TIMES.dt.strftime(spelling)
    features = whole(load(seen=cells.mask(cells.index == 3))).features
    np.testing.assert_allclose(features["seen[days]"], seconds.mask(cells.index == 3) / 86400, atol=2e-3)
    dataset = load({"time_column": "seen"}, seen=cells)
    assert list(whole(dataset).times) == list(seconds)
    assert dataset.train.times.max() < dataset.valid.times.min() <= dataset.valid.times.max() < dataset.test.times.min()


def test_one_message_names_every_column_in_doubt_and_its_remedies_work(load):
    columns = {
        "due": [f"{n % 12 + 1}/{n % 5 + 1}/2025" for n in range(N)],
        "cost": [f"{'€' if n == 7 else '$'}{n * 3 % 50}" for n in range(N)],
        "mass": [f"{n % 9 + 1},{n * 37 % 900 + 100}" for n in range(N)],
        "size": list(range(10)) * 6,
    }
    with pytest.raises(InputError) as raised:
        load(**columns)
    for part in "'due' .*--date-order", "line 9: 'cost' is '€21'", "'mass' .*--decimal", "--category-columns":
        assert re.search(part, str(raised.value))
    features = whole(load({"date_order": "mdy", "decimal": ",", "category_columns": "cost"}, **columns)).features
    assert (features["mass"][0], features["cost"][7]) == (pytest.approx(1.1), "€21")
    assert features["due[days]"][1] == pd.Timestamp("2025-02-02").timestamp() / 86400


def active_parts(dataset, name, cell):
    step = Preparation.fit(dataset.train.features, dataset.schema).steps[name]
    typed = typed_features(Table.of_frame(pd.DataFrame({name: [cell], "size": [1]})), dataset.schema)
    return {step.parts[place] for place in step(typed[name]).indices}


@pytest.mark.parametrize(
    ("name", "cells", "new", "parts"),
    [
        ("area", ["02139", "02140", "94110"], 2139, {"0", "02", "021", "0213", "02139"}),
        ("area", ["94110", "941XX", "60614-1234"], "60614-9999", {"6", "60", "606", "6061", "60614"}),
        ("area", ["94110", "941XX", "60614"], "941XX", {"9", "94", "941"}),
        ("Zip Code", [94110, 60614, 10001], 94999, {"9", "94"}),
        ("where", ["SW1A 1AA", "EC1V 2NX", "M1 1AE"], "sw2 4ab", {"S", "SW"}),
        ("made", ["oak|tin", "tin", "wool|oak|tin"], ["tin", "wool", "silk"], {"tin", "wool"}),
        ("made", ["oak; tin", "tin; wool", "wool; oak", "oak"], "wool;oak", {"wool", "oak"}),
        ("made", ["oak, tin", "tin, wool", "wool, oak", "oak"], "tin", {"tin"}),
        ("made", ["['oak', 'tin']", "['tin']", "[]"], np.array(["oak"]), {"oak"}),
        ("made", ["[3, 17]", "[17, 4, 3]", "[3, 5]", "[4]"], [4, 5], {"4", "5"}),
    ],
)
def test_codes_and_lists(load, name, cells, new, parts):
    assert active_parts(load(**{name: (cells * N)[:N]}), name, new) == parts


@pytest.mark.parametrize("letters", ["ACGT", "ACDEFGHIKLMNPQRSTVWY"])
def test_a_sequence_has_its_k_mers(load, letters):
    cells = ["".join(np.random.RandomState(n).choice(list(letters), 40)) + "GATCA" for n in range(N)]
    assert {"GAT", "TC", "A"} <= (found := active_parts(load(seq=cells), "seq", "gatca"))
    assert ("GATCA" in found) == (letters == "ACGT")


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        (["Opening, or closing an account", "Fees", "Loans, and leases"], "category"),
        (["Austin, TX", "Boston, MA", "Dallas, TX"], "category"),
        (["A1", "A2", "A3"], "category"),
        (["1st", "2nd", "3rd"], "category"),
        ([1999, 2004, 2011], "number"),
    ],
)
def test_what_only_looks_like_those(load, cells, kind):
    assert load(other=(cells * N)[:N]).schema.columns[-1].kind == kind


@pytest.mark.parametrize(
    "spell",
    [
        *(mark.join for mark in (" >> ", " › ", " → ", " => ")),
        json.dumps,
        str,
        lambda path: json.dumps([{"name": name, "url": f"/{name}"} for name in path]),
    ],
)
def test_breadcrumbs(load, spell):
    dataset = load(tags=list(map(spell, PATHS)))
    separator = dataset.schema.labelling.path_separator
    assert (names_of(dataset), len(dataset.taxonomy)) == (list(map(separator.join, PATHS)), 8)


def test_a_list_of_labels_is_no_path(load):
    tags = [json.dumps(list(np.random.RandomState(n).choice(list("abcde"), 2, replace=False))) for n in range(N)]
    assert load(tags=tags).taxonomy.labels == tuple("abcde")
    assert not load({"path_separator": ""}, tags=list(map(json.dumps, PATHS))).taxonomy.edges.size


NODES = sorted({tuple(path[:depth]) for path in PATHS for depth in range(1, len(path) + 1)})
IDS = {node: f"x-{number}" for number, node in enumerate(NODES, start=11)}


@pytest.mark.parametrize("by", ["id", "path", "name"])
@pytest.mark.parametrize(
    ("file", "header", "line"),
    [
        ("t.txt", "# id : path", lambda node: f"{IDS[node]}   : {' > '.join(node)}"),
        (
            "t.csv",
            "id,parent_id,name",
            lambda node: f"{IDS[node]},{IDS.get(node[:-1], 0)},{node[-1]}",
        ),
        (
            "t.tsv",
            "Export\t\t\nName\tUnique ID\tParent",
            lambda node: f"{node[-1]}\t{IDS[node]}\t{IDS.get(node[:-1], '')}",
        ),
    ],
)
def test_published_taxonomies(load, tmp_path, file, header, line, by):
    (tmp_path / file).write_text("\n".join([header, *map(line, NODES)]))
    spell = {"id": lambda path: IDS[tuple(path)], "path": " > ".join, "name": lambda path: path[-1]}[by]
    dataset = load({"taxonomy": tmp_path / file}, tags=list(map(spell, PATHS)))
    assert set(dataset.taxonomy.named_edges) == {(spell(node[:-1]), spell(node)) for node in NODES if len(node) > 1}
    assert names_of(dataset) == list(map(spell, PATHS))


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"<patternFill />": "", "<patternFill/>": ""},
        {
            f"schemas.openxmlformats.org/{part}/2006/{end}": f"purl.oclc.org/ooxml/{part}/{end}"
            for part, end in [("spreadsheetml", "main"), ("officeDocument", "relationships")]
        },
    ],
    ids=["usual", "empty fill", "strict"],
)
def test_workbooks(tmp_path, changes):
    book = Workbook()
    book.active.append(["id", "weight\n(kg)", "area", "share", "tags"])
    for number, (name, size, tags) in enumerate(BASE.itertuples(index=False)):
        book.active.append([name, size, 500 + number % 7, size / 2, tags])
        book.active.cell(number + 2, 3).number_format = "00000"
        book.active.cell(number + 2, 4).number_format = "0%"
    book.save(tmp_path / "usual.xlsx")
    with ZipFile(tmp_path / "usual.xlsx") as usual, ZipFile(tmp_path / "rows.xlsx", "w") as odd:
        texts = {name: usual.read(name).decode() for name in usual.namelist()}
        assert not changes or any(old in text for old in changes for text in texts.values())
        for name, text in texts.items():
            for old, new in changes.items():
                text = text.replace(old, new)
            odd.writestr(name, text)
    features = whole(load_dataset(tmp_path / "rows.xlsx", label_column="tags")).features
    assert list(features["area"][:2]) == ["00500", "00501"]
    np.testing.assert_allclose(features[["weight\n(kg)", "share"]], BASE[["size"]].to_numpy() * [1, 0.5], rtol=1e-6)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_an_encoding_must_be_named(tmp_path, encoding):
    BASE.assign(tags=BASE["tags"].str.replace("Tea", "Thé")).to_csv(tmp_path / "t.csv", index=False, encoding=encoding)
    with pytest.raises(InputError, match="--encoding"):
        load_dataset(tmp_path / "t.csv", label_column="tags")
    assert "Food/Thé" in load_dataset(tmp_path / "t.csv", label_column="tags", encoding=encoding).taxonomy.labels
    with pytest.raises(InputError, match="no such encoding"):
        load_dataset(tmp_path / "t.csv", label_column="tags", encoding="ansi-ish")


def test_a_dataframe_is_the_dataset_that_its_file_is(load, tmp_path):
    from_file = load(price=list(map("${:,.2f}".format, AMOUNTS)), seen=TIMES, region=["NA", "EU", ""] * (N // 3))
    frame = pd.read_csv(tmp_path / "rows.csv", parse_dates=["seen"]).set_axis([7] * N)
    assert load_dataset(frame, label_column="tags").fingerprint == from_file.fingerprint


def test_an_empty_list_or_zeros_say_that_a_row_has_no_label(load):
    cells = ['["a", "b"]', '["b"]', "[]", ""] * (N // 4)
    assert len(whole(load(tags=cells))) == 45
    columns = {"a": ["1", "0", "0", ""] * (N // 4), "b": ["0", "1", "0", ""] * (N // 4)}
    assert (
        len(whole(load({"label_column": None, "label_columns": ["a", "b"], "ignore_columns": "tags"}, **columns))) == 45
    )


def test_a_row_that_comes_every_month_is_held_out_like_any_other(load):
    dataset = load(
        {"time_column": "day"},
        base=BASE.drop(columns="id"),
        day=np.arange(N) // 3,
        size=[0.5, 0.0] * 30 + BASE["size"] * ([0, 1] * 30),
    )
    assert (sorted(dataset.valid.ids), sorted(dataset.test.ids)) == (list(range(37, 49)), list(range(49, 61)))


def test_rows_of_one_time_stay_together_and_folds_run_forwards(load):
    dataset = load({"time_column": "day"}, day=np.random.RandomState(0).randint(14, size=N))
    assert dataset.train.times.max() < dataset.valid.times.min() <= dataset.valid.times.max() < dataset.test.times.min()
    known = dataset.train + dataset.valid
    for number in range(3):
        held_out = known.times[folds_of(dataset, 3) == number]
        data = phase_data(dataset, Fold(number, 3), PLAIN, CPU)
        assert len(data.training) == (known.times < held_out.min()).sum() > 0
        assert len(data.held_out) == np.isin(known.times, held_out).sum()
    with pytest.raises(InputError, match=r"'day'.*same time"):
        load({"time_column": "day"}, day=[1, 2] * (N // 2))


@pytest.mark.parametrize(
    ("version", "time_column", "checksum", "groups"),
    [
        (1, None, 1663800416, "62d9c84a5fce36de"),
        (2, None, 1365602910, "08171fc21b66e2b9"),
        (2, "day", 943838492, "b8e0892f33a0f6cd"),
        (3, None, 1365602910, "08171fc21b66e2b9"),
        (3, "day", 943838492, "b8e0892f33a0f6cd"),
        (4, None, 1365602910, "08171fc21b66e2b9"),
        (4, "day", 1305564016, "db24410e930d4860"),
    ],
)
def test_a_run_of_an_earlier_release_is_split_as_it_was(load, version, time_column, checksum, groups):
    """The figures are those of the release that wrote record format 4."""
    rows = pd.DataFrame({"size": np.random.RandomState(0).randint(45, size=80) / 7, "day": np.arange(80) // 7})
    tags = [f"a/{number % 3 if number % 5 else number}" for number in range(80)]
    dataset = load({"as_format": version, "time_column": time_column}, base=rows, tags=tags)
    assert zlib.crc32(bytes([*dataset.valid.ids, *dataset.test.ids])) == checksum
    assert dataset.fingerprint["groups"] == groups
