"""A stochastic game on a product graph, and each player's best response to the other by policy iteration.

Without a discount, one player wants the run to end and the other may gain by stalling it. Policy iteration is right
only if it starts from where the run can be stalled, so those positions are first settled on the graph alone.
"""

import math
from functools import cached_property

import numpy as np

from posg.arrays import Array, distinct, sum_by
from posg.errors import InputError
from posg.tolerance import cancellation_scale
from solvers.budget import Budget
from solvers.mdp import chains, sweeps
from solvers.mdp.product import Product
from solvers.mdp.sweeps import CHOOSE, FIXED, IMPROVE, MARK, MARK_AND_CHOOSE, MAXIMISES, MINIMISES, BackupMode
from solvers.tables import Tables

MAX_ROUNDS = 10_000  # of policy iteration, which only rounding could make cycle
NEVER_ENDING = 1e9  # times the largest reward: it stands in for an infinite reward of a run that never ends
RESOLUTION = 1e-4  # values below this share of `scale` need no relative precision
LARGE_COMPONENT = 20_000  # positions, whose rows do not fit the processor's cache
LEAST_SCALE = 1e-25  # as a share of the largest reward: the scale of a value of 0


def shares_options(tables: Tables) -> bool:
    """Whether one option must answer several actions, as under nature first where they share a variable."""
    return tables.steps.shares_options


class StochasticGame:
    """`values` holds a reward for each position, and `profile` both players' choices. Each call starts from the last.

    No threshold is absolute. Each is a share of the terms at hand or of `scale`, the magnitude of the game's value.
    """

    def __init__(self, product: Product, tables: Tables, budget: Budget | None = None, choose: bool = True) -> None:
        """With `choose`, a free nature starts with the choices that are worst for one step."""
        self.product = product
        self.tables = tables
        self.budget = budget or Budget()
        self.rules = product.rules
        self.graph = product.graph
        self.profile = product.profile.copy()

        objective = self.rules.model.objective
        self.discount = float(self.rules.model.discount)
        self.discounted = self.rules.model.discount < 1
        self.stalling_favours = None if self.discounted else objective.stalling_favours
        self.stalling_is_infinite = not self.discounted and objective.infinite_if_never_ending
        self.never_ending_reward = min(objective.never_ending_reward, NEVER_ENDING * self.largest_reward)
        self.shared_options = shares_options(tables)

        count = len(product.positions)
        self.values = np.zeros(count)
        self.active = np.ones(count, bool)  # not settled on the graph
        self.scale = self.largest_reward
        self.scratch = sweeps.new_backup_scratch(self.graph)
        self.singletons = np.arange(count)  # as classes: each position in its own
        self._no_margin = np.zeros(count)
        if choose and not product.nature:
            self.choose_for_nature()

    # Values

    @property
    def value(self) -> float:
        """At the start."""
        start = self.product.start
        return float(self.rules.arrived) + float(start[start > 0] @ self.values[start > 0])

    @property
    def start_magnitude(self) -> float:
        """Σ_x start(x) |v(x)|, or more where rewards of both signs can cancel."""
        start = self.product.start
        magnitude = float(start[start > 0] @ np.abs(self.values[start > 0]))
        return max(magnitude, cancellation_scale(self.rules.model))

    @cached_property
    def largest_reward(self) -> float:
        """In magnitude, or 1 if nothing is ever paid."""
        options = self.tables.options
        return float(max(np.abs(options.fixed).max(), np.abs(options.reward).max())) or 1.0

    def rescale(self) -> None:
        """Take `scale` from the present values."""
        magnitude = self.start_magnitude
        if math.isfinite(magnitude):
            self.scale = max(magnitude, LEAST_SCALE * self.largest_reward)
        else:
            self.scale = self.largest_reward

    @cached_property
    def position(self) -> Array:
        """By act."""
        return np.repeat(self.singletons, np.diff(self.graph.by_position))

    def successor_values(self, values: Array) -> Array:
        """By slot: Σ_y share(y) v(y), for finite values."""
        graph = self.graph
        slots = len(graph.by_slot) - 1
        slot = np.repeat(np.arange(slots), np.diff(graph.by_slot))
        return sum_by(slot, graph.share * values[graph.target], slots)

    def action_values(self, values: Array) -> Array:
        """By act: r + γ E v(y), under nature's present choice."""
        later = np.add.reduceat(self.profile.chance * self.successor_values(values), self.graph.by_act[:-1])
        return self.profile.reward + self.discount * later

    def warm_start(self, other: "StochasticGame") -> None:
        """Start from the values of a similar game: at the same state and node, or else at the same state."""
        old, new = other.product.positions, self.product.positions
        known = np.where(np.isfinite(other.values), other.values, 0.0)
        by_state = np.zeros(len(self.rules.model.states))
        by_state[old[:, 0]] = known
        both = np.concatenate([old, new])
        example, number = distinct(*both.T)
        guess = by_state[both[example, 0]]
        guess[number[: len(old)]] = known
        self.values = guess[number[len(old) :]]

    # The Markov chain under the present profile

    def chain(self) -> chains.Chain:
        return sweeps.induced_chain(
            self.graph, self.profile, self.active, self.values, self.singletons, self._no_margin, self.discount
        )

    def _solve_chain(self, chain: chains.Chain, values: Array) -> Array:
        return chains.solve(chain, values, self.never_ending_reward, RESOLUTION * self.scale, self.budget)

    def evaluate(self) -> None:
        """Solve  v = r + γ P v  under both players' present choices."""
        chain = self.chain()
        while True:
            assumed_scale = self.scale
            self._solve_chain(chain, self.values)
            self.rescale()
            if self.scale >= assumed_scale / 100:  # else the value is smaller than was thought, and needs more digits
                return

    def transient(self) -> Array:
        """Which positions are neither settled nor in a class that the run never leaves."""
        if self.discounted:
            return self.active.copy()
        return self.active & ~self._solve_chain(self.chain(), self.values.copy())

    def visits(self) -> Array:
        """The expected discounted number of visits to each transient position."""
        return chains.visits(self.chain(), self.product.start, self.transient(), self.budget)

    # Sweeps

    @cached_property
    def components(self) -> tuple[Array, Array]:
        """The positions, as far as possible each after those that it leads to, and pointers to their components."""
        order, ends = chains.components(self.graph.links_by_position(), self.graph.target)
        if self.discounted:  # then sweeps converge in any order, and that of the arrays is the fastest to read
            for component in np.flatnonzero(np.diff(ends) > LARGE_COMPONENT):
                order[ends[component] : ends[component + 1]].sort()
        return order, ends

    def mode(self, agent: int, nature: int) -> BackupMode:
        """Backups of the rewards. Each player is FIXED, MAXIMISES or MINIMISES."""
        return BackupMode(
            agent=agent,
            nature=nature,
            discount=self.discount,
            resolution=RESOLUTION * self.scale,
            reward_factor=1.0,
            terminal_value=0.0,
            shared_options=self.shared_options and agent == FIXED,
        )

    def arrival_mode(self, agent: int, nature: int) -> BackupMode:
        """Backups that count arrivals alone: in the goal if there is one, else in any terminal state."""
        has_goal = not self.discounted and self.rules.model.objective.is_probability
        mode = self.mode(agent, nature)
        return mode._replace(resolution=0.0, reward_factor=float(has_goal), terminal_value=float(not has_goal))

    def sweep(
        self,
        task: int,
        mode: BackupMode,
        where: Array | None = None,
        values: Array | None = None,
        amount: Array | None = None,
        classes: Array | None = None,
    ) -> int:
        """`sweeps.sweep`, by default on the game's own values and all active positions."""
        self.budget.check()
        included = self.active if where is None else where
        order = self.components[0]
        return sweeps.sweep(
            self.graph,
            self.tables.packed,
            self.profile,
            order[included[order]],
            self.values if values is None else values,
            self.singletons if classes is None else classes,
            self._no_margin if amount is None else amount,
            mode,
            self.scratch,
            task,
        )

    def choose_for_nature(self, where: Array | None = None) -> None:
        """Give nature the choices that are worst by the present values."""
        self.sweep(CHOOSE, self.mode(FIXED, MINIMISES), where)

    def choose_greedily(self, nature: int) -> None:
        """Give the agent the best acts by the present values, and nature too unless it is FIXED.

        Greedy acts may tie with a free cycle. Where that would be infinitely costly, the agent heads for the end.
        """
        self.sweep(CHOOSE, self.mode(MAXIMISES, nature))
        if self.stalling_is_infinite:
            self.attract(self.may_end(nature), 1.0, self.arrival_mode(MAXIMISES, nature), choosing=True)

    # What the graph decides

    def attract(self, marks: Array, mark: float, mode: BackupMode, choosing: bool = False) -> Array:
        """The positive attractor: put `mark` in place of 0 wherever the players of `mode` move towards such marks."""
        amount = np.full(len(marks), mark)
        task = MARK_AND_CHOOSE if choosing else MARK
        while self.sweep(task, mode, marks == 0, marks, amount):
            pass
        return marks

    def may_end(self, nature: int) -> Array:
        """Marks: 1 where the agent's present weights may end the run, 0 where not, and -inf where settled."""
        return self.attract(np.where(self.active, 0.0, -np.inf), 1.0, self.arrival_mode(FIXED, nature))

    def settle(self, where: Array, value: float) -> None:
        """Fix these positions at `value`, and make all others active."""
        self.active = ~where
        finite = np.where(np.isfinite(self.values), self.values, 0.0)
        self.values = np.where(where, value, finite)

    def activate_all(self) -> None:
        self.active = np.ones(len(self.values), bool)

    def settle_stalling(self, agent: int, nature: int) -> None:
        """Settle the positions where the one free player, who gains by it, can keep the run from arriving."""
        arrival = 1.0 if agent == FIXED else -1.0  # as a reward: an agent that stalls is one that avoids the goal
        mode = self.arrival_mode(agent, nature)
        mode = mode._replace(terminal_value=arrival * mode.terminal_value)
        marks = self.attract(np.zeros(len(self.values)), arrival, mode)
        stalled = marks == 0
        self.sweep(CHOOSE, mode, stalled, marks)
        if self.stalling_is_infinite and stalled.any():  # then any chance of getting there is as bad
            stalled = self.attract(-1.0 * stalled, -1.0, mode._replace(terminal_value=0.0), choosing=True) != 0
        self.settle(stalled, self.never_ending_reward)

    def settle_unless_surely_ending(self, nature: int) -> None:
        """Settle where the agent cannot end the run with probability 1. Elsewhere, choose acts that do.

        This is the nested fixed point for almost-sure reachability (de Alfaro 1997).
        """
        mode = self.arrival_mode(MAXIMISES, nature)
        lost = np.zeros(len(self.values), bool)
        while True:
            marks = self.attract(np.where(lost, -np.inf, 0.0), 1.0, mode, choosing=True)
            newly_lost = marks == 0
            if not newly_lost.any():
                break
            self.sweep(CHOOSE, mode, newly_lost, marks)
            lost |= newly_lost
        self.settle(lost, -np.inf)

    def require_ending(self) -> None:
        """Undiscounted rewards have a total only if every run ends, whatever the free players do."""
        if self.discounted or self.stalling_favours:
            return
        agent = FIXED if self.product.agent else MINIMISES
        marks = self.attract(np.zeros(len(self.values)), 1.0, self.arrival_mode(agent, MINIMISES))
        if not marks.all():
            state = self.product.positions[marks.argmin(), 0]
            raise InputError(
                f"a run can go on for ever from the state {self.rules.model.states[state]!r}, so undiscounted rewards "
                "have no total; give a horizon or a discount below 1, or make them costs"
            )

    # Best responses

    def nature_best_response(self) -> None:
        """To the agent's weights."""
        if self.stalling_favours == "nature":
            self.settle_stalling(FIXED, MINIMISES)
        else:
            self.activate_all()
        self._policy_iteration(FIXED, MINIMISES)

    def agent_best_response(self, warm: bool = False) -> None:
        """To nature's choices. With `warm`, start from the acts that `values` suggest."""
        self.activate_all()
        if self.stalling_is_infinite:
            self.settle_unless_surely_ending(FIXED)
        elif self.stalling_favours == "agent":
            self.settle_stalling(MAXIMISES, FIXED)
        if warm:
            self.choose_greedily(FIXED)
        self._policy_iteration(MAXIMISES, FIXED)

    def _policy_iteration(self, agent: int, nature: int) -> None:
        """Evaluate and improve in turn (Howard 1960), for the one player that is not FIXED."""
        for _ in range(MAX_ROUNDS):
            self.evaluate()
            evaluated = self.values.copy()
            mode = self.mode(agent, nature)
            where = self.active & np.isfinite(evaluated)
            if not self.sweep(IMPROVE, mode, where):
                self.values = evaluated
                return
            self.sweep(IMPROVE, mode, where)  # a second sweep is cheaper than the evaluation that it may save
