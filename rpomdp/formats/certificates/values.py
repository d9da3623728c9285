"""Certificates that give a value, or a bias, to each position."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from posg.certificate import ValueCertificate
from posg.documents import known_keys
from posg.memoryless import BiasCertificate
from rpomdp.formats.certificates.beliefs import read_graph, write_graph
from rpomdp.formats.certificates.covers import read_steps, write_steps
from rpomdp.formats.certificates.names import Document, Names, Policies
from rpomdp.formats.columns import Columns, read_rows, write_rows, write_unweighted


def _position_columns(names: Names) -> Columns:
    """Nature's column holds one of its nodes or, on the agent's side, the number of a scenario."""
    return {"state": names.states, "nature": max(names.nature_nodes, names.scenarios), "node": names.agent_nodes}


def write_positions(names: Names, certificate: ValueCertificate) -> dict[str, Any]:
    columns = _position_columns(names)
    finite = np.isfinite(certificate.values)
    document = {
        "finite": write_rows(columns, certificate.positions[finite], certificate.values[finite].tolist()),
        "infinite": write_unweighted(columns, certificate.positions[~finite]),
    }
    if certificate.beliefs:
        document["beliefs"] = write_graph(names, certificate.beliefs)
    return document


def read_positions(names: Names, document: Document) -> ValueCertificate:
    known_keys(document, ("finite", "infinite", "beliefs"))
    columns = _position_columns(names)
    finite, values = read_rows(columns, document.get("finite"), required=["state"])
    infinite, _ = read_rows(columns, document.get("infinite"), required=["state"])
    return ValueCertificate(
        positions=np.concatenate([finite, infinite]),
        values=np.concatenate([values.astype(float), np.full(len(infinite), -math.inf)]),
        beliefs=read_graph(names, document["beliefs"]) if "beliefs" in document else None,
    )


def write_values(policies: Policies, certificate: ValueCertificate) -> dict[str, Any]:
    steps = write_steps(policies.model, certificate.steps)
    return write_positions(Names.of(policies), certificate) | {"steps": steps}


def read_values(policies: Policies, document: Document) -> ValueCertificate:
    known_keys(document, ("finite", "infinite", "steps", "beliefs"))
    read = read_positions(Names.of(policies), {key: value for key, value in document.items() if key != "steps"})
    return replace(read, steps=read_steps(policies.model, document))


def read_bias(policies: Policies, document: Document) -> BiasCertificate:
    read = read_values(policies, document)
    return BiasCertificate(read.positions, read.values, read.steps, read.beliefs)
