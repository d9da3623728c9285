"""Robust evaluation of a finite-state controller, on the product of states and nodes:

    v(s, n) = min_u Σ_a π(a | n) [ r(s, a, u) + γ Σ_{t, z} P(t, z | s, a, u) Σ_m η(m | n, a, z) v(t, m) ].

Under agent first the minimum is inside the sum over actions.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from posg.arrays import Array, sum_by
from posg.certificate import LowerBound, ValueCertificate
from posg.policy import AgentPolicy
from solvers.budget import Budget, OutOfTimeError
from solvers.mdp.certificates import LOWER, least_cautious, lower_bound_of, value_certificate
from solvers.mdp.game import StochasticGame
from solvers.mdp.product import product
from solvers.mdp.tables import InfiniteHorizonRules, cells_of, tables_within, tabulate
from solvers.tables import Tables


class ControllerEvaluation(NamedTuple):
    bound: LowerBound
    games: list[StochasticGame]  # one, or one for each scenario if nature must keep to it


def robust_values(
    rules: InfiniteHorizonRules,
    policy: AgentPolicy,
    *,
    warm: StochasticGame | None = None,
    roots: Array | None = None,
    tables: Tables | None = None,
    budget: Budget | None = None,
    anytime: bool = False,
) -> StochasticGame:
    """The controller against a dynamic nature that sees state and node, and under agent first the action.

    The answer has `value` and `values`, as rewards, by the rows of `product.positions`; nature's worst kernel in
    `profile`; and `visits()`. After a change in place to `profile.weight` or `graph.share`, `nature_best_response()`
    evaluates again on the same graph.

    `warm` is the answer for a similar controller. `roots` are further rows (state, ANY, node) to evaluate. If the
    budget ends this raises OutOfTimeError, unless `anytime` is set and the values so far make a certificate.
    """
    graph = product(rules, policy, roots=roots, budget=budget)
    game = StochasticGame(graph, tables or tabulate(rules), budget, choose=False)
    game.require_ending()
    if warm:
        game.warm_start(warm)
    game.choose_for_nature()
    with keeping_values(game, anytime):
        game.nature_best_response()
    return game


@contextmanager
def keeping_values(game: StochasticGame, anytime: bool = True) -> Iterator[None]:
    """Inside, the end of the budget only ends the work on a discounted game, since any values give a sound bound."""
    try:
        yield
    except OutOfTimeError:
        if not (anytime and game.discounted):
            raise


def evaluations(rules: InfiniteHorizonRules, policy: AgentPolicy, budget: Budget) -> Iterator[ControllerEvaluation]:
    """Lower bounds for a controller. There are several where a step is not affine, on ever finer cells of U."""
    if not rules.reachable:
        return
    if len(rules.scenarios) > 1:
        yield _by_scenario(rules, policy, budget)
        return
    cells = cells_of(rules)
    game = None
    while True:
        tables = tables_within(rules, {}, cells)
        game = robust_values(rules, policy, warm=game, tables=tables, budget=budget, anytime=True)
        yield ControllerEvaluation(lower_bound_of(game, cells), [game])
        if not cells.refine(tables.control_points, game.graph.step, game.profile.option):
            return


def _by_scenario(rules: InfiniteHorizonRules, policy: AgentPolicy, budget: Budget) -> ControllerEvaluation:
    """Σ_parts min_scenarios: under full stickiness nature keeps to one scenario for each of the `value_parts`."""
    games = [
        robust_values(rules, policy, tables=tables_within(rules, scenario), budget=budget, anytime=True)
        for scenario in rules.scenarios
    ]
    parts = np.array([value_parts(game) for game in games])
    estimate = float(rules.arrived) + parts.min(axis=0).sum()
    positions = np.concatenate([game.product.positions for game in games])
    positions[:, 1] = np.repeat(np.arange(len(games)), [len(game.values) for game in games])  # the scenario

    def bound(caution: float) -> LowerBound:
        values = np.concatenate([value_certificate(game, LOWER, caution).values for game in games])
        return LowerBound(policy, ValueCertificate(positions, values), estimate)

    return ControllerEvaluation(least_cautious(bound, games), games)


def value_parts(game: StochasticGame) -> Array:
    """The value, split by what nature sees before it commits: the first action or, under nature first, nothing."""
    rules = game.rules
    if not rules.question.agent_first:
        return np.array([game.value - float(rules.arrived)])
    start = game.product.start[game.position]  # by act
    finite = np.isfinite(game.values)
    action_values = game.action_values(np.where(finite, game.values, 0.0))
    action_values[~finite[game.position]] = -math.inf
    act = np.flatnonzero(start)
    action = game.tables.steps.layout.action[game.graph.step[act]]
    return sum_by(action, start[act] * game.profile.weight[act] * action_values[act], len(rules.model.actions))
