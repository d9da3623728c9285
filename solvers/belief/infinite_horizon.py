"""The search over beliefs as a method without a horizon.

It runs on a discounted game that stands in for the question, and its policies are then proved for the question itself.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from posg.arrays import Array
from posg.certificate import BeliefGraph, UpperBound, ValueCertificate
from posg.model import Model
from posg.numbers import Q
from posg.policy import ANY, AgentPolicy, NaturePolicy, Table, constant_nature
from solvers.belief.least_fixed_point import least_fixed_point
from solvers.belief.schedule import anytime
from solvers.belief.search import BeliefSearch
from solvers.best_response.infinite_horizon import controller_lower_bounds
from solvers.budget import Budget
from solvers.mdp.certificates import UPPER, value_certificate
from solvers.mdp.game import StochasticGame
from solvers.mdp.product import product
from solvers.mdp.tables import InfiniteHorizonRules, tabulate
from solvers.method import Answers

# What it takes to read out and check one cell of a controller, and one of a proof, roughly.
SECONDS_PER_NODE_CELL = 6e-7
SECONDS_PER_PROOF_CELL = 1.5e-7
CONTROLLER_SHARE = 0.08  # of the time, which sets the size of a controller
MIN_CONTROLLER_CELLS = 200_000
MAX_CONTROLLER_CELLS = 25_000_000
SLIGHT_LOSS = 0.1  # of the gap: a controller that loses less is not worth improving when the time is short
CAUTIONS = (0.1, 1.0)  # see `compression`
SHARE_MARGIN = 2e-13  # is left of each link, as the checker charges what rounding may overdraw at the least value
VALUE_MARGIN = 1e-13  # about the rounding of a step, as a share of the value
GRACE = 0.1  # of the time spent, by which the last upper bound may be late


def cautious_game(rules: InfiniteHorizonRules, model: Model, discount: Q) -> InfiniteHorizonRules:
    """The game on `model` in which nothing sticks and nature sees all, in the question's order of play."""
    question = replace(rules.question, stickiness="zero", nature_sees="all")
    if model is rules.model and question == rules.question and discount == model.discount:
        return rules  # whose tables are made already
    return InfiniteHorizonRules(model.discounted(discount), question)


def compression_budget(max_cells: int) -> Budget:
    """A clock of its own, since a small controller is wanted most when the search's has run out."""
    return Budget(time_limit=1 + SECONDS_PER_NODE_CELL * max_cells)


class DiscountedAnswers:
    """The answers to the question `rules` that a search gives.

    With `point`, the search is on the POMDP at that point of U, whose value bounds every semantics from above.
    """

    LATE_AIM = 0.5  # the share of the allowed gap that is a long search's; the rest is for a small controller

    def __init__(self, rules: InfiniteHorizonRules, search: BeliefSearch, point: Sequence[Q] | None = None) -> None:
        self.rules = rules
        self.search = search
        self.point = point
        self.earned = -np.inf  # by the best controller so far

    def run(self, budget: Budget, both_sides: bool = True) -> Answers:
        """Without `both_sides`, just the lower bounds."""
        bounds = self.search.bounds
        graph_cells = len(bounds.graph.slots)
        weight = both_sides * (4 if bounds.tables.free.any() else 1)

        def max_cells() -> int:
            cells = CONTROLLER_SHARE * (budget.spent + budget.remaining) / SECONDS_PER_NODE_CELL
            return int(min(max(cells, MIN_CONTROLLER_CELLS), MAX_CONTROLLER_CELLS))

        def forecast() -> float:
            nodes = min(graph_cells + int(bounds.counts["node_cells"]), max_cells())
            proofs = weight * (4 * graph_cells + int(bounds.counts["proof_cells"]))
            return SECONDS_PER_NODE_CELL * nodes + SECONDS_PER_PROOF_CELL * proofs

        def answer(loss: float) -> Answers:
            yield from self.lower_bounds(loss, max_cells(), budget)
            if both_sides:
                yield from self.upper_bounds(loss, budget)

        insist = both_sides and (self.rules.model.discount < 1 or self.search.bounds.first_value is not None)
        return anytime(self.search, budget, forecast, answer, aim=0.5, insist=insist, late_aim=self.LATE_AIM)

    def small_controller(self, loss: float, max_cells: int, caution: float = CAUTIONS[0]) -> AgentPolicy:
        budget = compression_budget(max_cells)
        return replace(self.search.small_controller(loss, max_cells, budget, caution), model=self.rules.model)

    def lower_bounds(self, loss: float, max_cells: int, budget: Budget) -> Answers:
        """Ever larger controllers, until one is seen to earn the search's lower bound but for `loss`."""
        for policy in self._controllers(loss, max_cells):
            for found in controller_lower_bounds(self.rules, policy, budget):
                self.earned = max(self.earned, found.estimate)
                yield found
            # The search's figure at a point of U is none that the controller must reach.
            lower, upper = self.search.interval()
            if self.point or self.earned >= lower - loss:
                return
            if budget.nearly_over and self.earned >= lower - SLIGHT_LOSS * (upper - lower):
                return

    def upper_bounds(self, loss: float, budget: Budget) -> Answers:
        """Without a discount, the least fixed point on the graph, which may lie `loss` above the search's."""
        found = self.upper_bound()
        if self.rules.model.discount < 1:
            yield found
            return
        grace = Budget(time_limit=budget.remaining + GRACE * (1 + budget.spent))
        yield least_fixed_point(self.rules, found, loss, grace)
        assert isinstance(found.certificate, ValueCertificate)
        if self.earned == -np.inf and -np.inf in found.certificate.values:  # backups from above can prove that too
            yield found

    def upper_bound(self) -> UpperBound:
        search = self.search
        proofs = search.proofs()
        graph = proofs.belief_graph(search.informed)
        graph = graph._replace(
            links=np.r_[graph.links, proofs.start_links(proofs.roots, ANY)],
            shares=np.r_[graph.shares, search.bounds.chances],
        )
        nature = constant_nature(self.rules.model, self.point) if self.point else proofs.without_horizon()
        if nature.nodes:
            graph = graph._replace(nodes=1 + np.arange(len(proofs.points)))
        states = np.array(search.rules.reachable)
        return self.certified(replace(nature, model=self.rules.model), states, np.zeros_like(states), graph)

    def certified(self, nature: NaturePolicy, state: Array, node: Array, graph: BeliefGraph) -> UpperBound:
        """A policy of nature with its certificate. The informed bound of `graph` is by state and node, and action."""
        rules = self.rules
        _, estimate = self.search.interval()
        positions = np.column_stack([state, node, np.full(len(state), ANY)])
        if rules.model.discount < 1:
            offers = np.diff(rules.model.flat.by_state)[state]
            # The checker shifts the informed bound by its rounding over 1 - discount. Values that lay below that
            # would be charged so a second time.
            shift = VALUE_MARGIN * abs(estimate) / float(1 - rules.model.discount)
            graph = graph._replace(shares=graph.shares * (1 - SHARE_MARGIN), values=graph.values + shift)
            values = np.maximum.reduceat(graph.informed, offers.cumsum() - offers)
            return UpperBound(nature, ValueCertificate(positions, values, beliefs=graph), estimate)
        # The links that a discount led to hold for any, but the values must be found again.
        from_node_0 = replace(nature, start=Table.of(4, [((ANY,) * 4, 0, 1.0)])) if len(graph.nodes) else nature
        game = StochasticGame(product(rules, None, from_node_0, roots=positions), tabulate(rules))
        game.agent_best_response()
        certificate = replace(value_certificate(game, UPPER), beliefs=graph._replace(informed=np.zeros(0)))
        return UpperBound(nature, certificate, estimate)

    def _controllers(self, loss: float, max_cells: int) -> Iterator[AgentPolicy]:
        for caution in CAUTIONS:
            yield self.small_controller(loss, max_cells, caution)
        if whole := self.search.controller(2 * max_cells):
            yield replace(whole, model=self.rules.model)
