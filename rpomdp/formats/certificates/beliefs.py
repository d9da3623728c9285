"""Certificates that bound a best response in a POMDP: levels or a graph of beliefs, or a delay."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from posg.certificate import BeliefCertificate, BeliefGraph, BeliefLevel, DelayCertificate, ExactPart
from posg.documents import known_keys, sequence
from posg.errors import InputError, at, brief
from posg.numbers import Q
from rpomdp.formats.certificates.names import Document, Names, Policies
from rpomdp.formats.columns import Columns, read_real, read_rows, write_rows, write_unweighted

MAX_BELIEFS = 50_000_000


def write_beliefs(policies: Policies, certificate: BeliefCertificate) -> dict[str, Any]:
    return write_levels(Names.of(policies), certificate)


def read_beliefs(policies: Policies, document: Document) -> BeliefCertificate:
    return read_levels(Names.of(policies), document)


def write_delay(policies: Policies, certificate: DelayCertificate) -> dict[str, Any]:
    return {"delay": certificate.delay}


def read_delay(policies: Policies, document: Document) -> DelayCertificate:
    delay = known_keys(document, ("delay",)).get("delay")
    if type(delay) is not int:
        raise InputError(f"delay: expected a whole number, found {brief(delay)}")
    return DelayCertificate(delay)


def _entry_columns(names: Names) -> Columns:
    return {"belief": MAX_BELIEFS, "state": names.states, "node": names.nature_nodes}


def _choice_columns(names: Names) -> Columns:
    return {"source": MAX_BELIEFS, "action": names.actions}


def _link_columns(names: Names) -> Columns:
    return {**_choice_columns(names), "public": names.public, "reading": names.readings, "target": MAX_BELIEFS}


def write_levels(names: Names, certificate: BeliefCertificate) -> dict[str, Any]:
    entry_columns = _entry_columns(names)
    link_columns = _link_columns(names)
    levels = [
        {
            "beliefs": write_rows(entry_columns, level.entries, level.masses.astype(float).tolist()),
            "links": write_rows(link_columns, level.links, level.shares.astype(float).tolist()),
        }
        for level in certificate.levels
    ]
    return {"levels": levels}


def read_levels(names: Names, document: Document) -> BeliefCertificate:
    known_keys(document, ("levels",))
    entry_columns = _entry_columns(names)
    link_columns = _link_columns(names)
    levels = []
    for step, written in enumerate(sequence(document.get("levels"))):
        with at(f"level {step}"):
            level = known_keys(written, ("beliefs", "links"))
            entries, masses = read_rows(entry_columns, level.get("beliefs"), required=list(entry_columns))
            links, shares = read_rows(link_columns, level.get("links"), required=("source", "target"))
            levels.append(BeliefLevel(entries, masses.astype(float), links, shares.astype(float)))
    return BeliefCertificate(levels)


def read_all_beliefs(policies: Policies, document: Document) -> None:
    """With no certificate, the checker walks every belief that the agent can hold."""
    known_keys(document, ())


def write_graph(names: Names, graph: BeliefGraph) -> dict[str, Any]:
    return {
        "informed": graph.informed.tolist(),
        "entries": write_rows(_entry_columns(names), graph.entries, graph.masses.tolist()),
        "values": graph.values.tolist(),
        "nodes": graph.nodes.tolist(),
        "proved": write_unweighted(_choice_columns(names), graph.proved),
        "links": write_rows(_link_columns(names), graph.links, graph.shares.tolist()),
    } | ({"exact": _write_exact_part(names, graph.exact)} if graph.exact else {})


def read_graph(names: Names, value: object) -> BeliefGraph:
    document = known_keys(value, ("informed", "entries", "values", "nodes", "proved", "links", "exact"))

    def numbers(name: str) -> np.ndarray:
        return np.array([read_real(number) for number in sequence(document.get(name))])

    entry_columns = _entry_columns(names)
    choice_columns = _choice_columns(names)
    entries, masses = read_rows(entry_columns, document.get("entries"), required=list(entry_columns))
    proved, _ = read_rows(choice_columns, document.get("proved"), required=list(choice_columns))
    links, shares = read_rows(_link_columns(names), document.get("links"), required=["target"])
    return BeliefGraph(
        informed=numbers("informed"),
        entries=entries,
        masses=masses.astype(float),
        values=numbers("values"),
        nodes=numbers("nodes").clip(-1, 2**40).astype(int),
        proved=proved,
        links=links,
        shares=shares.astype(float),
        exact=_read_exact_part(names, document["exact"]) if "exact" in document else None,
    )


def _write_exact_part(names: Names, exact: ExactPart) -> dict[str, Any]:
    def by_row(numbers: Mapping[int, Q]) -> dict[str, Any]:
        return {"row": list(numbers), "weight": [str(number) for number in numbers.values()]}

    pairs = write_unweighted(_choice_columns(names), exact.pairs)
    return {"pairs": pairs, "masses": by_row(exact.masses), "shares": by_row(exact.shares)}


def _read_exact_part(names: Names, value: object) -> ExactPart:
    document = known_keys(value, ("pairs", "masses", "shares"))

    def by_row(name: str) -> dict[int, Q]:
        rows, numbers = read_rows({"row": 2**40}, document.get(name), required=["row"])
        return dict(zip(rows[:, 0].tolist(), map(Q, numbers.tolist())))

    columns = _choice_columns(names)
    pairs, _ = read_rows(columns, document.get("pairs"), required=list(columns))
    return ExactPart(pairs, by_row("masses"), by_row("shares"))
