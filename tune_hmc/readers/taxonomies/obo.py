"""OBO ontologies."""

from pathlib import Path

from tune_hmc.readers.taxonomies.graph import Graph
from tune_hmc.support.errors import InputError
from tune_hmc.support.files import open_text

RELATIONS = {"is_a", "part_of", "part of", "BFO:0000050"}  # along which the Gene Ontology's annotations propagate


def read(path: Path) -> Graph:
    import obonet

    try:
        with open_text(path) as file:
            terms = obonet.read_obo(file, ignore_obsolete=False)
    except UnicodeDecodeError:
        raise
    except (ValueError, KeyError) as error:
        raise InputError(f"{path}: not valid OBO: {error}") from error
    kinds = terms.graph["typedefs"]
    relations = RELATIONS | {kind["id"] for kind in kinds if RELATIONS & {kind.get("name"), *kind.get("xref", ())}}
    live = {term: tags for term, tags in terms.nodes(data=True) if tags.get("is_obsolete") != "true"}
    aliases = {
        term: tags["replaced_by"][0] for term, tags in terms.nodes(data=True) if len(tags.get("replaced_by", ())) == 1
    }
    aliases |= {old: term for term, tags in terms.nodes(data=True) for old in tags.get("alt_id", ())}
    labels = live.keys() - aliases.keys()
    edges = [(parent, child) for child, parent, kind in terms.edges(keys=True) if kind in relations]
    quoted = ((term, text) for term in live for text in [live[term].get("def", ""), *live[term].get("synonym", ())])
    descriptions = [(term, text.split('"')[1]) for term, text in quoted if '"' in text]
    names = {term: live[term]["name"] for term in labels if "name" in live[term]}
    return Graph.of_terms(labels, edges, [names], aliases, [*names.items(), *descriptions])
