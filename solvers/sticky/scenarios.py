"""The game in which nature commits to one of a few points of U, with or without a horizon.

    solver = ScenarioSolver(rules, points, budget)
    solver.search.run(budget)
    policy, earned = solver.controller(loss)
    solver = solver.with_points([*points, another], budget)

Nature can play so under any stickiness, which gives an upper bound. If the points are all of U and stickiness is full,
the lower bound holds too. `priors` has the search.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from posg.arrays import Array, members, sum_by
from posg.certificate import BeliefCertificate, BeliefLevel, UpperBound
from posg.model import Model
from posg.numbers import Q
from posg.policy import ANY, AgentPolicy, NaturePolicy
from reductions.prior import stacked
from reductions.rules import Rules
from solvers.belief.certificates import ProofReader
from solvers.belief.controllers import compressed_controller
from solvers.belief.graph import states_of
from solvers.belief.infinite_horizon import MAX_CONTROLLER_CELLS, DiscountedAnswers, cautious_game, compression_budget
from solvers.belief.inheritance import Inheritance
from solvers.belief.search import GrowthRule
from solvers.belief.supports import first_beliefs
from solvers.best_response.infinite_horizon import controller_lower_bounds
from solvers.budget import Budget
from solvers.lotteries import summed_table
from solvers.mdp.evaluation import robust_values
from solvers.mdp.natures import committing
from solvers.mdp.tables import InfiniteHorizonRules
from solvers.method import Answers
from solvers.sticky.coordinates import Point
from solvers.sticky.priors import Candidates, Mixture, Opening, PriorSearch

FIRST_KEPT_NODE = 2  # nature draws in node 0, and keeps point k in this node plus k
# In turn: a multiple of the loss, and the caution. With full caution, the true loss is far below the estimate.
COMPRESSIONS = ((1.0, 0.0), (0.3, 0.02), (0.1, 0.1), (3.0, 1.0), (0.3, 1.0))
SPREAD = 0.1  # of the priors that weigh a compression's losses is spread over all scenarios


def scenario_points(rules: InfiniteHorizonRules) -> list[list[Q]]:
    """All of U, if stickiness is full and nothing varies but the scenario; else none."""
    if len(rules.scenarios) < 2:
        return []
    ranges = list(enumerate(rules.model.uncertainty.bounds))
    if any(low < high and variable not in rules.scenarios[0] for variable, (low, high) in ranges):
        return []
    return [[box.get(variable, limits)[0] for variable, limits in ranges] for box in rules.scenarios]


class ScenarioSolver:
    """Values are rewards, and are not checked. Without a horizon, a `discount` and a `model` may stand in."""

    def __init__(
        self,
        rules: Rules,
        points: Sequence[Point],
        budget: Budget,
        growth: GrowthRule | None = None,
        discount: Q | None = None,
        model: Model | None = None,
    ) -> None:
        self.rules = rules
        self.points = [tuple(point) for point in points]
        self._growth = growth
        self._discount = discount or rules.model.discount
        self._model = model or rules.model
        copies = stacked(self._model, self.points)
        if isinstance(rules, InfiniteHorizonRules):
            game: Rules = cautious_game(rules, copies, self._discount)
        else:
            game = Rules(copies, replace(rules.question, stickiness="zero", nature_sees="all"))
        self.search = PriorSearch(game, len(points), budget, growth)

    def weights(self) -> Array:
        """By point: its greatest probability in a prior on which either bound rests."""
        search = self.search
        return np.max([search.priors, search.best_opening().priors, search.mixture.priors], axis=(0, 1))

    def with_points(self, points: Sequence[Point], budget: Budget) -> "ScenarioSolver":
        """A solver for other points that starts from this one's nodes, beliefs and priors.

        The upper bound carries over if no point with a positive weight is dropped.
        """
        solver = ScenarioSolver(self.rules, points, budget, self._growth, self._discount, self._model)
        old = self.search
        new = solver.search
        place = np.array([solver.points.index(point) if point in solver.points else -1 for point in self.points])
        is_kept = place >= 0
        states = np.arange(old.states_each)
        new_state = np.where(is_kept[:, None], place[:, None] * old.states_each + states, -1).ravel()
        inheritance = Inheritance.between(old.bounds, new.bounds, old.states_each)
        if inheritance:
            used = old.mixture.weights > 0
            for first_move, alpha in zip(old.candidates.first_move[used], inheritance.nodes(old.candidates.node[used])):
                new.add_candidate(first_move, alpha)
            inheritance.points(np.union1d(old.best_opening().point, old.bounds.roots), new_state)
        new.growth.resume(old.growth)
        priors = np.zeros_like(new.priors)
        np.add.at(priors.T, place[is_kept], old.best_opening().priors.T[is_kept])
        priors[priors.sum(axis=1) == 0] = 1.0
        new.begin_at(priors / priors.sum(axis=1, keepdims=True))
        return solver

    def controller(self, loss: float, max_cells: int = MAX_CONTROLLER_CELLS) -> tuple[AgentPolicy, float]:
        """A controller, and what it earns against the points: the lower bound less at most `loss`.

        Without a horizon it is small, and has been evaluated in each scenario. It may fall short if its product with
        all the scenarios would need more than `max_cells` numbers.
        """
        search = self.search
        lower, _ = search.interval()
        best: tuple[AgentPolicy | None, float] = (None, -np.inf)
        priors = search.mixture.priors
        for share, caution in () if search.bounds.has_horizon else COMPRESSIONS:
            policy, mixture = self._compressed(share * loss, caution, priors, max_cells)
            earned = float(search.rules.arrived) + mixture.value
            best = max(best, (policy, earned), key=lambda found: found[1])
            if earned >= lower - loss:
                break
            priors = (priors + mixture.priors) / 2  # with the scenarios in which this one lost
        else:
            if whole := search.controller(np.inf if search.bounds.has_horizon else max_cells):
                best = (whole, lower)
        assert best[0]
        return replace(best[0], model=self.rules.model), best[1]

    def upper_bound(self) -> UpperBound:
        """Nature's lottery over the points. The certificate begins with the beliefs before that draw."""
        search = self.search
        opening = search.best_opening()
        group, scenario = np.nonzero(opening.priors)
        action = group if self.rules.question.agent_first else np.full(len(group), ANY)
        nature = committing(self.rules, self.points, action, scenario, opening.priors[group, scenario])
        if isinstance(self.rules, InfiniteHorizonRules):
            return self._without_horizon(DiscountedAnswers(self.rules, search), nature, opening)
        _, estimate = search.interval()
        return UpperBound(nature, self._with_horizon(opening), estimate)

    def _compressed(self, loss: float, caution: float, priors: Array, max_cells: int) -> tuple[AgentPolicy, Mixture]:
        """A small controller, whose first nodes are mixed anew by what they truly earn. That mixture is in rewards."""
        search = self.search
        bounds = search.bounds
        assert isinstance(search.rules, InfiniteHorizonRules)
        first = search.first_nodes()
        first_moves = search.candidates.first_move[search.mixture.weights > 0]
        priors = (1 - SPREAD) * priors + SPREAD / search.scenarios
        flows = [search.flow(first_move, priors) for first_move in first_moves]
        budget = compression_budget(max_cells)
        policy, nodes = compressed_controller(bounds, first, flows, loss / bounds.unit, caution, max_cells, budget)
        # A stand-in may play another action than the node that it replaces.
        _, action, _ = policy.moves.draw(nodes)
        offered = zip(search.first_observation.tolist(), search.action.tolist())
        first_move_of = {key: first_move for first_move, key in enumerate(offered)}
        first_moves = np.array([first_move_of[key] for key in zip(first.observation.tolist(), action.tolist())])

        game = robust_values(search.rules, policy)
        values = np.zeros((len(search.rules.model.states), policy.nodes))
        state, _, node = game.product.positions.T
        values[state, node] = game.values
        supports = bounds.start.first_supports[first.observation]
        worth = [
            search.worth(first_move, values[states_of(bounds.graph, support), node])
            for first_move, support, node in zip(first_moves, supports, nodes)
        ]
        mixture = search.best_mixture(Candidates(first_moves, nodes, np.array(worth)))
        used = mixture.weights > 0
        observations = bounds.start.first_observations[first.observation[used]]
        return replace(policy, start=summed_table(list(observations.T), nodes[used], mixture.weights[used])), mixture

    def _first_level(self) -> tuple[BeliefLevel, Array]:
        """A belief for each first observation, with nature in node 0; and the probability of each."""
        search = self.search
        start = first_beliefs(search.rules)
        in_first_copy = start.supports.state < search.states_each
        observation = start.supports.support[in_first_copy]
        state = start.supports.state[in_first_copy]
        chance = search.scenarios * start.chances[in_first_copy]
        total = sum_by(observation, chance, search.observations)
        entries = np.column_stack([observation, state, np.zeros_like(state)])
        beliefs = np.arange(search.observations)
        links = np.column_stack([np.full((len(beliefs), 2), (0, ANY)), start.observations, beliefs])
        return BeliefLevel(entries, chance / total[observation], links, total), total

    def _opening_links(self, opening: Opening, proofs: ProofReader, total: Array) -> tuple[Array, Array]:
        """The links from the first beliefs to the search's points, and their shares without the discount."""
        source = self.search.first_observation[opening.first_move]
        action = self.search.action[opening.first_move]
        return np.column_stack([source, action, opening.observation, proofs.roots]), opening.mass / total[source]

    def _with_horizon(self, opening: Opening) -> BeliefCertificate:
        first, total = self._first_level()
        if not len(opening.point):
            return BeliefCertificate([first])
        proofs = self.search.proofs()
        links, shares = self._opening_links(opening, proofs, total)
        _, *later = proofs.levels(links, self.search.bounds.discount * shares)
        return BeliefCertificate([first, *(level._replace(entries=self._unstacked(level.entries)) for level in later)])

    def _without_horizon(self, answers: DiscountedAnswers, nature: NaturePolicy, opening: Opening) -> UpperBound:
        """The first beliefs are numbered after the search's points."""
        search = self.search
        proofs = search.proofs()
        graph = proofs.belief_graph(search.informed)
        first, total = self._first_level()
        links, shares = self._opening_links(opening, proofs, total)
        offset = len(proofs.points)
        links[:, 0] += offset
        first_state = first.entries[:, 1]
        graph = graph._replace(
            informed=np.r_[graph.informed, self._informed_at_start(first_state, opening.priors)],
            entries=np.r_[self._unstacked(graph.entries), first.entries + np.array([offset, 0, 0])],
            masses=np.r_[graph.masses, first.masses],
            values=np.r_[graph.values, search.bounds.unit * search.best_values(opening) / total],
            proved=np.r_[graph.proved, np.column_stack([offset + search.first_observation, search.action])],
            links=np.r_[graph.links, links, proofs.start_links(offset + np.arange(search.observations), ANY)],
            shares=np.r_[graph.shares, shares, total],
        )
        scenario, state = np.divmod(np.array(search.rules.reachable), search.states_each)
        node = np.r_[FIRST_KEPT_NODE + scenario, np.zeros_like(first_state)]
        return answers.certified(nature, np.r_[state, first_state], node, graph)

    def _unstacked(self, entries: Array) -> Array:
        """Rows (belief, state, nature's node), from those with a state of the copies."""
        scenario, state = np.divmod(entries[:, 1], self.search.states_each)
        return np.column_stack([entries[:, 0], state, FIRST_KEPT_NODE + scenario])

    def _informed_at_start(self, states: Array, priors: Array) -> Array:
        """For each step of the first states, before nature has drawn: the informed bound's mean under its prior."""
        search = self.search
        steps = search.bounds.tables.steps
        _, step = members(steps.layout.by_state, states)
        action = steps.layout.action[step]
        group = action * self.rules.question.agent_first
        informed = np.zeros(len(step))
        for scenario in range(search.scenarios):
            copy = steps.find(scenario * search.states_each + steps.layout.state[step], action)
            informed += priors[group, scenario] * search.informed[copy]
        return informed


class ScenarioAnswers(DiscountedAnswers):
    """Both bounds without a horizon, where the solver's points are all of U."""

    LATE_AIM = 0.8  # the last digits of the priors are slow to settle

    def __init__(self, rules: InfiniteHorizonRules, solver: ScenarioSolver) -> None:
        super().__init__(rules, solver.search)
        self.solver = solver

    def lower_bounds(self, loss: float, max_cells: int, budget: Budget) -> Answers:
        policy, _ = self.solver.controller(loss, max_cells)
        return controller_lower_bounds(self.rules, policy, budget)

    def upper_bound(self) -> UpperBound:
        return self.solver.upper_bound()
