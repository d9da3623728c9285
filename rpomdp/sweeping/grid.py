"""The axes of a sweep, from lists or from text such as "2,4,8" and "0:0.2:0.05"."""

import hashlib
import json
import math
import os
import pickle
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, field
from itertools import product
from typing import Any

from posg import observed
from posg.errors import InputError, TooLargeError, at, brief, unknown
from posg.model import Model
from posg.numbers import Q, plain, rational
from posg.question import ORDERS, SIGHTS, STICKINESSES, ask
from posg.writing import digest
from rpomdp.formats.models import load_model
from rpomdp.formats.policies import write_agent
from rpomdp.jobs import Failure, failure_of
from rpomdp.nominal import without_pinned
from rpomdp.solving import PolicyLike, agent_policy
from rpomdp.sweeping.solves import Case, Row

MAX_ROWS = 100_000
QUESTION = ("horizon", "stickiness", "order", "nature_sees")


@dataclass(eq=False)
class Line:
    """A model and a question, with the rows found so far by width."""

    label: Row
    case: Case | Failure
    rows: dict[Any, Row] = field(default_factory=dict)


def _items(name: str, given: Any) -> list[Any]:
    if isinstance(given, str):
        return [item.strip() for item in given.split(",")]
    if isinstance(given, range) and given[MAX_ROWS:]:
        raise TooLargeError(f"a sweep is limited to {MAX_ROWS:,} rows")
    items = list(given) if isinstance(given, Iterable) else [given]
    if not items:
        raise InputError(f"the list for {name} is empty")
    return items


def _numbers(item: Any, step: Q | None) -> list[Q]:
    """A number, or FIRST:LAST:STEP with both ends. Without a step of either kind, the two ends alone."""
    if not (isinstance(item, str) and ":" in item):
        return [rational(item)]
    first, last, *rest = map(rational, item.split(":"))
    step = rest[0] if rest else step
    if len(rest) > 1 or last < first or (step is not None and step <= 0):
        raise InputError(f"expected FIRST:LAST:STEP with rising numbers, found {brief(item)}")
    if step is None:
        return [first, last]
    if (last - first) / step >= MAX_ROWS:
        raise TooLargeError(f"a sweep is limited to {MAX_ROWS:,} rows")
    return [first + i * step for i in range(math.floor((last - first) / step) + 1)]


def horizons(given: Any) -> list[int | None]:
    found: list[int | None] = []
    with at("horizon"):
        for item in _items("it", given):
            if item is None or str(item).lower() in ("inf", "none"):
                found.append(None)
                continue
            for number in _numbers(item, Q(1)):
                if number < 0 or number.denominator != 1:
                    raise InputError(f"expected a whole number of decisions, or inf, found {plain(number)}")
                found.append(int(number))
    return list(dict.fromkeys(found))


def widths(widening: str, given: Any, bisecting: bool) -> list[Q]:
    """In rising order. A bisection also tries the width that adds nothing."""
    least = Q(int(widening == "widen_ratio"))
    with at(widening):
        found = {width for item in _items("it", given) for width in _numbers(item, None)}
        if min(found) < least:
            raise InputError(f"it must be at least {least}, not {plain(min(found))}")
    return sorted(found | {least} if bisecting else found)


def semantics(stickiness: Any, order: Any, nature_sees: Any) -> list[tuple[str | None, ...]]:
    axes = []
    for kind, given, known in (
        ("stickiness", stickiness, STICKINESSES),
        ("order", order, ORDERS),
        ("sight of nature", nature_sees, SIGHTS),
    ):
        for item in (items := _items(kind, given)):
            if item is not None and item not in known:
                raise unknown(kind, item, known)
        axes.append(dict.fromkeys(items))
    return list(product(*axes))


def sources(models: Any) -> list[Any]:
    single = isinstance(models, Model | Mapping | str | os.PathLike) or not isinstance(models, Iterable)
    return [models] if single else _items("the models", models)


def lines(
    models: list[Any],
    questions: list[tuple[Any, ...]],
    policy: PolicyLike | None,
    fully_observed: bool,
    shaping: Mapping[str, Any],
) -> Iterator[Line]:
    """Each model is read once. One that cannot be read, or a question that does not fit it, makes failed lines."""
    names: set[str] = set()
    for number, source in enumerate(models, 1):
        own = source.get("name") if isinstance(source, Mapping) else getattr(source, "name", None)
        name = str(source if isinstance(source, str | os.PathLike) else own or f"model {number}")
        name = name.encode(errors="backslashreplace").decode() + f" ({number})" * (name in names)
        names.add(name)
        try:
            cases: _Cases | Failure = _Cases(load_model(source, **shaping), policy, fully_observed)
        except (InputError, MemoryError) as error:
            cases = failure_of(error)
        for question in questions:
            case = cases if isinstance(cases, Failure) else cases.case(question)
            asked = asdict(case.question) if isinstance(case, Case) else dict(zip(QUESTION, question))
            yield Line({"model": name, **asked}, case)


class _Cases:
    def __init__(self, model: Model, policy: PolicyLike | None, fully_observed: bool) -> None:
        self.model, self.packed = observed.fully_observed(model) if fully_observed else model, pickle.dumps(model)
        # What a .pomdp file pays by reading is not in the digest, yet it changes the widened model.
        self.digest = digest(model) + repr(getattr(model, "reading_rewards", ""))
        self.uncertain = any(low < high for low, high in model.uncertainty.bounds)
        known = without_pinned(model)
        rows = (row for by_action in (*known.transitions, *known.sensors) for row in by_action.values())
        self.fixed = any(p.is_constant and 0 < p.offset < 1 for row in rows for p in row.entries.values())
        self.policy, self.by_horizon = policy, dict[int | None, tuple[dict[str, Any] | None, str]]()

    def case(self, parts: tuple[Any, ...]) -> Case | Failure:
        try:
            question = ask(self.model, *parts)
            horizon = question.horizon
            if horizon not in self.by_horizon:  # another solver's policy is unrolled to the horizon
                written = None if self.policy is None else write_agent(agent_policy(self.model, self.policy, horizon))
                text = json.dumps([self.digest, written], default=str)
                self.by_horizon[horizon] = written, hashlib.sha256(text.encode()).hexdigest()
        except (InputError, MemoryError) as error:
            return failure_of(error)
        written, both = self.by_horizon[horizon]
        return Case(self.packed, written, question, both, self.uncertain, self.fixed)
