"""From a DRN file to a model. A property says what the agent wants, or else the note of a file that we wrote."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from posg.documents import known_keys
from posg.errors import InputError, at, unknown
from posg.model import Model
from posg.objective import OBJECTIVES
from posg.reading import read_model
from rpomdp.formats.drn import NOTE_KEYS, NOTE_START
from rpomdp.formats.drn.storm import parsed_by_storm
from rpomdp.formats.explicit import ExplicitModel, Task
from rpomdp.formats.files import read_text
from rpomdp.formats.model_formats import ReaderOptions, model_name
from rpomdp.formats.prism.scope import Scope
from rpomdp.formats.prism.terms import (
    Term,
)
from rpomdp.formats.properties import missing_property, parsed_property, task_and_query
from rpomdp.formats.query import with_query


def read_drn(path: Path, options: ReaderOptions) -> Model:
    text = read_text(path)
    note = _note(text)
    text = re.sub(r"//.*", "", text)
    asked = parsed_property(options)
    ranges = _parameter_ranges(text, options)
    explicit, labels = parsed_by_storm(text, list(ranges))
    if asked:
        # A state has no variables here, so its valuation is its number.
        scope = Scope(labels={name: _membership(states) for name, states in labels.items()})
        task, query = task_and_query(asked, explicit, scope, [(state,) for state in range(len(explicit.names))])
    elif note:
        task = _noted_task(note, explicit, labels)
    else:
        raise missing_property(labels)
    document = explicit.document(task, bool(note.get("drawn_start")), "public" if note.get("public") else "agent")
    model = read_model(document | {"name": model_name(path), "discount": note.get("discount", 1), "variables": ranges})
    return with_query(model, query) if asked else model


def _note(text: str) -> Mapping[str, Any]:
    found = re.search(rf"^{NOTE_START}(.{{0,5000}})$", text, re.MULTILINE)
    with at(f"the comment '{NOTE_START}'"):
        try:
            note = known_keys(json.loads(found[1]) if found else {}, NOTE_KEYS)
        except (json.JSONDecodeError, RecursionError):
            raise InputError("it is not valid JSON") from None
        if note.get("format", 1) != 1:
            raise InputError("this version of rpomdp reads format 1")
        return note


def _noted_task(note: Mapping[str, Any], explicit: ExplicitModel, labels: Mapping[str, frozenset[int]]) -> Task:
    objective = str(note.get("objective", "reward"))
    if objective not in OBJECTIVES:
        raise unknown("objective", objective, OBJECTIVES)
    rewards = next(iter(explicit.reward_structures), None)
    return Task(OBJECTIVES[objective], rewards, labels.get("goal", frozenset()), labels.get("end", frozenset()))


def _parameter_ranges(text: str, options: ReaderOptions) -> dict[str, Any]:
    """A constant is a parameter whose range is one value."""
    declaration = re.search(r"^[ \t]*@parameters[ \t]*\n([^@\n]*)", text, re.MULTILINE)
    parameters = declaration[1].split() if declaration else []
    ranges = {**options.variables, **{name: [value, value] for name, value in options.constants.items()}}
    for name in ranges:
        if name not in parameters:
            raise unknown("parameter", name, parameters)
    for name in parameters:
        if name not in ranges:
            raise InputError(f"the parameter {name!r} has no range; give --variable {name}=LOW:HIGH")
    return ranges


def _membership(states: frozenset[int]) -> Term:
    return Term("bool", lambda valuation: valuation[0] in states, frozenset({0}))
