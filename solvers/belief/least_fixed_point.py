"""Without a discount: values for a graph of beliefs that one more step confirms.

The checker reads the graph as a finite MDP (`posg.checker.infinite.belief_mdp`). Here each end component of that MDP
is collapsed into one state, so that its beliefs get the very same value, and the rest is solved with a margin on each
step. That is the least fixed point, which backups from above do not reach (Ho et al. 2024).
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from posg.arrays import Array, best_by, sum_by
from posg.certificate import ExactPart, UpperBound, ValueCertificate
from posg.checker.game import Setting
from posg.checker.infinite.belief_mdp import BeliefMdp
from posg.checker.infinite.gains import StationaryGame
from posg.checker.infinite.nature_steps import NatureSteps
from posg.checker.infinite.positions import ValuedPositions
from posg.checker.infinite.upper import undiscounted_informed_bound
from reductions.rules import Rules
from solvers.belief.exact_links import exact_part
from solvers.budget import Budget
from solvers.mdp.sparse import SparseMdp, Transitions, end_components

MARGIN = 1e-12  # of the terms of a step
ROUNDING_LEAK = 1e-10  # a residual with a smaller share of a step's mass may be rounding
UNSEEN_LEAK = 1e-5  # a smaller one can escape the search, whose discount ends most runs before they meet it
GIVE_UP = 1e4  # where rewards have no least total, no value is lower than this many times the greatest finite one
NOTHING_EXACT = ExactPart(np.zeros((0, 2), int), {}, {})


def least_fixed_point(rules: Rules, found: UpperBound, loss: float, budget: Budget) -> UpperBound:
    """The same policy of nature and graph of beliefs, whose old values serve as a guess.

    Rationals are spared where a leak out of an end component costs no more than `loss`.
    """
    nature, certificate, _ = found
    assert isinstance(certificate, ValueCertificate) and certificate.beliefs
    game = StationaryGame(Setting(rules.model, rules.question), [nature])
    steps = NatureSteps(game, nature)
    positions = ValuedPositions(game, certificate.positions, certificate.values)
    informed = undiscounted_informed_bound(steps, positions)
    graph = certificate.beliefs._replace(exact=NOTHING_EXACT)
    acts = _Acts(BeliefMdp(steps, positions, graph, informed))
    if len(leaky := acts.leaky_backups(loss)):
        graph = graph._replace(exact=exact_part(acts.mdp, leaky, budget))
        acts = _Acts(BeliefMdp(steps, positions, graph, informed))
    values = acts.least_fixed_point(budget)
    certificate = replace(certificate, beliefs=graph._replace(values=values))
    return UpperBound(nature, certificate, float(rules.arrived) + acts.start_value(values))


class _Terms(NamedTuple):
    """An act leads to a node with a weight of at most `weight`, and at least that less the `doubt`."""

    act: Array
    node: Array
    weight: Array
    doubt: Array

    def where(self, rows: Array) -> "_Terms":
        return _Terms(*(column[rows] for column in self))


class _Acts:
    """An act for each belief and action. The nodes are the beliefs, and then the leaves, whose values are known."""

    def __init__(self, mdp: BeliefMdp) -> None:
        self.mdp = mdp
        self.objective = mdp.game.model.objective
        beliefs = mdp.beliefs
        self.count = beliefs.count
        self.belief = beliefs.pair_belief
        reward, moves = mdp.backups()

        known = np.r_[mdp.position_informed, 0.0, mdp.pair_informed]
        finite = np.r_[known[known > -1e70], reward, 1e-30]
        self.least_value = self.objective.reward_range[0]
        if self.least_value == -math.inf:
            self.least_value = -GIVE_UP * float(np.abs(finite).max())
        self.guess = np.maximum(np.r_[mdp.graph.values, known], self.least_value)

        # A position counts as the best belief that is sure of it.
        node = np.arange(mdp.end + 1)
        certain = beliefs.certain_entries
        certain = certain[np.argsort(-self.guess[beliefs.entry_belief[certain]])]  # of several, the last is kept
        node[self.count + beliefs.entry_position[certain]] = beliefs.entry_belief[certain]
        at_start = moves.source == mdp.flows.start_backup
        self.start_node = node[moves.target[at_start]]
        self.start_chance = moves.high[at_start]

        source, target, low, high = (column[~at_start] for column in moves)
        unproved = np.setdiff1d(np.arange(len(self.belief)), beliefs.proved_pairs)
        self.reward = np.zeros(len(self.belief))
        self.reward[beliefs.proved_pairs] = reward[:-1]
        self.terms = _Terms(
            act=np.r_[beliefs.proved_pairs[source], unproved],
            node=np.r_[node[target], mdp.end + 1 + unproved],
            weight=np.r_[high, np.ones(len(unproved))],
            doubt=np.r_[high - low, np.zeros(len(unproved))],
        )
        mass = sum_by(self.terms.act, self.terms.weight, len(self.belief))
        is_residual = np.r_[(target >= self.count) & (target < mdp.end), np.zeros(len(unproved), bool)]
        self.residual_share = np.where(is_residual, self.terms.weight / mass[self.terms.act], 1.0)
        # A cost that is less than the margins counts as none.
        self.is_free = (self.reward <= 0) & (self.reward >= 10 * MARGIN * self.least_value * mass)
        self.is_free &= self.objective.stalling_favours is not None

    def circles(self, leak: float) -> Array:
        """Which acts would lie in an end component, but for residuals below the share `leak`."""
        return _end_components(self.count, self.belief, self.is_free, self.terms.where(self.residual_share >= leak))[1]

    def leaky_backups(self, loss: float) -> Array:
        """Those in which the agent could stay for ever but for a leak, and gain more than `loss` by waiting for it."""
        act, node, _, _ = self.terms
        is_leak = (self.residual_share < UNSEEN_LEAK) & self.circles(UNSEEN_LEAK)[act]
        harms = is_leak & (self.guess[node] > self.guess[self.belief[act]] + loss)
        return self.mdp.beliefs.proved_pairs.searchsorted(np.unique(act[harms]))

    def start_value(self, values: Array) -> float:
        return float(self.start_chance @ np.r_[values, self.guess[self.count :]][self.start_node])

    def least_fixed_point(self, budget: Budget) -> Array:
        """By belief.

        Where the graph does no better than the informed bound, that is used instead. Many actions tie there, and the
        margins would add up along the longest walk among them.
        """
        informed = best_by(np.maximum, self.belief, self.mdp.pair_informed, self.count).clip(min=self.least_value)
        values = _CollapsedMdp(self, np.zeros(self.count, bool), informed).solve(self.guess[: self.count], budget)
        is_informed = values >= informed - 1e-9 * np.abs(informed)
        collapsed = _CollapsedMdp(self, is_informed, informed)
        return np.where(is_informed, informed, collapsed.solve(values, budget, with_margins=True))

    def with_circles_split(self) -> tuple[Array, Array, Array, _Terms]:
        """The belief and the reward of each act, whether it is free, and the terms.

        An agent that can circle for ever can wait for any one term of those acts, however small. So each such term
        becomes an act of its own, and no linear system depends on the size of a leak.
        """
        act, node, weight, doubt = self.terms
        split = self.circles(ROUNDING_LEAK)[act]
        count = int(split.sum())
        own_act = np.where(split, len(self.belief) + split.cumsum() - 1, act)
        return (
            np.r_[self.belief, self.belief[act[split]]],
            np.r_[self.reward, np.zeros(count)],
            np.r_[self.is_free, np.ones(count, bool)],
            _Terms(own_act, node, np.where(split, 1.0, weight), doubt * ~split),
        )


class _CollapsedMdp:
    """A state for each end component and each other belief. Beliefs that are `fixed` count as leaves."""

    def __init__(self, acts: _Acts, fixed: Array, fixed_value: Array) -> None:
        self.acts = acts
        count = acts.count
        belief, reward, is_free, terms = acts.with_circles_split()
        self.leaf_value = np.r_[fixed_value, acts.guess[count:]]
        is_leaf = np.r_[fixed, np.ones(len(acts.guess) - count, bool)]
        terms = terms.where(~fixed[belief[terms.act]])
        component, inside = _end_components(count, belief, is_free & ~fixed[belief], terms)
        _, self.state = np.unique(component[:count], return_inverse=True)
        states = int(self.state.max()) + 1
        self.node_state = np.where(is_leaf, -1, np.r_[self.state, np.zeros(len(is_leaf) - count, int)])

        # Each state gets one more act, which ends the run with what staying for ever is worth, or else the least value.
        stay = np.full(states, acts.least_value)
        stay[self.state[belief[inside]]] = max(acts.objective.never_ending_reward, acts.least_value)
        self.act_state = np.r_[self.state[belief], np.arange(states)]
        self.reward = np.r_[reward, np.zeros(states)]

        terms = terms.where(self.node_state[terms.node] != self.act_state[terms.act])
        self.terms = terms = terms.where(terms.act.argsort(kind="stable"))
        last = terms.where(is_leaf[terms.node])
        ending = np.r_[sum_by(last.act, last.weight, len(belief)), np.ones(states)]
        self.paid = np.r_[reward + sum_by(last.act, last.weight * self.leaf_value[last.node], len(belief)), stay]
        inner = terms.where(~is_leaf[terms.node])
        transitions = Transitions(inner.act, self.node_state[inner.node], inner.weight)
        self.mdp = SparseMdp(states, self.act_state, ending, transitions)

    def solve(self, guess: Array, budget: Budget, with_margins: bool = False) -> Array:
        """Both are by belief. The margins are in proportion to the guess."""
        least_value = self.acts.least_value
        values = np.zeros(self.mdp.count)
        values[self.state] = guess
        resolution = max(1e-4 * abs(self.acts.start_value(guess)), 1e-25 * abs(least_value or 1))
        paid = self.paid
        if with_margins:
            act, node, weight, doubt = self.terms
            node_value = np.where(self.node_state < 0, self.leaf_value, values[self.node_state])
            size = np.abs(node_value[node]) + np.abs(values[self.act_state[act]]) + resolution
            paid = paid + sum_by(act, (MARGIN * weight + 2 * doubt) * size, len(paid)) + MARGIN * np.abs(self.reward)
        return self.mdp.solve(paid, values, least_value, resolution, budget)[self.state]


def _end_components(beliefs: int, belief: Array, is_free: Array, terms: _Terms) -> tuple[Array, Array]:
    node = np.minimum(terms.node, beliefs)  # all leaves as one
    return end_components(beliefs + 1, belief, is_free, Transitions(terms.act, node, terms.weight))
