"""Put uncertainty around a known model."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from posg.errors import InputError, TooLargeError
from posg.model import Model
from posg.numbers import ONE, ZERO, Q
from posg.reading import MAX_ENTRIES, read_model
from posg.writing import write_model
from rpomdp.formats.cassandra import CassandraModel, ReadingRewards
from rpomdp.nominal import amount_for, around, as_table, known_document, without_pinned

WIDENINGS = ("widen", "widen_relative", "widen_l1", "widen_ratio")
Document = dict[str, Any]


def widened(model: Model, kind: str, size: Q) -> Model:
    """`model` with the set `kind`, one of WIDENINGS, around its probabilities."""
    paid = model.reading_rewards if isinstance(model, CassandraModel) else {}
    if kind == "widen_ratio":
        document = _joint(model, size, paid)
    elif kind == "widen_l1":
        document = known_document(model, "an L1 ball")
        _Widener(document, paid).apply(lambda widener, row, named: widener.ball(row, size, named))
    else:
        document = write_model(without_pinned(model), number=Q)
        reach = (lambda chance: size) if kind == "widen" else (lambda chance: size * chance)
        _Widener(document, paid).apply(lambda widener, row, named: widener.box(row, reach, named))
    return around(model, read_model(document))


class _Widener:
    """Rewrites the rows of a document in place."""

    def __init__(self, document: Document, paid: ReadingRewards) -> None:
        self.document, self.paid = document, paid
        self.variables = document.setdefault("variables", {})
        self.constraints = document.setdefault("constraints", [])

    def tables(self) -> Iterator[tuple[str | None, Document]]:
        """Each table from action to row, with its state if it is a sensor."""
        yield from ((None, rows) for rows in self.document["transitions"].values())
        if isinstance(seen := self.document["observations"]["agent"], dict):
            yield from ((state, rows) for state, rows in seen.items() if isinstance(rows, dict))

    def apply(self, widen: Callable[["_Widener", Document, bool], Document]) -> None:
        # A reward that depends on the reading moves with the sensor, so those sensors need variables with names.
        paying = {(t, action) for (_, action), by_next in self.paid.items() for t in by_next}
        for state, rows in self.tables():
            for action, row in rows.items():
                if isinstance(row, dict):
                    rows[action] = widen(self, row, (state, action) in paying)
        for (state, action), by_next in self.paid.items():
            amounts = self.document.setdefault("rewards", {}).setdefault(state, {}).setdefault(action, {})
            for t, by_reading in by_next.items():
                if t in self.document["transitions"]:
                    sensor = self.document["observations"]["agent"][t][action]
                    amounts[t] = " + ".join(f"({amount})*({sensor[z]})" for z, amount in by_reading.items())

    def summing(self, letter: str, bounds: dict[str, tuple[Q, Q]], total: Q) -> dict[str, str]:
        """New variables within `bounds` that sum to `total`."""
        names = {target: f"{letter}{len(self.constraints) + 1}_{i}" for i, target in enumerate(bounds, 1)}
        self.variables |= {names[target]: ends for target, ends in bounds.items()}
        self.constraints.append(f"{' + '.join(names.values())} == {total}")
        return names

    def box(self, row: Document, reach: Callable[[Q], Q], named: bool) -> Document:
        bounds = {
            target: (max(p - reach(p), ZERO), min(p + reach(p), ONE))
            for target, p in row.items()
            if isinstance(p, Q) and 0 < p < 1
        }
        return row | (self.summing("p", bounds, ONE) if named and bounds else bounds)

    def ball(self, row: Document, radius: Q, named: bool) -> Document:
        """|p - p0|_1 <= radius on the support of p0: a mass of radius / 2 is taken off and put back anywhere."""
        moved = min(radius / 2, ONE)
        row = {target: p for target, p in row.items() if p}
        if len(row) <= 3 or moved == 1 or not moved:  # with three entries, one of them alone gains or loses the mass
            return self.box(row, lambda chance: moved, named)
        taken = self.summing("off", {target: (ZERO, min(p, moved)) for target, p in row.items()}, moved)
        given = self.summing("on", dict.fromkeys(row, (ZERO, moved)), moved)
        return {target: f"{p} - {taken[target]} + {given[target]}" for target, p in row.items()}


def _joint(model: Model, factor: Q, paid: ReadingRewards) -> Document:
    """p(t, z | s, a) <= factor * p0(t, z | s, a) (Osogami 2015).

    The next state and the reading vary together, so a state t with a sensor is split into one state "t|z" for each
    reading, and t itself is kept for the start.
    """
    document = known_document(model, "Osogami's set")
    old_rows, old_rewards, seen = document["transitions"], document.get("rewards", {}), document["observations"]
    sensors = seen["agent"] if isinstance(seen["agent"], dict) else {}
    sensors = {state: rows for state, rows in sensors.items() if isinstance(rows, dict)}
    labelled: dict[str, dict[str, str | None]] = {  # each state's copies, with their readings
        state: {} if state in sensors and state not in document["initial"] else {state: None} for state in old_rows
    }
    owners: dict[str, object] = dict.fromkeys(model.states)
    rows: Document = {state: {} for state in old_rows}
    rewards: Document = {state: dict(old_rewards.get(state, {})) for state in old_rows}
    for state, action, row in ((s, a, row) for s, by_action in old_rows.items() for a, row in by_action.items()):
        joint, amounts, by_next = {}, {}, rewards[state].get(action)
        by_reading: Mapping[str, Any] = paid.get((state, action), {})
        for t, p in as_table(row).items():
            for z, q in (as_table(sensors[t][action]) if t in sensors else {None: ONE}).items():
                name = t if z is None else f"{t}|{z}"
                if z is not None:
                    if owners.setdefault(name, (t, z)) != (t, z):
                        raise InputError(f"the name {name!r} is needed for the state {t!r} with the reading {z!r}")
                    labelled[t][name] = z
                joint[name] = p * q
                amounts[name] = by_reading[t][z] if t in by_reading else amount_for(by_next, t)
        rows[state][action] = {t: (ZERO, min(factor * p, ONE)) if factor > 1 > p else p for t, p in joint.items()}
        if by_reading or isinstance(by_next, dict):
            rewards[state][action] = amounts
    if sum(len(labelled[s]) * len(row) for s in rows for row in rows[s].values()) > MAX_ENTRIES:
        raise TooLargeError(f"with a state for each reading, the model passes the limit of {MAX_ENTRIES:,} entries")
    pairs = [(state, name, z) for state, names in labelled.items() for name, z in names.items()]
    document["transitions"] = {name: rows[state] for state, name, _ in pairs}
    document["rewards"] = {name: rewards[state] for state, name, _ in pairs if rewards[state]}
    for who, labels in seen.items():
        if who == "agent" and sensors:
            seen[who] = {name: z or ({} if state in sensors else labels[state]) for state, name, z in pairs}
        elif labels != "nothing":
            seen[who] = {name: state if labels == "state" else labels[state] for state, name, _ in pairs}
    return document
