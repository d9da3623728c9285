"""Load and save models of every format, shape them by their options, and list those that ship with the package."""

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

from posg.documents import key, known_keys, read_range, sequence, table, without_collection
from posg.errors import InputError, at, brief, unknown
from posg.model import Model
from posg.numbers import plain, rational
from posg.reading import read_discount, read_model
from posg.writing import write_model
from rpomdp.formats.files import PathLike
from rpomdp.formats.model_formats import (
    OWN_FORMAT,
    READING_OPTIONS,
    WRITTEN_SUFFIXES,
    ReaderOptions,
    format_of,
    model_name,
)
from rpomdp.formats.own import from_document, with_ranges
from rpomdp.formats.query import QueriedModel, horizon_for, with_query
from rpomdp.keywords import Shaping
from rpomdp.progress import shows_progress
from rpomdp.scenarios import joined
from rpomdp.widening import WIDENINGS, check_scope, widened

__all__ = [
    "EXAMPLES",
    "MODEL_SUFFIXES",
    "PLAIN_OPTIONS",
    "READING_OPTIONS",
    "ModelLike",
    "examples",
    "horizon_for",
    "load_model",
    "misread_by_0_2_0",
    "options_left_out",
    "save_model",
]

EXAMPLES = Path(__file__).parent.parent / "examples"
MODEL_SUFFIXES = WRITTEN_SUFFIXES
ModelLike = Model | PathLike | Mapping[str, Any]
PLAIN_OPTIONS = (*READING_OPTIONS, "discount")  # those that put no uncertainty around a model
_UNCERTAINTY_OPTIONS = (*WIDENINGS, "scenarios")  # a model takes at most one


def examples() -> list[str]:
    """List the models that ship with the package.

    Returns:
        Their names in alphabetical order. Each can stand wherever a model is expected.

    Examples:
        >>> import rpomdp
        >>> "tiger" in rpomdp.examples()
        True
    """
    return sorted(path.stem for path in EXAMPLES.glob("*.toml"))


@shows_progress()
def load_model(source: ModelLike, /, **shaping: Unpack[Shaping]) -> Model:
    """Read a model, check it, and shape it by the options given.

    Args:
        source: A file, the name of a shipped example, a dict with the keys of a model file, or a model to shape
            further. A file's ending gives its format: .toml, .json, .pomdp, .prism (or .nm, .pm) or .drn.
        **shaping: The ranges of variables, the constants and the property of a PRISM or DRN file, another discount,
            and at most one kind of uncertainty to put around the model. `Shaping` lists them.

    Returns:
        The model. Its `shaping` records the options, with any further models in full, so that
        `load_model(source, **model.shaping)` makes the same model again.

    Raises:
        InputError: If the model or an option cannot be used. The message names the file, the place and the cause.
        TooLargeError: If the model passes a limit of size.

    Examples:
        >>> import rpomdp
        >>> model = rpomdp.load_model("tiger", variables={"miss": [0.1, 0.2]})
        >>> model.shaping
        {'variables': {'miss': [0.1, 0.2]}}
    """
    return _load(source, _checked(shaping), as_in_0_2_0=False)


def misread_by_0_2_0(source: ModelLike, /, **shaping: Unpack[Shaping]) -> Model | None:
    """A file's model with the mistakes that version 0.2.0 made in reading it, or None if it cannot be made.

    A result that was saved for such a model opens with this one. It says nothing about the file.
    """
    if not isinstance(source, str | os.PathLike):
        return None
    try:
        return _load(source, _checked(shaping), as_in_0_2_0=True)
    except InputError:
        return None


def save_model(model: Model, path: PathLike) -> None:
    """Write the format that the ending names."""
    if Path(path).suffix.lower() not in WRITTEN_SUFFIXES:
        raise InputError(f"{path}: the name of a model file must end in one of {', '.join(WRITTEN_SUFFIXES)}")
    format_of(path).write(model, path)


# The options


def options_left_out(remembered: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """The `remembered` options that no `given` one replaces. One kind of uncertainty replaces any other."""
    adds_uncertainty = bool(given.keys() - PLAIN_OPTIONS)
    return {
        name: value
        for name, value in remembered.items()
        if name not in given and (name in PLAIN_OPTIONS or not adds_uncertainty)
    }


def _checked(shaping: Mapping[str, Any]) -> dict[str, Any]:
    """The options that are set, in the form that a saved result holds. They may come from such a file."""
    checked: dict[str, Any] = {}
    for name, value in known_keys(shaping, (*PLAIN_OPTIONS, *_UNCERTAINTY_OPTIONS, "widen_per")).items():
        if value is not None:
            with at(name):
                checked[name] = _checked_option(name, value)
    checked = {name: value for name, value in checked.items() if value not in ({}, [])}
    chosen = [name for name in _UNCERTAINTY_OPTIONS if name in checked]
    if len(chosen) > 1:
        raise InputError(f"{chosen[0]} and {chosen[1]} cannot be combined")
    check_scope(checked.get("widen_per"), chosen[0] if chosen else None)
    if both := checked.get("constants", {}).keys() & checked.get("variables", {}).keys():
        raise InputError(f"{min(both)!r} is given both as a constant and as a variable")
    return checked


def _checked_option(name: str, value: object) -> object:
    if name in WIDENINGS:
        if rational(value) < WIDENINGS[name].least:
            raise InputError(f"it must be at least {WIDENINGS[name].least}, not {brief(value)}")
        return plain(rational(value))
    if name == "discount":
        return plain(read_discount(value))
    if name in ("property", "widen_per"):
        if not isinstance(value, str):
            raise InputError(f"expected text, found {brief(value)}")
        return value
    if name == "scenarios":
        return sequence(value)
    read = _constant if name == "constants" else _range
    checked = {}
    for item, given in table(value).items():
        with at(key(item)):
            checked[item] = read(given)
    return checked


def _constant(value: object) -> object:
    if isinstance(value, str) and re.fullmatch("true|false", value, re.IGNORECASE):
        return value.lower() == "true"
    return value if isinstance(value, bool) else plain(rational(value))


def _range(value: object) -> list[object]:
    ends = read_range(value if isinstance(value, list | tuple) else [value, value])
    return [plain(end) for end in ends]


def _reading_options(shaping: Mapping[str, Any]) -> dict[str, Any]:
    return {name: shaping[name] for name in READING_OPTIONS if name in shaping}


# Loading


def _load(source: ModelLike, shaping: dict[str, Any], as_in_0_2_0: bool) -> Model:
    with without_collection():
        if isinstance(source, Model):
            return _shaped_further(source, shaping)
        options = ReaderOptions(**_reading_options(shaping), as_in_0_2_0=as_in_0_2_0)
        if isinstance(source, Mapping):
            OWN_FORMAT.check_options(options)
            return _shaped(from_document(source, options), shaping, as_in_0_2_0)
        if not isinstance(source, str | os.PathLike) or "\0" in str(source):
            raise InputError(f"expected a model, a path or a dict, found {brief(source)}")
        with at(source):
            path = _located(source)
            return _shaped(format_of(path).read(path, options), shaping, as_in_0_2_0)


def _located(source: PathLike) -> Path:
    """A file comes before an example of the same name."""
    path = Path(source)
    if not os.path.isfile(path) and str(source) in examples():
        return EXAMPLES / f"{source}.toml"
    is_bare_word = not path.suffix and len(path.parts) == 1 and len(path.name) < 200
    if is_bare_word and not path.exists():
        raise InputError(f"no such file, and {unknown('example', str(source), examples())}")
    return path


def _shaped_further(model: Model, shaping: dict[str, Any]) -> Model:
    """Apply the options that `model` does not have yet, if one load of its file could apply them all."""
    earlier = dict(model.shaping)
    further = {name: value for name, value in shaping.items() if earlier.get(name) != value}
    if not further:
        return model
    if further.keys() == {"discount"}:
        return replace(_with_discount(model, further), shaping=earlier | further)
    if applied := [name for name in earlier if name not in PLAIN_OPTIONS]:
        raise InputError(f"{min(further)}: this model was already shaped by {applied[0]}; start again from its source")
    OWN_FORMAT.check_options(ReaderOptions(**_reading_options(further)))
    if "variables" in further:
        ranged = read_model(with_ranges(write_model(model), further["variables"]))
        model = with_query(ranged, model.query) if isinstance(model, QueriedModel) else ranged
        further["variables"] = earlier.get("variables", {}) | further["variables"]
    return _shaped(model, earlier | further, as_in_0_2_0=False)


def _shaped(model: Model, shaping: Mapping[str, Any], as_in_0_2_0: bool) -> Model:
    """Put the uncertainty of `shaping` around a model that was read with its other options, and record them all."""
    recorded = dict(shaping)
    shaped = _with_discount(model, shaping)
    for name in WIDENINGS.keys() & shaping.keys():
        with at(name):
            shaped = widened(shaped, name, rational(shaping[name]), shaping.get("widen_per", "row"))
    if "scenarios" in shaping:
        others = _further_scenarios(shaping, as_in_0_2_0)
        shaped = joined([shaped, *(_with_discount(other, shaping) for other in others)])
        recorded["scenarios"] = [write_model(other) for other in others]
    if isinstance(model, QueriedModel):
        # A widening by 0 counts too, so that all the cells of a sweep have one objective.
        is_uncertain = any(name in shaping for name in _UNCERTAINTY_OPTIONS) or _can_vary(shaped)
        shaped = with_query(shaped, model.query, is_uncertain and not as_in_0_2_0)
    return replace(shaped, shaping=recorded) if recorded else shaped


def _with_discount(model: Model, shaping: Mapping[str, Any]) -> Model:
    return replace(model, discount=rational(shaping["discount"])) if "discount" in shaping else model


def _further_scenarios(shaping: Mapping[str, Any], as_in_0_2_0: bool) -> list[Model]:
    """Files are read with the options of the first model. One that has no name is known by its file's."""
    others = []
    for number, source in enumerate(shaping["scenarios"], 2):
        is_file = not isinstance(source, Model | Mapping)
        with at(f"scenario {number}"):
            other = _load(source, _reading_options(shaping) if is_file else {}, as_in_0_2_0)
        others.append(replace(other, name=model_name(Path(source))) if is_file and not other.name else other)
    return others


def _can_vary(model: Model) -> bool:
    return any(low < high for low, high in model.uncertainty.bounds)
