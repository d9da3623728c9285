"""The certificate of nature's best response to a controller, which bounds the value of nature's POMDP."""

from typing import Any

from posg.certificate import BeliefCertificate, DelayCertificate, ResponseCertificate, ValueCertificate
from posg.documents import known_keys, lookup, sequence, table
from posg.errors import at, unknown
from posg.numbers import rational
from posg.question import ORDERS, SIGHTS
from rpomdp.formats.certificates.beliefs import MAX_BELIEFS, read_delay, read_levels, write_delay, write_levels
from rpomdp.formats.certificates.names import Document, Names, Policies, variable_numbers
from rpomdp.formats.certificates.values import read_positions, write_positions

# Nature's POMDP has numbers and no names. Only the checker builds it, and knows their true range.
_NUMBERS = Names(MAX_BELIEFS, MAX_BELIEFS, 1, MAX_BELIEFS, 1, 0, 0)


def write_response(policies: Policies, certificate: ResponseCertificate) -> dict[str, Any]:
    variables = policies.model.uncertainty.names
    document: dict[str, Any] = {
        "order": certificate.order,
        "nature_sees": certificate.nature_sees,
        "cuts": {variables[variable]: list(map(str, at)) for variable, at in certificate.cuts.items()},
    }
    if isinstance(certificate.beliefs, DelayCertificate):
        return document | write_delay(policies, certificate.beliefs)
    if isinstance(certificate.beliefs, BeliefCertificate):
        return document | {"beliefs": write_levels(_NUMBERS, certificate.beliefs)}
    return document | {"values": write_positions(_NUMBERS, certificate.beliefs)}


def read_response(policies: Policies, document: Document) -> ResponseCertificate:
    proof = next((key for key in ("delay", "values") if key in document), "beliefs")
    known_keys(document, ("order", "nature_sees", "cuts", proof))
    for key, known in (("order", ORDERS), ("nature_sees", SIGHTS)):
        if document.get(key) not in known:
            raise unknown(key, document.get(key), known)
    variables = variable_numbers(policies.model)
    with at("cuts"):
        written = table(document.get("cuts", {})).items()
        cuts = {lookup("variable", name, variables): tuple(map(rational, sequence(own))) for name, own in written}
    beliefs: BeliefCertificate | DelayCertificate | ValueCertificate
    if proof == "delay":
        beliefs = read_delay(policies, {proof: document[proof]})
    elif proof == "values":
        beliefs = read_positions(_NUMBERS, table(document["values"]))
    else:
        beliefs = read_levels(_NUMBERS, table(document.get("beliefs")))
    return ResponseCertificate(document["order"], document["nature_sees"], beliefs, cuts)
