"""A row that is a ball around known numbers: `good.run = { around = { good = 0.8, worn = 0.2 }, l1 = 0.2 }`."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import combinations, pairwise
from typing import Any

import numpy as np

from posg.documents import key, known_keys, read_number, table
from posg.errors import InputError, TooLargeError, at, brief, unknown
from posg.model import Row
from posg.numbers import ONE, ZERO, Q, plain
from posg.polynomial import Polynomial
from posg.row_forms.floats import without_rounding
from posg.row_forms.form import EntryWriter, RowForm, RowPlace
from posg.sets import BALLS, Ball, WassersteinBall
from posg.sets.metric import Metric

METRIC_KEYS = ("distances", "positions")
MAX_METRIC_OUTCOMES = 200
SMALLEST = Q(1, 10**30)  # of a radius, an entry of a centre and a distance, unless it is 0


class BallForm(RowForm):
    """Each entry is an unnamed variable. With `per = "state"`, the radius is a budget for a state's rows."""

    def can_read(self, value: Any) -> bool:
        return is_ball(value)

    def read(self, value: Any, place: RowPlace) -> Row:
        given = known_keys(value, ("around", *BALLS, "per", *METRIC_KEYS))
        kind = _read_kind(given)
        with at(kind.kind):
            radius = _read_size(given[kind.kind])
        with at("per"):
            is_budget = _read_per(given.get("per", "row"), place)
        with at("around"):
            centre = _read_centre(given["around"])
        further = {"metrics": (_read_metric(given, list(centre)),)} if kind is WassersteinBall else {}

        if kind.keeps_zeros or not radius:
            for name in [name for name, chance in centre.items() if not chance]:
                place.probability(name, centre.pop(name))
        outcomes = [place.kind.outcome(name) for name in centre]
        if not radius or len(centre) == 1:
            return Row(dict(zip(outcomes, map(place.kind.variables.polynomial, centre.values()))))

        first = len(place.kind.variables.names)
        unnamed = tuple(range(first, first + len(centre)))
        ball = kind(unnamed, (tuple(centre.values()),), radius, is_budget, **further)
        place.add_variables(zip(centre, ball.box))
        entries = {outcome: Polynomial({(variable,): ONE}) for outcome, variable in zip(outcomes, unnamed)}
        return Row(entries, _share_budget(ball, place) if is_budget else place.kind.variables.add_row_block(ball))

    def can_write(self, row: Row, writer: EntryWriter) -> bool:
        return not writer.value and row.block is not None and isinstance(writer.uncertainty.blocks[row.block], Ball)

    def write(self, row: Row, outcomes: Sequence[str], writer: EntryWriter) -> dict[str, Any]:
        assert row.block is not None
        ball = writer.uncertainty.blocks[row.block]
        assert isinstance(ball, Ball)
        name_of = {min(entry.variables): outcomes[outcome] for outcome, entry in row.entries.items()}
        number, variables = next(own for own in enumerate(ball.by_row(ball.variables)) if own[1][0] in name_of)
        names = [name_of[variable] for variable in variables]
        written = {
            "around": dict(zip(names, map(writer.number, ball.centres[number]))),
            ball.kind: writer.number(ball.radius),
        }
        if ball.is_budget:
            written["per"] = "state"
        if isinstance(ball, WassersteinBall):
            written |= _written_metric(ball.metrics[number], names, writer)
        return written


def _written_metric(metric: Metric, names: list[str], writer: EntryWriter) -> dict[str, Any]:
    if metric.positions:
        return {"positions": dict(zip(names, map(writer.number, metric.positions)))}
    distances: dict[str, dict[str, Any]] = {}
    for i, j in combinations(sorted(range(len(names)), key=names.__getitem__), 2):
        distances.setdefault(names[i], {})[names[j]] = writer.number(metric.between(i, j))
    return {"distances": distances}


def is_ball(row: Mapping[str, Any]) -> bool:
    """An outcome may be called "around" too, but its entry is never a table."""
    return "around" in row and isinstance(row["around"], Mapping)


def _read_kind(given: Mapping[str, Any]) -> type[Ball]:
    named = [name for name in BALLS if name in given]
    if len(named) != 1:
        raise InputError(f"a ball needs a radius under exactly one of the keys {', '.join(BALLS)}")
    kind = BALLS[named[0]]
    if sum(name in given for name in METRIC_KEYS) != (kind is WassersteinBall):
        raise InputError("a Wasserstein ball needs either 'distances' or 'positions', and other balls take neither")
    return kind


def _read_size(value: object) -> Q:
    number = read_number(value)
    if number < SMALLEST and number:
        raise InputError(f"it must be 0 or at least 1e-30, not {plain(number)}")
    return number


def _read_per(value: object, place: RowPlace) -> bool:
    if value not in ("row", "state"):
        raise InputError(f"expected 'row' or 'state', found {brief(value)}")
    if value == "state" and place.kind.letter != "T":
        raise InputError("only the transition rows of a state can share a budget")
    return value == "state"


def _read_centre(value: object) -> dict[str, Q]:
    centre = {}
    for name, given in table(value).items():
        try:  # cheaper than `at`
            centre[name] = read_number(given)
        except InputError as error:
            raise InputError(f"{key(name)}: {error}") from None
    total = sum(centre.values(), ZERO)
    if total != 1:
        mended = without_rounding(centre) if centre else None
        if mended is None:
            raise InputError(f"the probabilities sum to {plain(total)}, not 1")
        centre = {name: mended.get(name, ZERO) for name in centre}
    for name, chance in centre.items():
        if chance < SMALLEST and chance:
            raise InputError(f"{key(name)}: a probability here must be 0 or at least 1e-30, not {plain(chance)}")
    return centre


def _share_budget(ball: Ball, place: RowPlace) -> int:
    """Add a row to the block of its state's budget. Returns the number of that block."""
    variables = place.kind.variables
    if place.state not in variables.budgets:
        variables.budgets[place.state] = variables.add_row_block(ball)
        return variables.budgets[place.state]
    index = variables.budgets[place.state]
    earlier = variables.row_blocks[index]
    assert isinstance(earlier, Ball)
    if (earlier.kind, earlier.radius) != (ball.kind, ball.radius):
        raise InputError(
            f"the rows that share this state's budget must all have {earlier.kind} = {plain(earlier.radius)}"
        )
    variables.row_blocks[index] = earlier.joined(ball)
    return index


def _read_metric(given: Mapping[str, Any], names: list[str]) -> Metric:
    """The distances between a row's outcomes. The file's table may list further ones."""
    if len(names) > MAX_METRIC_OUTCOMES:
        raise TooLargeError(f"a Wasserstein ball is limited to {MAX_METRIC_OUTCOMES} outcomes")
    if "positions" in given:
        with at("positions"):
            positions = table(given["positions"])
            if missing := [name for name in names if name not in positions]:
                raise unknown("outcome", missing[0], positions)
            return _metric_on_a_line(tuple(names), tuple(read_number(positions[name]) for name in names))
    with at("distances"):
        listed = {name: table(others) for name, others in table(given["distances"]).items()}
        return _checked_metric(tuple(names), tuple(_read_distance(listed, *pair) for pair in combinations(names, 2)))


def _read_distance(listed: Mapping[str, Mapping[str, Any]], one: str, other: str) -> Q:
    try:  # cheaper than `at`
        found = [read_number(listed[a][b]) for a, b in ((one, other), (other, one)) if b in listed.get(a, ())]
        if not found or found[0] != found[-1]:
            raise InputError("it differs from the distance back" if found else "it is missing")
    except InputError as error:
        raise InputError(f"{key(one)}.{key(other)}: {error}") from None
    return found[0]


def _require_apart(one: str, other: str, distance: Q) -> None:
    if distance < SMALLEST:
        raise InputError(f"{one!r} and {other!r} must be at least 1e-30 apart, not {plain(distance)}")


@lru_cache(maxsize=256)
def _metric_on_a_line(names: tuple[str, ...], positions: tuple[Q, ...]) -> Metric:
    for (left, one), (right, other) in pairwise(sorted(zip(positions, names))):
        _require_apart(one, other, right - left)
    return Metric(positions=positions)


@lru_cache(maxsize=256)
def _checked_metric(names: tuple[str, ...], by_pair: tuple[Q, ...]) -> Metric:
    """Rounding may break the triangle inequality by 1e-9 of a distance."""
    square = [[ZERO] * len(names) for _ in names]
    for (i, j), distance in zip(combinations(range(len(names)), 2), by_pair):
        _require_apart(names[i], names[j], distance)
        square[i][j] = square[j][i] = distance
    metric = Metric(tuple(map(tuple, square)))
    direct = metric.floats
    for middle, name in enumerate(names):
        for i, j in np.argwhere(direct[middle, :, None] + direct[middle] < direct * (1 - 1e-9))[:1]:
            raise InputError(f"from {names[i]!r} to {names[j]!r} it is shorter by way of {name!r}")
    return metric
