import bz2

import networkx as nx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tune_hmc import InputError, load_dataset
from tune_hmc.readers.extraction import break_cycles, cut_out, extract

BASE = "http://dbpedia.org/resource/"
EDGES = [("Top", "Law"), ("Law", "AC/DC"), ("AC/DC", "Law"), ("Law", "Rare"), ("AC/DC", "Deep"), ("Deep", "Too_deep"),
         ("Elsewhere", "Law")]  # fmt: skip
ITEMS = {f"=i{n}": category for n, category in enumerate(["Law", "AC/DC", "Deep", "Too_deep"] * 5 + ["Rare"])}


@pytest.fixture
def sources(tmp_path):
    broader, subject = "http://www.w3.org/2004/02/skos/core#broader", "http://purl.org/dc/terms/subject"
    graph = [f"<{BASE}Category:{child}> <{broader}> <{BASE}Category:{parent}> ." for parent, child in EDGES]
    (tmp_path / "graph.ttl.bz2").write_bytes(bz2.compress("\n".join(["# started", *graph]).encode()))
    assignments = (f"<{BASE}{item}> <{subject}> <{BASE}Category:{category}> .\n" for item, category in ITEMS.items())
    (tmp_path / "items.nt").write_text("".join(assignments))
    texts = (f'<{BASE}{item}> <http://dbpedia.org/ontology/abstract> {text} .\n' for item in ITEMS
             for text in ('"nein"@de', r'"a \"caf\u00E9\",\nopen"@en'))  # fmt: skip
    (tmp_path / "texts.nt").write_text("".join(texts))
    return [tmp_path / name for name in ("graph.ttl.bz2", "items.nt", "texts.nt", "out")]


def test_the_result_is_a_dataset(sources):
    made = extract(*sources, start=f"{BASE}Category:Top", max_hops=3, min_items=3)
    assert (made.n_items, made.dropped_edges) == (16, [("AC/DC", "Law")])
    dataset = load_dataset(sources[-1])
    assert dataset.taxonomy.named_edges == [("Law", "AC/DC"), ("AC/DC", "Deep")]
    assert sum(split.labels.sum(axis=0) for split in dataset.splits.values()).tolist() == [16, 10, 5]
    assert set(dataset.train.features["text"]) == {'a "café",\nopen'}
    with pytest.raises(InputError, match="exists"):
        extract(*sources, start="Top", max_hops=3, min_items=3)


@pytest.mark.parametrize(("start", "min_items", "message"), [("Nope", 1, "--start"), ("Top", 99, "has 99 items")])
def test_an_empty_result_is_explained(sources, start, min_items, message):
    with pytest.raises(InputError, match=message):
        extract(*sources, start=start, max_hops=3, min_items=min_items)


@given(st.lists(st.tuples(*[st.sampled_from("sabcdef")] * 2), max_size=25), st.integers(1, 4))
def test_breaking_cycles_keeps_every_node_as_near_as_it_was(edges, max_hops):
    whole = nx.DiGraph([("s", "a"), *edges])
    hops = nx.single_source_shortest_path_length(whole, "s", max_hops)
    graph = cut_out(lambda: iter(whole.edges), "s", max_hops)
    dropped = break_cycles(graph)
    assert nx.is_directed_acyclic_graph(graph)
    assert nx.single_source_shortest_path_length(graph, "s") == hops
    assert {*graph.edges, *dropped} == set(whole.subgraph(hops).edges)
    assert all(nx.has_path(whole, child, parent) for parent, child in dropped)
