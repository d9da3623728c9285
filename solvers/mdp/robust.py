"""Robust MDPs: the methods for an agent that sees the state (Iyengar 2005; Nilim and El Ghaoui 2005).

A method leaves good choices in a game, once or several times. Both bounds then come from best responses to those
choices, and so do not depend on how far the method has converged.
"""

from collections.abc import Callable, Iterator

import numpy as np

from posg.arrays import Array, distinct, fingerprints, members
from posg.certificate import LowerBound, UpperBound, ValueCertificate
from posg.errors import InputError
from posg.policy import ANY, AgentPolicy, NaturePolicy, Table, constant_nature
from reductions.program import Assembly
from solvers import lp
from solvers.budget import Budget, OutOfTimeError
from solvers.lotteries import Plays
from solvers.mdp import natures
from solvers.mdp.certificates import lower_bound_of, upper_bound_of
from solvers.mdp.evaluation import robust_values
from solvers.mdp.game import shares_options
from solvers.mdp.product import Product, product
from solvers.mdp.robust_game import RobustGame
from solvers.mdp.sweeps import FIXED, MAXIMISES
from solvers.mdp.tables import InfiniteHorizonRules, cells_of, tables_within, tabulate
from solvers.tables import Tables

PRECISION = 5e-8  # of the value iteration that suggests a first policy
TIE_ROUNDS = 1000  # of improvement, for greedy choices that tie with a cycle and so never arrive


def new_game(
    rules: InfiniteHorizonRules,
    tables: Tables | None = None,
    budget: Budget | None = None,
    graph: Product | None = None,
) -> RobustGame:
    """The game on `rules.reachable`, with all that its graph decides. `graph` is `product(rules)`, if at hand."""
    graph = graph or product(rules)
    tables = tables or tabulate(rules)
    if tables.budgeted.any():
        from solvers.mdp.budgets import BudgetGame

        return BudgetGame(graph, tables, budget)
    if shares_options(tables):
        from solvers.mdp.concurrent import ConcurrentGame  # most models never need its kernels

        return ConcurrentGame(graph, tables, budget)
    return RobustGame(graph, tables, budget)


def solved(
    rules: InfiniteHorizonRules,
    tables: Tables | None = None,
    budget: Budget | None = None,
    graph: Product | None = None,
) -> RobustGame:
    """The robust MDP with its optimal `values` and `profile`; or with good ones, if time is short or none attain it."""
    return next(_policy_iteration(new_game(rules, tables, budget, graph)))


def _policy_iteration(game: RobustGame) -> Iterator[RobustGame]:
    """Strategy iteration, from the policy that some sweeps of value iteration suggest.

    Lotteries may converge only in the limit, so the choices so far are handed over now and then.
    """
    game.suggest_values(PRECISION)
    game.adopt_values()
    for rounds in (60, 240, 1000, 4000):
        converged = _improve(game, rounds)
        yield game
        if converged:
            return


def _improve(game: RobustGame, rounds: int) -> bool:
    """Rounds of strategy iteration, for up to half of the time. Returns whether they converged."""
    until = game.budget.part(0.5)
    game.respond()
    for _ in range(rounds):
        if until.expired:
            break
        if not game.improve():
            return True
        game.respond()
    return False


def _value_iteration(game: RobustGame) -> Iterator[RobustGame]:
    """The greedy choices, at ever higher precision."""
    precision = max(game.budget.tolerance, 1e-12) / 10
    while precision > 1e-16:
        game.iterate_values(precision, 20_000)
        game.adopt_values()
        _improve(game, 0 if game.discounted else TIE_ROUNDS)
        yield game
        precision /= 1000


def _linear_program(game: RobustGame) -> Iterator[RobustGame]:
    if not game.rules.certain:
        raise InputError("the method 'lp' needs a model without uncertainty; use 'policy-iteration'")
    game.choose_for_nature()
    if game.stalling_favours == "agent":
        game.settle_stalling(MAXIMISES, FIXED)
    if game.active.any():
        game.values[game.active] = _solve_linear_program(game)
    game.rescale()
    game.adopt_values()
    _improve(game, TIE_ROUNDS)
    yield game


def _solve_linear_program(game: RobustGame) -> Array:
    """minimise Σ_x v(x)  subject to  v(x) >= r(x, a) + γ Σ_y P(y | x, a) v(y),  over the active positions.

    An act that risks an infinite cost has no row.
    """
    graph = game.graph
    active = game.active
    acts = len(graph.step)
    slot, link = members(graph.by_slot, np.arange(len(game.profile.chance)))
    possible = game.profile.chance[slot] > 0
    slot = slot[possible]
    target = graph.target[link[possible]]
    act = np.repeat(np.arange(acts), np.diff(graph.by_act))[slot]
    is_safe = np.bincount(act, np.isinf(game.values[target]), acts) == 0
    has_row = active[game.position] & is_safe
    has_entry = has_row[act] & active[target]

    unit = lp.unit_of(game.largest_reward)  # the solver's tolerances are absolute
    assembly = Assembly()
    # Where nature may stall for a total of 0, the value is the least solution that is not negative.
    free = game.discounted or game.rules.model.objective.reward_range[0] < 0
    columns = assembly.columns(int(active.sum()), cost=1.0, free=free)
    rows = assembly.rows(int(has_row.sum()), rhs=-game.profile.reward[has_row] / unit)
    column_of = columns[active.cumsum() - 1]
    row_of = has_row.cumsum() - 1
    assembly.add(rows, column_of[game.position[has_row]], -1.0)
    discounted_chance = game.discount * game.profile.chance[slot[has_entry]]
    assembly.add(row_of[act[has_entry]], column_of[target[has_entry]], discounted_chance)
    return unit * lp.solve(assembly.program(), game.budget).primal


METHODS: dict[str, Callable[[RobustGame], Iterator[RobustGame]]] = {
    "policy-iteration": _policy_iteration,
    "value-iteration": _value_iteration,
    "lp": _linear_program,
}


def robust_mdp(rules: InfiniteHorizonRules, budget: Budget, method: str) -> Iterator[LowerBound | UpperBound]:
    """Both bounds for a model whose observations tell the agent the state.

    Where a step is not affine, the cells of U that either best response leans on are halved, and all is repeated.
    """
    if not rules.observable:
        raise InputError(f"the method {method!r} is for an agent that sees the state; add --fully-observed")
    cells = cells_of(rules)
    while True:
        game = new_game(rules, tables_within(rules, {}, cells), budget)
        for _ in METHODS[method](game):
            plays = game.conclude()
            policy = state_policy(rules, game.tables, game.profile.weight)
            roots = _every_position(rules, policy)
            evaluated = robust_values(
                rules, policy, warm=game, roots=roots, tables=game.tables, budget=budget, anytime=True
            )
            yield lower_bound_of(evaluated, cells)
            if _one_model_may_do(game):
                yield _upper_bound_against(_one_model(game, plays), game, budget)
            if _chooses_by_state(rules):
                yield _upper_bound_against(natures.memoryless(game.tables, plays), game, budget)
        played = plays.weight > 0
        step = np.r_[plays.step[played], evaluated.graph.step]
        option = np.r_[plays.option[played], evaluated.profile.option]
        if not cells.refine(game.tables.control_points, step, option):
            return


def fully_observed_bound(rules: InfiniteHorizonRules, budget: Budget) -> Iterator[UpperBound]:
    """An upper bound for any POMDP: what an agent that sees the state earns against one legal policy of nature.

    The robust MDP only suggests that policy, and its value is not the bound. It can lie below the POMDP's, since
    showing the state to the agent may show it to nature too.
    """
    game = new_game(rules, budget=budget.part())  # a part reports nothing
    try:
        next(_policy_iteration(game))
        plays = game.conclude()
        nature = natures.memoryless(game.tables, plays) if _chooses_by_state(rules) else _one_model(game, plays)
        found = _upper_bound_against(nature, game, budget)
    except OutOfTimeError:
        if not game.discounted:
            raise
        found = _upper_bound_so_far(game)
    yield found


def _upper_bound_so_far(game: RobustGame) -> UpperBound:
    """With no further work: the present values against the base point of U. The checker pays for their residual."""
    rules = game.rules
    positions = game.product.positions.copy()
    positions[:, 1] = 0  # the one node of a constant nature
    return UpperBound(constant_nature(rules.model, rules.base), ValueCertificate(positions, game.values), game.value)


def _upper_bound_against(nature: NaturePolicy, game: RobustGame, budget: Budget) -> UpperBound:
    """`nature` is constant, or has one node that it never leaves, or has the state as its node."""
    roots = game.product.positions.copy()
    roots[:, 1] = roots[:, 0] if nature.nodes > 1 else 0
    return upper_bound_of(natures.against(game.rules, nature, None, budget, warm=game, roots=roots))


def _every_position(rules: InfiniteHorizonRules, policy: AgentPolicy) -> Array:
    """Each state with its node in a `state_policy`. To list them all is quicker than to find those that are reached."""
    state, reading = rules.observations
    _, node, _ = policy.start.draw(rules.public[state], reading)
    return np.column_stack([state, np.full(len(state), ANY), node])


def _chooses_by_state(rules: InfiniteHorizonRules) -> bool:
    """Whether nature has a choice, and may make it as it does in the robust MDP."""
    return not rules.certain and (natures.sees_state(rules) or natures.infers_state(rules))


def _one_model_may_do(game: RobustGame) -> bool:
    """Whether nature can do no more than keep to one point of U, or would lose nothing by it."""
    if not _chooses_by_state(game.rules):
        return True
    steps = game.tables.steps
    shares_sensors = (steps.layout.outcome_variable >= 0).any() and not game.rules.observable
    return bool(steps.most_uses() <= 1 and not shares_sensors)


def _one_model(game: RobustGame, plays: Plays) -> NaturePolicy:
    """The mean of nature's choices, weighted by how often each is used."""
    rules = game.rules
    if rules.certain:
        return constant_nature(rules.model, rules.base)
    if rules.model.uncertainty.decimal_rows:  # each row has one use, so there is nothing to weigh
        return constant_nature(rules.model, natures.mean_point(game.tables, plays))
    visits = np.nan_to_num(game.visits(), posinf=1e100, neginf=1e100)  # a chance that underflows never ends the run
    uses = (visits + natures.NEVER)[game.position] * (game.profile.weight + 1e-9)
    weighted = plays._replace(weight=plays.weight * uses[plays.step])
    return constant_nature(rules.model, natures.mean_point(game.tables, weighted))


def state_policy(rules: InfiniteHorizonRules, tables: Tables, weight: Array) -> AgentPolicy:
    """From a weight by step: a node for each lottery, which the agent enters on seeing a state that plays it."""
    layout = tables.steps.layout
    step = np.flatnonzero(weight)
    position = np.searchsorted(rules.reachable, layout.state[step])
    node = fingerprints(position, len(rules.reachable), layout.action[step], weight[step].view(np.int64))
    example_position = distinct(node)[0]  # by node
    listed = example_position[node[position]] == position
    moves = Table(node[position[listed], None], layout.action[step[listed]], weight[step[listed]])

    state, reading = rules.observations
    observation = np.column_stack([rules.public[state], reading])
    next_node = node[np.searchsorted(rules.reachable, state)]
    certain = np.ones(len(state))
    start = Table(observation, next_node, certain)
    edges = Table(np.column_stack([np.full_like(observation, ANY), observation]), next_node, certain)
    return AgentPolicy(rules.model, len(example_position), start, moves, edges)
