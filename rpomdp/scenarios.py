"""Join several known models over the same states into one, with a scenario for each."""

from collections.abc import Sequence
from typing import Any

from posg.documents import key
from posg.errors import InputError, at
from posg.model import Model
from posg.numbers import ZERO, Q
from posg.reading import read_model
from rpomdp.nominal import amount_for, around, as_table, known_document


def joined(models: Sequence[Model]) -> Model:
    """Numbers on which the models differ become variables, so a step pins down only what it uses of a model."""
    documents = []
    for number, model in enumerate(models, 1):
        with at(f"scenario {number}"):
            documents.append(known_document(model, "a scenario"))
            if difference := _difference(models[0], model):
                raise InputError(f"it differs from the first in {difference}")
    variables: dict[tuple[Q, ...], str] = {}

    def entry(values: tuple[Q, ...]) -> Q | str:
        return values[0] if len(set(values)) == 1 else variables.setdefault(values, f"u{len(variables) + 1}")

    def row(rows: list[Any]) -> dict[str, Any]:
        # A model in which the action cannot lead to a state may lack its sensor row, and any row will do there.
        tables = [as_table(found or next(filter(None, rows))) for found in rows]
        targets = dict.fromkeys(target for found in tables for target in found)
        return {target: entry(tuple(found.get(target, ZERO) for found in tables)) for target in targets}

    def rows(tables: list[dict[str, Any]]) -> dict[str, Any]:
        actions = dict.fromkeys(action for found in tables for action in found)
        return {action: row([found.get(action) for found in tables]) for action in actions}

    def reward(state: str, action: str) -> Any:
        amounts = [document.get("rewards", {}).get(state, {}).get(action, ZERO) for document in documents]
        if not any(isinstance(amount, dict) for amount in amounts):
            return entry(tuple(amounts))
        return {t: entry(tuple(amount_for(amount, t) for amount in amounts)) for t in transitions[state][action]}

    first = documents[0]
    transitions = {state: rows([d["transitions"][state] for d in documents]) for state in first["transitions"]}
    seen = dict(first["observations"])
    if isinstance(seen["agent"], dict):
        seen["agent"] = {
            state: rows([_sensor_rows(d, state) for d in documents]) if isinstance(label, dict) else label
            for state, label in seen["agent"].items()
        }
    document = first | {"transitions": transitions, "observations": seen}
    if not models[0].goal:
        document["rewards"] = {s: {action: reward(s, action) for action in transitions[s]} for s in transitions}
    if variables:
        document["scenarios"] = [{name: values[i] for values, name in variables.items()} for i in range(len(models))]
    return around(models[0], read_model(document))


def _sensor_rows(document: dict[str, Any], state: str) -> dict[str, Any]:
    seen = document["observations"]["agent"]
    return seen[state] if isinstance(seen, dict) else {}


def _difference(first: Model, other: Model) -> str:
    """Something that nature cannot choose, and on which the two models differ."""
    ours, theirs = _outline(first), _outline(other)
    return next((name for name in (*ours, *theirs) if ours.get(name) != theirs.get(name)), "")


def _outline(model: Model) -> dict[str, object]:
    states = model.states
    outline: dict[str, object] = {
        "its states": set(states),
        "its actions": set(model.actions),
        "its terminal states": {states[s] for s in model.terminal},
        "its initial distribution, which is drawn before nature moves": {
            states[s]: p for s, p in model.initial.items()
        },
        "its discount": model.discount,
        "its objective": (model.objective, {states[s] for s in model.goal}),
    }
    for s, name in enumerate(map(key, states)):
        outline[f"the actions that {name} offers"] = {model.actions[a] for a in model.transitions[s]}
        labellings = (model.agent, model.public, model.nature)
        outline[f"the labels of {name}"] = [found and found.names[found.of[s]] for found in labellings]
    return outline
