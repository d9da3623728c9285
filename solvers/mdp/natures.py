"""Legal policies of nature, made from its choices in a game where it saw more, and the games against them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from posg.arrays import Array, argmin_by, distinct, members, spans, sum_by
from posg.geometry import snap
from posg.numbers import Q
from posg.policy import ANY, AgentPolicy, NaturePolicy, Table
from posg.sets import IntervalRow
from reductions.rules import Rules
from solvers.budget import Budget
from solvers.lotteries import Plays, Routes, controller
from solvers.mdp.evaluation import keeping_values
from solvers.mdp.game import StochasticGame
from solvers.mdp.product import MAX_LINKS, product
from solvers.mdp.tables import InfiniteHorizonRules, tabulate
from solvers.tables import Tables

NEVER = 1e-30  # the weight of a choice that is never used, so that it still decides where no other does


def sees_state(rules: Rules) -> bool:
    """Whether nature may choose anew at each step, by the state."""
    return rules.question.stickiness == "zero" and rules.question.nature_sees in ("all", "state")


def infers_state(rules: Rules) -> bool:
    """Whether nature may choose anew at each step, and its labels tell it the state that it is not shown."""
    return not sees_state(rules) and not rules.certain and rules.memoryless


def plays_of(game: StochasticGame, visits: Array | None = None) -> Plays:
    """Nature's choice for each act, at the agent's node. With `visits`, weighted by how often the act is played."""
    graph = game.graph
    profile = game.profile
    weight = np.ones(len(graph.step))
    if visits is not None:
        weight = (visits[game.position] + NEVER) * (profile.weight + NEVER)
    node = np.maximum(game.product.positions[game.position, 2], 0)
    return Plays(node, graph.step, weight, profile.option, graph.by_act[:-1], profile.chance)


def one_option_per_group(game: StochasticGame, plays: Plays) -> Plays:
    """Where one option must serve a group of steps, keep only the plays of the group's heaviest option."""
    if not game.shared_options:
        return plays
    group = game.tables.steps.layout.group[plays.step]
    example, candidate = distinct(group, plays.option)
    groups, candidate_group = distinct(group[example])
    weight = sum_by(candidate, plays.weight, len(example))
    kept = np.isin(candidate, argmin_by(candidate_group, -weight, len(groups)))
    return plays._replace(**{name: getattr(plays, name)[kept] for name in Plays._fields[:-1]})


def memoryless(tables: Tables, plays: Plays) -> NaturePolicy:
    """One lottery for each state and action: the plays of all nodes, in proportion to their weights."""
    weight = plays.weight / sum_by(plays.step, plays.weight, len(tables.free))[plays.step]
    merged = plays._replace(node=np.zeros_like(plays.node), weight=weight * (weight > 1e-14))
    policy = controller(tables, 1, merged, staying_in(0))
    rules = tables.steps.rules
    return _with_state_as_node(rules, policy) if infers_state(rules) else policy


def _with_state_as_node(rules: Rules, policy: NaturePolicy) -> NaturePolicy:
    """The same play as a policy of one node, for a nature that infers the state."""
    state, reading = np.array([(s, z) for s in rules.reachable for z in rules.readings(s)], int).reshape(-1, 2).T
    seen = rules.sees_each(state, reading)
    certain = np.ones(len(state))
    start = Table(seen, state, certain)
    edges = Table(np.column_stack([np.full((len(state), 3), ANY), seen]), state, certain)
    _, node, action = policy.moves.keys.T
    keys = np.column_stack([node, np.full(len(node), ANY), action])
    moves = Table(keys, policy.moves.values, policy.moves.weights)
    return replace(policy, nodes=len(rules.model.states), start=start, moves=moves, edges=edges)


def staying_in(node: int) -> Routes:
    """Nature begins in this node, and never leaves it."""
    keys = np.array([[ANY, ANY, ANY, ANY], [node, ANY, ANY, ANY]])
    return Routes(keys, np.full(2, node), np.ones(2))


def tracking(tables: Tables, plays: Plays, agent: AgentPolicy) -> NaturePolicy:
    """A nature that sees all runs its own copy of the controller. If no edge is random, the copy knows the node."""
    no_routes = Routes(np.zeros((0, 4), int), np.zeros(0, int), np.zeros(0))
    policy = controller(tables, agent.nodes, plays, no_routes)
    # Of the columns that `NaturePolicy` lists, the agent's rules name only those that the agent sees.
    start = _with_columns(agent.start, [0, 3], width=4)
    edges = _with_columns(agent.edges, [0, 2, 3, 6], width=7)
    return replace(policy, start=start, edges=edges)


def _with_columns(table: Table, columns: list[int], width: int) -> Table:
    keys = np.full((len(table.keys), width), ANY)
    keys[:, columns] = table.keys
    return Table(keys, table.values, table.weights)


def committing(rules: Rules, points: Sequence[Sequence[Q]], action: Array, point: Array, weight: Array) -> NaturePolicy:
    """Nature draws one of `points` at the first step, by the first action or with ANY in its place, and keeps it."""
    changes = [{variable: x for variable, x in enumerate(values) if x != rules.base[variable]} for values in points]
    start = Table.of(4, [((ANY,) * 4, 0, 1.0)])
    keys = np.column_stack([np.zeros_like(action), np.full(len(action), ANY), action])
    moves = Table(keys, point + 1, weight)  # assignment 0 is the base point
    return NaturePolicy(rules.model, 1, rules.base, ({}, *changes), start, moves, Table.of(7))


def mean_point(tables: Tables, plays: Plays) -> tuple[Q, ...]:
    """The point of U nearest to the weighted mean of nature's choices: its worst model, if each block has one use."""
    uncertainty = tables.steps.model.uncertainty
    mean, is_used = _variable_means(tables, plays)
    if rows := uncertainty.decimal_rows:  # a row that is never used may be anywhere
        return rows.snap(mean)  # type: ignore[return-value]
    point = list(tables.steps.rules.base)
    snapped: dict[object, Sequence[Q]] = {}
    for index in uncertainty.blocks_of(np.flatnonzero(is_used).tolist()):
        block = uncertainty.blocks[index]
        near = [float(mean[variable]) if is_used[variable] else float(point[variable]) for variable in block.variables]
        key: object = index
        if isinstance(block, IntervalRow):  # large models repeat a few rows
            key = (*near, block.total, *(uncertainty.bounds[variable] for variable in block.variables))
        if key not in snapped:
            snapped[key] = snap(uncertainty, index, near, {}, 1e-11)
        for variable, value in zip(block.variables, snapped[key]):
            point[variable] = value
    return tuple(point)


def _variable_means(tables: Tables, plays: Plays) -> tuple[Array, Array]:
    """By variable: Σ weight × value / Σ weight over the plays that set it, and whether there are any."""
    steps = tables.steps
    layout = steps.layout
    count = len(steps.model.uncertainty.names)
    weighted_sum = np.zeros(count + 1)  # the last entry, number -1, takes what belongs to no variable
    total_weight = np.zeros(count + 1)

    def add(variable: Array, weighted_value: Array, weight: Array) -> None:
        np.add.at(weighted_sum, variable, weighted_value)
        np.add.at(total_weight, variable, weight)

    # Entries of transition rows, and then of sensor rows, which count as often as their state is reached.
    play, branch = members(layout.by_step, plays.step)
    outcome_branch, outcome = members(layout.by_branch, branch)
    chance = plays.chances[spans(plays.first, np.diff(steps.outcomes)[plays.step])[1]]
    weight = plays.weight[play]
    arrivals = weight * sum_by(outcome_branch, chance, len(branch))
    add(layout.branch_variable[branch], arrivals, weight)
    add(layout.outcome_variable[outcome], weight[outcome_branch] * chance, arrivals[outcome_branch])

    # Named variables, from where in U each option lies.
    group = layout.group[plays.step]
    example, choice = distinct(tables.control_point_list[group], plays.option)
    choices = zip(group[example].tolist(), plays.option[example].tolist(), sum_by(choice, plays.weight, len(example)))
    named = [
        (variable, share * float(value), share)
        for own_group, option, share in choices
        for variable, value in tables.control_points[own_group][option].values.items()
    ]
    variable, weighted_value, weight = np.array(named).reshape(-1, 3).T
    add(variable.astype(int), weighted_value, weight)

    is_used = total_weight[:-1] != 0
    return weighted_sum[:-1] / np.where(is_used, total_weight[:-1], 1), is_used


def against(
    rules: InfiniteHorizonRules,
    nature: NaturePolicy,
    agent: AgentPolicy | None,
    budget: Budget,
    limit: int = MAX_LINKS,
    warm: StochasticGame | None = None,
    roots: Array | None = None,
) -> StochasticGame:
    """What a policy earns against `nature` or, with none, an agent that sees the state and nature's node.

    With a discount, the values are those so far if the budget ends after the product is built.
    """
    graph = product(rules, agent, nature, roots=roots, budget=budget, limit=limit)
    game = StochasticGame(graph, tabulate(rules), budget)
    if warm:
        game.warm_start(warm)
    with keeping_values(game):
        if agent:
            game.evaluate()
        else:
            game.agent_best_response(warm=warm is not None)
    return game
