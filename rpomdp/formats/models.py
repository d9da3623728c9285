"""Model files of every format, the options that shape a model, and the examples that ship with the package."""

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from posg.documents import key, known_keys, read_range, sequence, table, without_collection
from posg.errors import InputError, at, brief, unknown
from posg.model import Model
from posg.numbers import plain, rational
from posg.reading import read_model
from posg.writing import write_model
from rpomdp.formats.cassandra import read_cassandra
from rpomdp.formats.cassandra_writing import cassandra_text
from rpomdp.formats.drn import drn_text
from rpomdp.formats.files import PathLike, read_document, read_text, write_document, write_text
from rpomdp.scenarios import joined
from rpomdp.widening import WIDENINGS, widened

EXAMPLES = Path(__file__).parent.parent / "examples"
MODEL_SUFFIXES = (".toml", ".json", ".pomdp", ".drn")  # those that `save_model` writes
PRISM_SUFFIXES = (".prism", ".nm", ".pm")
READING_OPTIONS = ("constants", "property", "variables")
ModelLike = Model | PathLike | Mapping[str, Any]


def examples() -> list[str]:
    """The names of the shipped models."""
    return sorted(path.stem for path in EXAMPLES.glob("*.toml"))


def load_model(source: ModelLike, /, **shaping: Any) -> Model:
    """A model from a file, from the name of a shipped example, or from a dict with the keys of a model file.

    The ending gives the format: .toml, .json, .pomdp, .prism (or .nm, .pm) or .drn. The options are

    - `variables={"p": [0.1, 0.2]}`: the range of a variable or of a PRISM parameter;
    - `constants={"N": 4}` and `property='Rmin=? [F "goal"]'`, for PRISM and DRN;
    - one of `widen`, `widen_relative`, `widen_l1` and `widen_ratio`: uncertainty around the probabilities;
    - or `scenarios=[other, ...]`: further models that nature may pick.

    `model.shaping` records them, with the further models in full, so `load_model(source, **model.shaping)` makes
    the same model again.
    """
    shaping = _checked(shaping)
    with without_collection():
        if isinstance(source, Model):
            return _shaped_further(source, shaping)
        if isinstance(source, Mapping):
            return _shaped(_from_document(source, shaping), shaping, {})
        if not isinstance(source, str | os.PathLike) or "\0" in str(source):
            raise InputError(f"expected a model, a path or a dict, found {brief(source)}")
        with at(source):
            return _shaped(_from_file(source, shaping), shaping, {})


def save_model(model: Model, path: PathLike) -> None:
    """Write the format that the ending names: .toml, .json, .pomdp or .drn."""
    suffix = Path(path).suffix.lower()
    if suffix in (".toml", ".json"):
        write_document(path, write_model(model))
        return
    with at(path):
        if suffix not in MODEL_SUFFIXES:
            raise InputError(f"the name of a model file must end in one of {', '.join(MODEL_SUFFIXES)}")
        text = cassandra_text(model) if suffix == ".pomdp" else drn_text(model)
    write_text(path, text)


def _checked(shaping: Mapping[str, Any]) -> dict[str, Any]:
    """The options that are set, in the form that a saved result holds. They may come from such a file."""
    checked: dict[str, Any] = {}
    for name, value in known_keys(shaping, (*READING_OPTIONS, *WIDENINGS, "scenarios")).items():
        if value is None:
            continue
        with at(name):
            if name in WIDENINGS:
                least = int(name == "widen_ratio")
                if rational(value) < least:
                    raise InputError(f"it must be at least {least}, not {brief(value)}")
                checked[name] = plain(rational(value))
            elif name == "property":
                if not isinstance(value, str):
                    raise InputError(f"expected text, found {brief(value)}")
                checked[name] = value
            elif name == "scenarios":
                checked[name] = sequence(value)
            else:
                checked[name] = {}
                for item, given in table(value).items():
                    with at(key(item)):
                        checked[name][item] = _constant(given) if name == "constants" else _range(given)
    checked = {name: value for name, value in checked.items() if value not in ({}, [])}
    if len(chosen := [name for name in (*WIDENINGS, "scenarios") if name in checked]) > 1:
        raise InputError(f"{chosen[0]} and {chosen[1]} cannot be combined")
    return checked


def _constant(value: object) -> object:
    if isinstance(value, str) and re.fullmatch("true|false", value, re.IGNORECASE):
        return value.lower() == "true"
    return value if isinstance(value, bool) else plain(rational(value))


def _range(value: object) -> list[object]:
    return [*map(plain, read_range(value if isinstance(value, list | tuple) else [value, value]))]


def _from_file(source: PathLike, shaping: Mapping[str, Any]) -> Model:
    path = Path(source)
    if str(source) in examples() and not path.is_file():
        path = EXAMPLES / f"{source}.toml"
    elif not path.suffix and len(path.parts) == 1 and len(path.name) < 200 and not path.exists():
        raise InputError(f"no such file, and {unknown('example', str(source), examples())}")
    suffix, name = path.suffix.lower(), path.stem.encode(errors="replace").decode()
    if suffix in (*PRISM_SUFFIXES, ".drn"):
        from rpomdp.formats.storm import read_storm

        return read_storm(read_text(path), name, suffix == ".drn", shaping)
    if suffix == ".pomdp":
        _refuse(shaping, READING_OPTIONS)
        return read_cassandra(read_text(path), name)
    return _from_document(read_document(path), shaping)


def _refuse(shaping: Mapping[str, Any], names: tuple[str, ...]) -> None:
    for name in names:
        if name in shaping:
            raise InputError(f"{name}: this model has none to set; that is for a PRISM or DRN file as it is read")


def _from_document(document: object, shaping: Mapping[str, Any]) -> Model:
    _refuse(shaping, ("constants", "property"))
    if isinstance(document, Mapping) and document.get("kind") in ("result", "agent policy", "nature policy"):
        raise InputError(f"it is a saved {document['kind']}, not a model")
    if "variables" not in shaping:
        return read_model(document)
    document = table(document)
    with at("variables"):
        declared = table(document.get("variables", {}))
        for name in shaping["variables"]:
            if name not in declared:
                raise unknown("variable", name, declared)
    return read_model({**document, "variables": {**declared, **shaping["variables"]}})


def _shaped_further(model: Model, shaping: dict[str, Any]) -> Model:
    """Apply the options that `model` does not have yet, if one load of its file could apply them all."""
    fresh = {name: value for name, value in shaping.items() if model.shaping.get(name) != value}
    if not fresh:
        return model
    if done := [name for name in model.shaping if name not in READING_OPTIONS]:
        raise InputError(f"{min(fresh)}: this model was already shaped by {done[0]}; start again from its source")
    earlier = dict(model.shaping)
    if any(name in fresh for name in READING_OPTIONS):
        model = _from_document(write_model(model), fresh)
        fresh["variables"] = earlier.get("variables", {}) | fresh["variables"]
    return _shaped(model, fresh, earlier)


def _shaped(model: Model, shaping: dict[str, Any], earlier: dict[str, Any]) -> Model:
    shaping = earlier | shaping
    for name in WIDENINGS:
        if name in shaping:
            with at(name):
                model = widened(model, name, rational(shaping[name]))
    if "scenarios" in shaping:
        reading = {name: shaping[name] for name in READING_OPTIONS if name in shaping}
        others = []
        for number, source in enumerate(shaping["scenarios"], 2):
            with at(f"scenario {number}"):
                others.append(load_model(source, **({} if isinstance(source, Model | Mapping) else reading)))
        model = joined([model, *others])
        shaping["scenarios"] = list(map(write_model, others))
    return replace(model, shaping=shaping) if shaping else model
