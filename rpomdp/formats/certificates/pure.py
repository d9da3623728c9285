"""The certificate for the best deterministic policy, as a document."""

from collections.abc import Mapping, Sequence
from typing import Any

from posg.documents import known_keys, sequence
from posg.errors import InputError, at, brief, unknown
from posg.model import Model
from posg.numbers import rational
from posg.pure import Mixture, PureCertificate, Split
from rpomdp.formats.policies import read_nature, write_nature


def write_pure(model: Model, certificate: PureCertificate) -> dict[str, Any]:
    def written(entry: Split | Mixture) -> dict[str, Any]:
        if isinstance(entry, Split):
            return {"split": [_names(model)[place % 3][part] for place, part in enumerate(entry.history)]}
        return {"natures": list(entry.weights), "weights": list(map(str, entry.weights.values()))}

    return {"others": list(map(write_nature, certificate.others)), "tree": list(map(written, certificate.tree))}


def read_pure(model: Model, value: Mapping[str, Any]) -> PureCertificate:
    document = known_keys(value, ("others", "tree"))
    with at("others"):
        others = [read_nature(model, policy) for policy in sequence(document.get("others"))]
    numbers = [{name: number for number, name in enumerate(names)} for names in _names(model)]
    with at("tree"):
        return PureCertificate(others, [_read_entry(numbers, entry) for entry in sequence(document.get("tree"))])


def _names(model: Model) -> list[Sequence[str]]:
    """Those of the parts of a history, which repeat in this order."""
    return [model.public.names, model.agent.names, model.actions]


def _read_entry(numbers: Sequence[Mapping[str, int]], value: object) -> Split | Mixture:
    entry = known_keys(value, ("split", "natures", "weights"))
    if entry.keys() == {"split"}:
        history = []
        for place, name in enumerate(sequence(entry["split"])):
            if not isinstance(name, str) or name not in numbers[place % 3]:
                raise unknown("label or action", name, numbers[place % 3])
            history.append(numbers[place % 3][name])
        return Split(tuple(history))
    natures, weights = sequence(entry.get("natures")), sequence(entry.get("weights"))
    if "split" in entry or len(natures) != len(weights) or not all(type(number) is int for number in natures):
        raise InputError(f"expected a split, or the numbers of some natures with a weight each, found {brief(value)}")
    return Mixture(dict(zip(natures, map(rational, weights))))
