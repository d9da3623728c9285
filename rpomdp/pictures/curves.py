"""The numbers behind the charts. Every point is a checked result of its own; only the lines between them are not."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import pairwise
from typing import Any

from posg.documents import lookup
from posg.errors import InputError, brief
from posg.geometry import extent
from posg.model import Model
from posg.numbers import ONE, Q
from posg.policy import AgentPolicy
from posg.result import Result
from rpomdp.solving import evaluate, solve
from solvers.budget import Budget

COARSE, FINE = 10, 20  # equal steps at first, and then points where they tell most
Curve = dict[Q, Result]  # sorted


class _Sampler:
    """Shares the time limit among the points."""

    def __init__(self, answer: Callable[[Q, float], Result], time_limit: float) -> None:
        self.answer, self.budget, self.curve = answer, Budget(time_limit=time_limit), Curve()

    def add(self, *points: Q) -> None:
        for i, x in enumerate(points):
            found = self.answer(x, self.budget.remaining / (len(points) - i + 3))
            if found.interrupted:
                raise KeyboardInterrupt
            self.curve = dict(sorted({**self.curve, x: found}.items()))


def guaranteed(result: Result) -> float:
    return result.lower if result.model.sign > 0 else result.upper


def worst_point(curve: Curve) -> Q:
    return min(curve, key=lambda x: curve[x].model.sign * guaranteed(curve[x]))


def two_states(model: Model) -> list[int]:
    live = [s for s in range(len(model.states)) if s not in model.terminal]
    if len(live) != 2:
        raise InputError(f"the belief line needs a model with two states besides terminal ones, not {len(live)}")
    return live


def over_beliefs(model: Model, policy: AgentPolicy | None, question: Mapping[str, Any], time_limit: float) -> Curve:
    """The game's value, or a policy's worst case, by the probability of starting in the first of two states."""
    first, second = two_states(model)

    def answer(belief: Q, seconds: float) -> Result:
        moved = replace(model, initial={s: p for s, p in ((first, belief), (second, ONE - belief)) if p})
        if policy:
            return evaluate(moved, replace(policy, model=moved), **question, time_limit=seconds, optimum=False)
        return solve(moved, **question, time_limit=seconds)

    sampler = _Sampler(answer, time_limit)
    sampler.add(*(Q(i, COARSE) for i in range(COARSE + 1)))
    for _ in range(FINE):  # halve the step beside the sharpest bend
        xs, ys = list(sampler.curve), [guaranteed(result) for result in sampler.curve.values()]
        slopes = [(ys[i + 1] - ys[i]) / float(xs[i + 1] - xs[i]) for i in range(len(xs) - 1)]
        turns = [0.0, *(abs(b - a) for a, b in pairwise(slopes)), 0.0]
        bend, i = max(((turns[i] + turns[i + 1]) * float(xs[i + 1] - xs[i]), i) for i in range(len(slopes)))
        if not bend > 1e-4 * max(1.0, max(ys) - min(ys)) or sampler.budget.expired:
            break
        sampler.add((xs[i] + xs[i + 1]) / 2)
    return sampler.curve


def varying(model: Model) -> list[int]:
    return [v for v, (low, high) in enumerate(model.uncertainty.bounds) if low < high]


def chosen_variable(model: Model, name: str | None) -> int:
    names = model.uncertainty.names
    if name is not None:
        return lookup("variable", name, {known: v for v, known in enumerate(names)})
    if len(free := varying(model)) != 1:
        listed = ", ".join(brief(names[v]) for v in free[:8]) + ", ..." * (len(free) > 8)
        raise InputError(f"say which variable to go across: {listed}" if free else "the model has nothing that varies")
    return free[0]


def is_discrete(model: Model, variable: int) -> bool:
    return model.uncertainty.blocks[model.uncertainty.block_of[variable]].kind == "scenarios"


def across(
    policy: AgentPolicy, variable: int, question: Mapping[str, Any], time_limit: float, steps: int = 20
) -> Curve:
    """A policy's worst case over the other variables, by the value at which one is held for the whole run."""
    model = policy.model

    def answer(value: Q, seconds: float) -> Result:
        held = model.narrowed({variable: (value, value)})
        return evaluate(held, replace(policy, model=held), **question, time_limit=seconds, optimum=False)

    sampler = _Sampler(answer, time_limit)
    if is_discrete(model, variable):
        block = model.uncertainty.blocks[model.uncertainty.block_of[variable]]
        sampler.add(*{point[block.variables.index(variable)] for point in block.scenarios})
        return sampler.curve
    low, high = extent(model.uncertainty, variable, {})
    sampler.add(*sorted({low + (high - low) * Q(i, steps) for i in range(steps + 1)}))
    for _ in range(steps // 3):  # close in on the worst point, unless it is at an end
        xs = list(sampler.curve)
        i = xs.index(worst_point(sampler.curve))
        if not (0 < i < len(xs) - 1 and sampler.budget.remaining):
            break
        sampler.add((xs[i - 1] + xs[i]) / 2, (xs[i] + xs[i + 1]) / 2)
    return sampler.curve
