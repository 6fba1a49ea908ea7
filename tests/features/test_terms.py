from collections import Counter

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer

from tune_hmc import load_dataset
from tune_hmc.features.preparation import Preparation
from tune_hmc.features.terms import Sequences, Terms
from tune_hmc.features.text import Counted, Text
from tune_hmc.learners.device import CPU
from tune_hmc.spaces.hyperparameters import PLAIN, CommonHyperparameters
from tune_hmc.training.phases import phase_data

texts = st.lists(st.text("abÉé  .\n", max_size=25), max_size=5).map(lambda some: pd.Series([*some, "ab ba ab"]))


@given(texts, st.integers(1, 3))
def test_phrases_are_counted_as_by_scikit_learn(column, longest):
    (counts,), theirs = Terms(column).of_kinds(longest, 0), CountVectorizer(ngram_range=(1, longest))
    assert np.array_equal(counts.matrix.toarray(), theirs.fit_transform(column).toarray())
    assert counts.spell(np.arange(counts.matrix.shape[1])) == list(theirs.get_feature_names_out())


@given(texts, st.integers(2, 5))
def test_pieces_are_those_of_each_token_between_spaces(column, longest):
    _, counts = Terms(column).of_kinds(1, longest)
    names = counts.spell(np.arange(counts.matrix.shape[1]))
    assert names == sorted(names)
    for text, row in zip(column, counts.matrix.toarray(), strict=True):
        padded = [f" {token} " for token in text.lower().split()]
        pieces = ("#" + p[at : at + n] for p in padded for n in range(2, longest + 1) for at in range(len(p) - n + 1))
        assert {name: uses for name, uses in zip(names, row, strict=True) if uses} == Counter(pieces)


@given(texts, texts)
def test_only_the_training_rows_shape_the_features(training, others):
    terms, n_training = Terms(pd.concat([training, others])), len(training)
    text = Text.fit(Counted(terms, np.arange(n_training)), CommonHyperparameters(word_ngrams=2).recipe)
    expected = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True).fit(training).transform(others).toarray()
    assert text.select(Counted(terms, slice(n_training, None))).toarray() == pytest.approx(expected, abs=1e-6)
    assert Preparation(steps={"text": text})(others.to_frame("text")).dense() == pytest.approx(expected, abs=1e-6)


def test_label_names_are_trained_on_and_never_scored(tmp_path):
    rows = [{"text": f"a {word} seen on day {day}", "labels": word} for day in range(20) for word in ("owl", "cod")]
    pd.DataFrame(rows).to_csv(tmp_path / "rows.csv", index=False)
    (tmp_path / "names.csv").write_text("label,name\nowl,night bird\nelk,deer\n")
    plain, named = (
        load_dataset(tmp_path / "rows.csv", label_column="labels", **keys)
        for keys in ({}, {"label_names": tmp_path / "names.csv"})
    )
    for phase in "search", "final":
        before, after = (phase_data(dataset, phase, PLAIN, CPU) for dataset in (plain, named))
        assert before.training.n_names == 2  # the labels' own words
        assert (len(after.training), len(after.held_out)) == (len(before.training) + 2, len(before.held_out))
        assert after.training.features.width == before.training.features.width + 3
        assert [named.taxonomy.labels[label] for label in after.training.labels[-4:].indices] == [
            "cod",
            "elk",
            "owl",
            "owl",
        ]


def titled(folder):
    rows = [
        {"title": f"On the {word}", "body": f"One {other} was seen near a {word} on day {day}", "labels": word}
        for day in range(20)
        for word, other in [("owl", "vole"), ("cod", "crab")]
    ]
    pd.DataFrame(rows).to_csv(folder / "rows.csv", index=False)
    return load_dataset(folder / "rows.csv", label_column="labels", text_columns=["title", "body"])


@pytest.mark.parametrize(("much_text", "by_themselves"), [(10**6, ["title", "body"]), (500, ["title"]), (0, [])])
def test_pooled_texts_share_their_words(tmp_path, monkeypatch, much_text, by_themselves):
    monkeypatch.setattr("tune_hmc.features.preparation.MUCH_TEXT", much_text)
    dataset = titled(tmp_path)
    data = phase_data(dataset, "search", PLAIN._replace(pool_texts=True, char_ngrams=3, label_names=False), CPU)
    train, valid = (split.features["title"] + " " + split.features["body"] for split in (dataset.train, dataset.valid))
    pooled = TfidfVectorizer(sublinear_tf=True).fit(train).transform(valid).toarray()
    own, last = np.hsplit(data.held_out.features.dense(), [data.preparation.width - pooled.shape[1]])
    assert list(data.preparation.steps) == by_themselves
    assert last == pytest.approx(pooled, abs=1e-6)
    assert np.square(own).sum(axis=1) == pytest.approx(2 * 0.5**2 * len(by_themselves))  # words, and pieces
    saved = Preparation.model_validate_json(data.preparation.model_dump_json())
    assert saved(dataset.valid.features).dense() == pytest.approx(data.held_out.features.dense(), abs=1e-6)


def test_a_final_run_uses_the_counts_of_the_trials(tmp_path, monkeypatch):
    dataset, n_counted = titled(tmp_path), []
    without_test = dataset.without_test()
    phase_data(without_test, "search", PLAIN, CPU)
    count = Sequences.of_tokens
    monkeypatch.setattr(Sequences, "of_tokens", lambda texts: n_counted.append(len(texts)) or count(texts))
    phase_data(dataset, "final", PLAIN, CPU)
    assert n_counted == [len(dataset.test)] * 2
