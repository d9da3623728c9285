"""Both players' policies as documents, in the model's own names. docs/policies.md has the format."""

from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from posg.arrays import Array
from posg.documents import key, known_keys, lookup, read_name, sequence, table
from posg.errors import InputError, at, brief, unknown
from posg.model import Model
from posg.numbers import ONE, Q, rational
from posg.policy import ANY, FIRST, AgentPolicy, NaturePolicy, Table

FORMAT = 1
Row = tuple[tuple[int, ...], int, Q | float]
Names = Sequence[str] | int  # a column holds names, or else numbers below a limit


def check_format(document: Mapping[str, Any], kind: str) -> None:
    if document.get("kind", kind) != kind:
        raise InputError(f"it holds {brief(document['kind'])}, not {kind!r}")
    if document.get("format", FORMAT) != FORMAT:
        raise InputError(f"format: this version of rpomdp reads format {FORMAT}")


def observation_name(model: Model, public: int, reading: int) -> str:
    """The agent's two labels as "public/own", or just the one that the model has."""
    shown = "*" if public == ANY else model.public.names[public]
    own = "*" if reading == ANY else model.agent.names[reading]
    if len(model.public.names) == 1 or public == reading == ANY:
        return own
    if len(model.agent.names) == 1:
        return shown
    return shown.replace("\\", "\\\\").replace("/", "\\/") + "/" + own


def _observations(model: Model) -> dict[str, tuple[int, int]]:
    pairs = {
        (model.public.of[s], z)
        for s, sensors in enumerate(model.sensors)
        if s not in model.terminal
        for z in (model.agent.of[s], *(z for row in sensors.values() for z in row.entries))
    }
    partial = [(p, ANY) for p, _ in pairs] + [(ANY, z) for _, z in pairs]
    return {observation_name(model, *pair): pair for pair in (*partial, *sorted(pairs), (ANY, ANY))}


def _chances(rules: Table) -> list[Any]:
    """Floats that already sum to 1 keep every bit, so that a checker derives the same bounds from the file."""
    if rules.weights.dtype == object:
        return [str(chance) for chance in rules.exact_probabilities]
    return np.where(
        np.abs(rules.weights / rules.probabilities - 1) < 1e-12, rules.weights, rules.probabilities
    ).tolist()


def _lotteries(rules: Table, name: Callable[[int], str]) -> list[tuple[list[int], Any]]:
    names, chances, ends = [name(v) for v in rules.values.tolist()], _chances(rules), rules.pointers.tolist()
    found = []
    for keys, begin, end in zip(rules.rule_keys.tolist(), ends, ends[1:]):
        lottery: dict[str, Any] = {}
        for chosen, chance in zip(names[begin:end], chances[begin:end]):
            if chosen in lottery:
                chance = chance + lottery[chosen] if isinstance(chance, float) else str(Q(chance) + Q(lottery[chosen]))
            lottery[chosen] = chance
        found.append((keys, names[begin] if len(lottery) == 1 else lottery))
    return found


def write_agent(policy: AgentPolicy) -> dict[str, Any]:
    model = policy.model
    starts = {observation_name(model, *seen): to for seen, to in _lotteries(policy.start, policy.node_name)}
    document: dict[str, Any] = {"format": FORMAT, "kind": "agent policy", "start": starts}
    nodes: dict[str, dict[str, Any]] = {policy.node_name(n): {} for n in range(policy.nodes)}

    def action_name(action: int) -> str:
        return "*" if action in (ANY, FIRST) else model.actions[action]

    def node(number: int) -> dict[str, Any]:
        return nodes.setdefault("*" if number == ANY else policy.node_name(number), {})

    for (number,), lottery in _lotteries(policy.moves, action_name):
        node(number)["action"] = lottery
    for (number, action, *seen), lottery in _lotteries(policy.edges, policy.node_name):
        if number == action == seen[0] == seen[1] == ANY:
            document["otherwise"] = lottery
        else:
            node(number).setdefault("next", {}).setdefault(action_name(action), {})[observation_name(model, *seen)] = (
                lottery
            )
    return document | {"nodes": nodes}


def _chance(value: object) -> Q | float:
    chance = value if type(value) is float else rational(value)
    if not 0 <= chance <= 1:
        raise InputError(f"{brief(value)} is not a probability")
    return chance


def _lottery(keys: tuple[int, ...], value: object, kind: str, numbers: Mapping[str, int]) -> list[Row]:
    if not isinstance(value, Mapping):
        return [(keys, lookup(kind, value, numbers), ONE)]
    rows = [(keys, lookup(kind, name, numbers), _chance(chance)) for name, chance in value.items()]
    if abs((total := sum(float(row[2]) for row in rows)) - 1) > 1e-9:
        raise InputError(f"the probabilities sum to {total:.10g}, not 1")
    return [row for row in rows if row[2]]


def read_agent(model: Model, document: object) -> AgentPolicy:
    check_format(table(document), "agent policy")
    found = known_keys(document, ("format", "kind", "name", "start", "otherwise", "nodes"))
    with at("nodes"):
        listed = table(found.get("nodes", {}))
    nodes = {name: i for i, name in enumerate(name for name in listed if name != "*")}
    if not nodes or "start" not in found:
        raise InputError("a policy needs the keys 'start' and 'nodes'; in TOML, 'start' comes before the first [table]")
    actions, observations = {name: i for i, name in enumerate(model.actions)} | {"*": ANY}, _observations(model)

    def by_observation(keys: tuple[int, ...], value: object) -> list[Row]:
        rows = []
        for name, target in value.items() if isinstance(value, Mapping) else [("*", value)]:
            seen = name if name in observations or name == "" else read_name(name)
            if seen not in observations:
                raise unknown("observation", name, observations)
            rows += _lottery((*keys, *observations[seen]), target, "node", nodes)
        return rows

    with at("start"):
        start = by_observation((), found["start"])
    with at("otherwise"):
        edges = _lottery((ANY,) * 4, found["otherwise"], "node", nodes) if "otherwise" in found else []
    moves = []
    for name, value in listed.items():
        with at(f"nodes.{key(name)}"):
            node, number = known_keys(value, ("action", "next")), nodes.get(name, ANY)
            if "action" in node:
                moves += _lottery((number,), node["action"], "action", actions)
            following = node.get("next", {})
            for action, targets in following.items() if isinstance(following, Mapping) else [("*", following)]:
                if action not in actions and action in observations:
                    raise InputError(f'next: the action comes before the observation, as in next."*".{key(action)}')
                edges += by_observation((number, lookup("action", action, actions)), targets)
    return AgentPolicy(model, len(nodes), Table.of(2, start), Table.of(1, moves), Table.of(4, edges), tuple(nodes))


def write_rows(columns: Mapping[str, Names], rows: Array, weights: list[Any]) -> dict[str, list[Any]]:
    """A table as one list for each column, with null for ANY."""
    found: dict[str, list[Any]] = {}
    for (title, names), column in zip(columns.items(), rows.T):
        if (column != ANY).any():
            spelt = column.astype(object) if isinstance(names, int) else np.array([*names, None], dtype=object)[column]
            spelt[column == ANY] = None
            found[title] = spelt.tolist()
    return found | {"weight": weights}


def read_rows(columns: Mapping[str, Names], document: object, required: Sequence[str]) -> tuple[Array, Array]:
    """The rows and their weights. A column that is left out is null throughout."""
    found = known_keys(document, (*columns, "weight"))
    weights = sequence(found.get("weight"))
    rows = np.full((len(weights), len(columns)), ANY)
    for i, (title, names) in enumerate(columns.items()):
        with at(title):
            column = sequence(found.get(title, [None] * len(weights)))
            if len(column) != len(weights):
                raise InputError("the columns differ in length")
            if not set(map(type, column)) <= {int if isinstance(names, int) else str, type(None)}:
                raise InputError(f"expected {'whole numbers' if isinstance(names, int) else 'names'}")
            known = {} if isinstance(names, int) else {name: k for k, name in enumerate(names)}
            numbers: dict[Any, int] = {} if title in required else {None: ANY}
            for entry in set(column) - set(numbers):
                if entry not in (range(names) if isinstance(names, int) and entry is not None else known):
                    raise unknown(title, entry, known)
                numbers[entry] = known.get(entry, entry)
            rows[:, i] = np.fromiter(map(numbers.__getitem__, column), int, len(column))
    with at("weight"):
        if set(map(type, weights)) <= {float, Decimal}:
            return rows, np.array(weights, dtype=float)
        return rows, np.array(
            [Q(w) if type(w) is float and np.isfinite(w) else rational(w) for w in weights], dtype=object
        )


def _nature_columns(model: Model, nodes: int, assignments: int) -> dict[str, dict[str, Names]]:
    seen: dict[str, Names] = {
        "public": model.public.names,
        "state": model.states,
        "label": model.nature.names if model.nature else (),
        "reading": model.agent.names,
    }
    node = nodes + assignments
    return {
        "start": {**seen, "next": node},
        "moves": {"node": node, "state": model.states, "action": model.actions, "assignment": assignments},
        "edges": {"node": node, "assignment": assignments, "action": model.actions, **seen, "next": node},
    }


def write_nature(policy: NaturePolicy) -> dict[str, Any]:
    names = policy.model.uncertainty.names
    document = {
        "format": FORMAT,
        "kind": "nature policy",
        "nodes": int(policy.nodes),
        "base": dict(zip(names, map(str, policy.base))),
        "assignments": [{names[v]: str(x) for v, x in changes.items()} for changes in policy.assignments],
    }
    for part, columns in _nature_columns(policy.model, policy.nodes, len(policy.assignments)).items():
        rules = getattr(policy, part)
        document[part] = write_rows(columns, np.column_stack([rules.keys, rules.values]), _chances(rules))
    return document


def read_nature(model: Model, document: object) -> NaturePolicy:
    check_format(table(document), "nature policy")
    found = known_keys(document, ("format", "kind", "nodes", "base", "assignments", "start", "moves", "edges"))
    variables = {name: v for v, name in enumerate(model.uncertainty.names)}

    def point(value: object) -> dict[int, Q]:
        return {lookup("variable", name, variables): rational(x) for name, x in table(value).items()}

    with at("base"):
        base = point(found.get("base"))
        if len(base) < len(variables):
            raise InputError("it must give every variable a value")
    with at("assignments"):
        assignments = tuple(map(point, sequence(found.get("assignments"))))
        if not assignments:
            raise InputError("there must be at least one")
    nodes = found.get("nodes")
    if type(nodes) is not int or not 0 <= nodes < 2**40:
        raise InputError(f"nodes: expected their number, found {brief(nodes)}")
    tables = []
    for part, columns in _nature_columns(model, nodes, len(assignments)).items():
        with at(part):
            rows, weights = read_rows(columns, found.get(part), required=list(columns)[-1:])
            rules = Table(rows[:, :-1], rows[:, -1], weights)
            totals = np.bincount(rules.rule, rules.weights.astype(float))
            if not ((weights > 0).all() and (np.abs(totals - 1) <= 1e-9).all()):
                raise InputError("the weights of a rule must be positive and sum to 1")
            tables.append(rules)
    return NaturePolicy(model, nodes, tuple(base[v] for v in range(len(base))), assignments, *tables)
