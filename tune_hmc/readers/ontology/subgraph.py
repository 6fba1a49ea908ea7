"""The part of a category graph below a start node, without its cycles."""

from collections.abc import Callable

import networkx as nx

from tune_hmc.data.taxonomy import MAX_LABELS
from tune_hmc.errors import InputError
from tune_hmc.readers.ontology.sources import Pairs


def cut_out(edges: Callable[[], Pairs], start: str, max_hops: int) -> nx.DiGraph:
    """One pass over the edges per hop, so that only the subgraph is ever in memory. Nodes get their `hop`."""
    graph = nx.DiGraph()
    graph.add_node(start, hop=0)
    for hop in range(max_hops + 1):
        frontier = {node for node, distance in graph.nodes(data="hop") if distance == hop}
        for parent, child in edges() if frontier else ():
            if parent in frontier and child not in graph and hop < max_hops:
                graph.add_node(child, hop=hop + 1)
            if parent in frontier and child in graph:
                graph.add_edge(parent, child)
        if len(graph) > MAX_LABELS:
            raise InputError(f"{hop + 1} hops reach {len(graph):,} categories; the limit is {MAX_LABELS:,}")
    return graph


def break_cycles(graph: nx.DiGraph) -> list[tuple[str, str]]:
    """Drop, of each cycle, the edge that leads furthest back towards the start. Gives the dropped edges.

    Such an edge never leads one hop further out, so every node stays as near to the start as it was.
    """
    hop = dict(graph.nodes(data="hop"))
    dropped = list(nx.selfloop_edges(graph))
    graph.remove_edges_from(dropped)
    for component in [nodes for nodes in nx.strongly_connected_components(graph) if len(nodes) > 1]:
        tangle = nx.DiGraph(sorted(graph.subgraph(component).edges))
        while not nx.is_directed_acyclic_graph(tangle):
            edge = max(nx.find_cycle(tangle), key=lambda edge: (hop[edge[0]] - hop[edge[1]], edge))
            tangle.remove_edge(*edge)
            dropped.append(edge)
    graph.remove_edges_from(dropped)
    return sorted(dropped)
