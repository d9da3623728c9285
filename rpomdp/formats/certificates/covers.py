"""Covers of U, and the certificates that consist of them: dynamic, nested and affine."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from posg.certificate import AffineCertificate, Cover, DynamicCertificate, LeaningCover, NestedCertificate
from posg.documents import known_keys, lookup, sequence, table
from posg.errors import InputError, brief
from posg.model import Model
from posg.numbers import rational
from rpomdp.formats.certificates.names import Document, Policies, variable_numbers
from rpomdp.formats.columns import read_real

MAX_COVER_DEPTH = 400


def write_cover(model: Model, cover: Cover) -> dict[str, Any]:
    document: dict[str, Any] = {}
    if cover.variable is not None:
        below, above = (write_cover(model, side) for side in cover.sides)
        document = {"cut": model.uncertainty.names[cover.variable], "at": str(cover.at), "below": below, "above": above}
    later = {signal: written for signal, own in cover.then.items() if (written := write_cover(model, own))}
    if later:
        document["then"] = later
    return document


def read_cover(variables: Mapping[str, int], value: object, depth: int = 0) -> Cover:
    if depth > MAX_COVER_DEPTH:
        raise InputError(f"a cover is limited to {MAX_COVER_DEPTH} levels")
    if value is None:
        raise InputError("the cover of U has a hole")
    document = known_keys(value, ("cut", "at", "below", "above", "then"))
    later = {signal: read_cover(variables, own, depth + 1) for signal, own in table(document.get("then", {})).items()}
    if set(document) <= {"then"}:
        return Cover(then=later)
    if "below" not in document or "above" not in document:
        raise InputError(f"the cover of U has a hole: the cut of {brief(document.get('cut'))} lacks a side")
    sides = tuple(read_cover(variables, document[side], depth + 1) for side in ("below", "above"))
    return Cover(lookup("variable", document.get("cut"), variables), rational(document.get("at")), sides, later)


def write_steps(model: Model, steps: Mapping[int, Cover]) -> dict[str, Any]:
    return {model.states[state]: write_cover(model, cover) for state, cover in steps.items()}


def read_steps(model: Model, document: Document) -> dict[int, Cover]:
    variables = variable_numbers(model)
    states = {name: number for number, name in enumerate(model.states)}
    covers = table(document.get("steps", {}))
    return {lookup("state", name, states): read_cover(variables, cover) for name, cover in covers.items()}


def write_dynamic(policies: Policies, certificate: DynamicCertificate) -> dict[str, Any]:
    model = policies.model
    return {"cover": write_cover(model, certificate.regions), "steps": write_steps(model, certificate.steps)}


def read_dynamic(policies: Policies, document: Document) -> DynamicCertificate:
    known_keys(document, ("cover", "steps"))
    regions = read_cover(variable_numbers(policies.model), document.get("cover"))
    return DynamicCertificate(regions, read_steps(policies.model, document))


def write_nested(policies: Policies, certificate: NestedCertificate) -> dict[str, Any]:
    return {"cover": write_cover(policies.model, certificate.first)}


def read_nested(policies: Policies, document: Document) -> NestedCertificate:
    known_keys(document, ("cover",))
    return NestedCertificate(read_cover(variable_numbers(policies.model), document.get("cover")))


def write_affine(policies: Policies, certificate: AffineCertificate) -> dict[str, Any]:
    model = policies.model

    def named(variables: frozenset[int]) -> list[str]:
        return [model.uncertainty.names[variable] for variable in sorted(variables)]

    return {
        "variables": named(certificate.variables),
        "slack": certificate.slack,
        "sweeps": certificate.sweeps,
        "covers": [
            {"stuck": named(stuck), "cover": write_cover(model, cover), "leans": leans.tolist()}
            for stuck, (cover, leans) in certificate.covers.items()
        ],
    }


def read_affine(policies: Policies, document: Document) -> AffineCertificate:
    known_keys(document, ("variables", "slack", "sweeps", "covers"))
    variables = variable_numbers(policies.model)

    def numbered(names: object) -> frozenset[int]:
        return frozenset(lookup("variable", name, variables) for name in sequence(names))

    covers = {}
    for written in sequence(document.get("covers")):
        own = known_keys(written, ("stuck", "cover", "leans"))
        leans = [[read_real(lean) for lean in sequence(row)] for row in sequence(own.get("leans"))]
        if len(set(map(len, leans))) != 1:
            raise InputError("leans: expected rows of one length")
        covers[numbered(own.get("stuck"))] = LeaningCover(read_cover(variables, own.get("cover")), np.array(leans))
    sweeps = int(read_real(document.get("sweeps")))
    return AffineCertificate(numbered(document.get("variables")), read_real(document.get("slack")), sweeps, covers)
