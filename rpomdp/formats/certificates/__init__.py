"""Each kind of certificate as a document. A new kind is a writer, a reader and a line in `FORMATS`.

Its modules:

    names        what the numbers in a certificate refer to
    covers       covers of U, and the certificates that consist of them
    beliefs      levels and graphs of beliefs, and delays
    values       a value or a bias for each position
    response     nature's best response to a controller
    points       the lists of a game on points; its proof is a certificate of any kind, so it is read here
    pure         the best deterministic policy
    partitions   all memoryless policies
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Literal, NamedTuple

from posg.certificate import (
    AffineCertificate,
    BeliefCertificate,
    DelayCertificate,
    DynamicCertificate,
    NestedCertificate,
    PointsCertificate,
    ResponseCertificate,
    ValueCertificate,
)
from posg.documents import known_keys, table
from posg.errors import InputError, brief, unknown
from posg.memoryless import BiasCertificate, PartitionCertificate
from posg.pure import PureCertificate
from posg.question import ORDERS, Question
from rpomdp.formats.certificates.beliefs import read_all_beliefs, read_beliefs, read_delay, write_beliefs, write_delay
from rpomdp.formats.certificates.covers import (
    read_affine,
    read_dynamic,
    read_nested,
    write_affine,
    write_dynamic,
    write_nested,
)
from rpomdp.formats.certificates.names import Document, Policies
from rpomdp.formats.certificates.partitions import read_partition, write_partition
from rpomdp.formats.certificates.points import read_factors, write_factors
from rpomdp.formats.certificates.pure import read_pure, write_pure
from rpomdp.formats.certificates.response import read_response, write_response
from rpomdp.formats.certificates.values import read_bias, read_values, write_values
from rpomdp.formats.policies import read_nature, write_nature

Side = Literal["agent", "nature"]
Horizon = Literal["finite", "infinite"]


class CertificateFormat(NamedTuple):
    """How one kind of certificate is saved. `write` and `read` deal with all its keys but `kind`."""

    kind: str
    certificate_type: type
    sides: tuple[Side, ...]  # the players whose policy it can go with
    horizons: tuple[Horizon, ...]
    write: Callable[[Policies, Any], dict[str, Any]]
    read: Callable[[Policies, Document], Any]


def write_certificate(policies: Policies, certificate: object) -> dict[str, Any]:
    """The document of a certificate of any kind."""
    [entry] = (entry for entry in FORMATS if type(certificate) is entry.certificate_type)
    return {"kind": entry.kind, **entry.write(policies, certificate)}


def read_certificate(policies: Policies, question: Question, side: Side, document: object) -> Any:
    """A certificate of a kind that fits the question and the side. Nothing here checks what it proves."""
    keys = dict(table(document))
    kind = keys.pop("kind", None)
    horizon = "infinite" if question.horizon is None else "finite"
    fitting = [entry for entry in FORMATS if side in entry.sides and horizon in entry.horizons]
    for entry in fitting:
        if entry.kind == kind:
            return entry.read(policies, keys)
    expected = " or ".join(repr(entry.kind) for entry in fitting)
    raise InputError(f"kind: expected {expected}, found {brief(kind)}")


def _write_points(policies: Policies, certificate: PointsCertificate) -> dict[str, Any]:
    inner = Policies(replace(policies.agent, model=certificate.policy.model), certificate.policy)
    return {
        "stickiness": certificate.stickiness,
        "order": certificate.order,
        "lists": write_factors(policies.model, certificate.factors),
        "policy": write_nature(certificate.policy),
        "proof": write_certificate(inner, certificate.proof),
    }


def _read_points(policies: Policies, document: Document) -> PointsCertificate:
    """The policy and its proof name the states of the game on the points, so that game is built here."""
    from posg.checker.points.game import PointsGame

    known_keys(document, ("stickiness", "order", "lists", "policy", "proof"))
    if document.get("order") not in ORDERS:
        raise unknown("order", document.get("order"), ORDERS)
    if table(document.get("proof")).get("kind") == "points":
        raise InputError("proof: expected beliefs or values")
    question = Question(0, document.get("stickiness"), document["order"], "all")  # type: ignore[arg-type]
    factors = read_factors(policies.model, document.get("lists"))
    model = PointsGame(policies.model, question, factors).model
    policy = read_nature(model, document.get("policy"))
    inner = Policies(replace(policies.agent, model=model), policy)
    proof = read_certificate(inner, question, "nature", document["proof"])
    return PointsCertificate(question.stickiness, question.order, factors, policy, proof)


FORMATS = (
    CertificateFormat("afresh", DynamicCertificate, ("agent",), ("finite",), write_dynamic, read_dynamic),
    CertificateFormat("nested", NestedCertificate, ("agent",), ("finite",), write_nested, read_nested),
    CertificateFormat("beliefs", BeliefCertificate, ("nature",), ("finite",), write_beliefs, read_beliefs),
    CertificateFormat("delay", DelayCertificate, ("nature",), ("finite",), write_delay, read_delay),
    CertificateFormat("all beliefs", type(None), ("nature",), ("finite",), lambda *_: {}, read_all_beliefs),
    CertificateFormat(
        "values", ValueCertificate, ("agent", "nature"), ("finite", "infinite"), write_values, read_values
    ),
    CertificateFormat(
        "response", ResponseCertificate, ("agent",), ("finite", "infinite"), write_response, read_response
    ),
    CertificateFormat("affine", AffineCertificate, ("agent",), ("finite", "infinite"), write_affine, read_affine),
    CertificateFormat(
        "pure",
        PureCertificate,
        ("nature",),
        ("finite",),
        lambda policies, certificate: write_pure(policies.model, certificate),
        lambda policies, document: read_pure(policies.model, document),
    ),
    CertificateFormat("points", PointsCertificate, ("nature",), ("finite", "infinite"), _write_points, _read_points),
    CertificateFormat("bias", BiasCertificate, ("agent",), ("infinite",), write_values, read_bias),
    CertificateFormat(
        "partition",
        PartitionCertificate,
        ("nature",),
        ("infinite",),
        lambda policies, certificate: write_partition(policies.nature, certificate),
        lambda policies, document: read_partition(policies.nature, document),
    ),
)
