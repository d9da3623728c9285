"""The certificate of a bound on all memoryless policies, as a document."""

from collections.abc import Mapping
from typing import Any

from posg.arrays import Array
from posg.documents import known_keys, sequence
from posg.errors import InputError, at, brief
from posg.memoryless import GRID, PartitionCertificate
from posg.policy import NaturePolicy
from rpomdp.formats.columns import Columns, read_rows, read_weights, write_rows, write_unweighted


def _columns(nature: NaturePolicy) -> dict[str, Columns]:
    """By key of the document: the positions, the cuts, and nature's best responses."""
    nodes = nature.nodes + len(nature.assignments)  # with those that keep an assignment for good
    return {
        "spots": {"state": nature.model.states, "reading": nature.model.agent.names},
        "cuts": {"cell": GRID, "choice": GRID, "at": GRID + 1},
        "replies": {"node": nodes, "other": nodes},
        "lotteries": {"cell": GRID},
    }


def write_partition(nature: NaturePolicy, certificate: PartitionCertificate) -> dict[str, Any]:
    columns = _columns(nature)
    document = {
        "average": certificate.average,
        "spots": write_unweighted(columns["spots"], certificate.positions),
        "cuts": write_unweighted(columns["cuts"], certificate.cuts),
        "replies": write_rows(columns["replies"], certificate.responses, certificate.mixtures.tolist()),
        "values": certificate.values.ravel().tolist(),
    }
    if certificate.lotteries:
        cell, weight = certificate.lotteries
        document["lotteries"] = write_rows(columns["lotteries"], cell[:, None], weight.tolist())
    return document


def read_partition(nature: NaturePolicy, document: Mapping[str, Any]) -> PartitionCertificate:
    columns = _columns(nature)
    known_keys(document, ("average", *columns, "values"))
    average = document.get("average")
    if not isinstance(average, bool):
        raise InputError(f"average: expected true or false, found {brief(average)}")

    def rows(key: str) -> tuple[Array, Array]:
        with at(key):
            return read_rows(columns[key], document.get(key), required=list(columns[key]))

    positions, _ = rows("spots")
    cuts, _ = rows("cuts")
    responses, mixtures = rows("replies")
    with at("values"):
        values = read_weights(sequence(document.get("values"))).astype(float)
        pairs = len(responses) * len(positions)
        if not pairs or not len(values) or len(values) % pairs:
            raise InputError("expected as many numbers for each cell and position")
    by_cell = values.reshape(len(responses), len(positions), -1)
    lotteries = None
    if "lotteries" in document:
        cell, weight = rows("lotteries")
        lotteries = cell[:, 0], weight.astype(float)
    return PartitionCertificate(average, positions, cuts, responses, mixtures.astype(float), by_cell, lotteries)
