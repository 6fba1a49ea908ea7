"""One dataset, written in every format and in every way that a tool prints it."""

import bz2
import gzip
import json
import lzma
import zipfile

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import dump_svmlight_file

from tune_hmc import InputError, load_dataset
from tune_hmc.features.preparation import Preparation, measure
from tune_hmc.spaces.hyperparameters import Recipe

PATHS = ["bird/owl", "bird/jay", "fish/cod"]
TAGS = [[PATHS[n % 3], *[PATHS[2]] * (n % 6 == 0)] for n in range(30)]
X = np.random.RandomState(0).randint(1, 400, (30, 2)) / 4
ROWS = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "tags": TAGS})
CSV = ROWS.assign(tags=ROWS["tags"].str.join("|")).to_csv(index=False)
NUMBERS = {"bird": 1, "fish": 2, "bird/owl": 3, "bird/jay": 4, "fish/cod": 5}
EDGES = [(path.partition("/")[0], path) for path in PATHS]


@pytest.fixture
def load(tmp_path):
    def load(content, name="t.csv", taxonomy=None, **options):
        if content is not None:
            (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        if taxonomy:
            (tmp_path / taxonomy[0]).write_text(taxonomy[1])
            options["taxonomy"] = tmp_path / taxonomy[0]
        return load_dataset(tmp_path / name, **{"label_column": "tags"} | options)

    return load


def spelt(spell):
    return ROWS.assign(tags=ROWS["tags"].map(spell)).to_csv(index=False)


def whole(dataset):
    return dataset.train + dataset.valid + dataset.test


def shape(dataset):
    """What does not depend on names."""
    rows = whole(dataset)
    return len(rows), dataset.taxonomy.edges.shape[1], sorted(rows.labels.sum(axis=0)), measure(dataset).features


EXPECTED = (30, 3, [10, 10, 15, 15, 20], 2)


@pytest.mark.parametrize(("suffix", "pack"), [("gz", gzip.compress), ("bz2", bz2.compress), ("xz", lzma.compress)])
def test_compressed_files_and_damaged_ones(load, suffix, pack):
    packed = pack(CSV.encode())
    assert load(packed, f"t.csv.{suffix}").fingerprint == load(CSV).fingerprint
    for damaged in packed[:-30], packed[:40] + bytes(30) + packed[70:], b"plain":
        with pytest.raises(InputError, match=rf"t\.csv\.{suffix}: .*damaged"):
            load(damaged, f"t.csv.{suffix}")


def test_zip_excel_and_json(load, tmp_path):
    with zipfile.ZipFile(tmp_path / "t.zip", "w") as archive:
        archive.writestr("in/t.csv", CSV)
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        pd.DataFrame({"about": ["birds"]}).to_excel(book, sheet_name="Notes")
        ROWS.assign(tags=ROWS["tags"].str.join("|")).to_excel(book, sheet_name="Rows", startrow=2, index=False)
    ROWS.to_json(tmp_path / "t.jsonl", orient="records", lines=True)
    ROWS.to_json(tmp_path / "t.json", orient="records")
    for name in "t.zip", "t.xlsx", "t.jsonl", "t.json":
        assert load(None, name).fingerprint == load(CSV).fingerprint
    for name, content, message in ("t.xlsx", "x", "not a workbook"), ("t.jsonl", '{"a": 1}\n{"a"', "line 2: not valid"):
        with pytest.raises(InputError, match=message):
            load(content, name)


@pytest.mark.parametrize(
    "spell",
    [
        str,
        json.dumps,
        lambda tags: str(tuple(tags)),
        lambda tags: str(set(tags)),
        lambda tags: str(np.array(tags)),
        lambda tags: str(list(np.array(tags))),
        lambda tags: f"{{{','.join(tags)}}}",
        lambda tags: f"c({json.dumps(tags)[1:-1]})",
        lambda tags: "|".join(tags).replace("/", " > "),
        lambda tags: "|".join(tags).replace("/", "::"),
    ],
)
def test_printed_lists_and_other_path_marks(load, spell):
    assert shape(load(spelt(spell))) == EXPECTED


def test_labels_that_only_look_like_something_else(load):
    dataset = load("x,tags\n" + "1,[removed]\n2,NaN\n3,NA\n4,http://a.org/b\n" * 4)
    assert dataset.taxonomy.labels == ("NA", "[removed]", "http://a.org/b")
    assert {"'NaN' is read as no label.", "'NA' is read as a label; leave the cell empty for none."} < set(
        dataset.notes
    )
    with pytest.raises(InputError, match="joined by a space"):
        load(spelt(" ".join))


def by_number(tags):
    return str([NUMBERS[tag] for tag in tags])


def by_name(tags):
    return "|".join(tag.partition("/")[2] for tag in tags)


TURTLE = "@prefix s: <http://www.w3.org/2004/02/skos/core#> .\n" + "".join(
    [f'<http://a.org/{n}> s:prefLabel "{name.split("/")[-1]}"@en, "Tier {n}"@de .\n' for name, n in NUMBERS.items()]
    + [f"<http://a.org/{NUMBERS[child]}> s:broader <http://a.org/{NUMBERS[parent]}> .\n" for parent, child in EDGES]
)
OBO = """ontology: x\n\n[Term]\nid: 1\n\n[Term]\nid: 2\n\n[Term]\nid: 30\nalt_id: 3\nis_a: 1\n
[Term]\nid: 4\nis_obsolete: true\nreplaced_by: 40\n\n[Term]\nid: 40\nrelationship: BFO:0000050 1\n
[Term]\nid: 5\nrelationship: R:1 2\nrelationship: eats 1\n\n[Typedef]\nid: R:1\nname: part of\n"""


@pytest.mark.parametrize(
    ("spell", "taxonomy"),
    [
        (by_number, ("x.csv", "child,parent\n1,\n2,nan\n3,1.0\n4,1.0\n5,2.0\n")),
        (by_number, ("x.tsv", "child\tparent\n1\t\\N\n2\tNULL\n3\t1\n4\t1\n5\t2\n")),
        (by_name, ("x.csv", "parent,child\nbird@en,owl@en\nbird@en,jay@en\nfish@en,cod@en\n")),
        (by_name, ("x.taxonomy", "Root\tbird\tfish\nbird\towl\tjay\nfish\tcod\n")),
        (by_name, ("x.txt", "bird > owl\nbird > jay\nfish > cod\n")),
        ("|".join, ("x.txt", "bird > owl\nbird > jay\nfish > cod\n")),
        (by_number, ("x.txt", "# v1\n" + "".join(f"{n} - {p.replace('/', ' > ')}\n" for p, n in NUMBERS.items()))),
        (by_name, ("x.ttl", TURTLE)),
        (by_number, ("x.ttl", TURTLE)),
        (lambda tags: "|".join(f"http://a.org/{NUMBERS[tag]}" for tag in tags), ("x.ttl", TURTLE)),
        (by_number, ("x.obo", OBO)),
    ],
)
def test_taxonomy_files(load, spell, taxonomy):
    assert shape(load(spelt(spell), taxonomy=taxonomy)) == EXPECTED


def test_sparse_formats_stay_sparse(load, tmp_path):
    wide = sparse.csr_array((X.ravel(), np.tile([7, 10**6], 30).astype("i4"), np.arange(0, 61, 2, "i4")))
    truth = np.array([[n in map(NUMBERS.get, tags) for n in range(6)] for tags in TAGS], int)
    dump_svmlight_file(wide, truth, str(tmp_path / "t.svm"), multilabel=True)
    (tmp_path / "t.txt").write_text("30 1000001 6\n" + (tmp_path / "t.svm").read_text())
    for name, matrix in ("X", wide), ("Y", sparse.csr_array(truth)):
        sparse.save_npz(tmp_path / f"{name}.npz", matrix)
    for name in "t.svm", "t.txt", "X.npz":
        dataset = load(None, name, ("x.csv", "parent,child\n1,3\n1,4\n2,5\n"), label_column=None)
        assert shape(dataset) == EXPECTED
        assert sparse.issparse(Preparation.fit(dataset.train.features, dataset.schema)(dataset.test.features).blocks[0])


def test_fasttext(load):
    lines = "".join(f"{' '.join(f'__label__{tag}' for tag in tags)} the {tags[0][5:]}\n" for tags in TAGS)
    assert shape(load(lines, "t.train", label_column=None)) == (*EXPECTED[:3], 4)


def test_arff_with_meka_counts_keys_dates_escapes_and_many_sparse_numbers(load):
    header = "@relation 'x: -C -2'\n@attribute k key\n@attribute on date 'yyyy'\n@attribute s string\n"
    rows = "".join(f"k{n},2020,'one\\ntwo',{n % 2},1,\n" for n in range(9))
    text = f"{header}@attribute p {{0,1}}\n@attribute q {{0,1}}\n@data\n{rows}"
    dataset = load(text, "t.arff", label_column=None, ignore_columns="on")
    assert (dataset.taxonomy.labels, dataset.schema.id_column, measure(dataset).features) == (("p", "q"), "k", 2)
    with pytest.raises(InputError, match="line 3: 'on' is a date"):
        load(text, "t.arff", label_column=None)
    header = "@relation '-x -C 1'\n@attribute p {0,1}\n" + "".join(f"@attribute w{n} real\n" for n in range(3000))
    dataset = load(header + "@data\n" + "{0 1,5 2}\n{2999 1}\n" * 5, "t.arff", label_column=None)
    assert ([column.kind for column in dataset.schema.columns], measure(dataset).features) == (["sparse"], 2)


def test_vectors(load, tmp_path):
    frame = pd.DataFrame({"v": list(X), "tags": TAGS})
    frame.to_parquet(tmp_path / "t.parquet")
    for dataset in load(None, "t.parquet"), load(frame.to_csv(index=False)):
        assert dataset.fingerprint["test rows"] == load(CSV).fingerprint["test rows"]
    with pytest.raises(InputError, match="line 32: 'v' is a list of 3 numbers, where others have 2"):
        load(frame.to_csv(index=False) + "[1 2 3],['a']\n")


@pytest.mark.parametrize(("text", "words"), [("猫が好きです", {"猫が", "です"}), ("पीला दाना", {"पीला", "दाना"})])
def test_text_in_any_script(load, text, words):
    dataset = load("text,tags\n" + "".join(f"{text}{chr(0x4E00 + n)},{PATHS[n % 3]}\n" for n in range(30)))
    assert words < set(Preparation.fit(dataset.train.features, dataset.schema).steps["text"].idf)


def test_large_and_rare_numbers_keep_their_differences(load):
    rows = pd.DataFrame({"time": 1_700_000_000 + np.arange(1000) % 40, "rare": 5 * (np.arange(1000) == 7), "tags": "a"})
    dataset = load(rows.to_csv(index=False))
    features = whole(dataset).features
    encoded = Preparation.fit(features, dataset.schema, Recipe("quantile"))(features).dense()
    assert [len(set(column)) for column in encoded.T] == [40, 2]


def test_a_stray_quote_and_a_huge_cell(load):
    lines = [f"thing number {n},{PATHS[n % 3]}" for n in range(30)]
    lines[3], lines[8] = f'"{lines[3]}', lines[8].replace(",", '",')
    assert "lines 5 to 10 are read as one row" in load("\n".join(["text,tags", *lines])).notes[0]
    assert not [note for note in load(CSV + '1,2,"bird/owl|\nfish/cod"\n').notes if "lines" in note]
    with pytest.raises(InputError, match="line 2: a cell has more than the limit of 10,000,000"):
        load(f"text,tags\n{'x' * 11_000_000},a\n")
