"""The POMDP that nature faces against a controller of the agent. All of it is exact.

Its states are positions, its actions are nature's moves, and its rewards are the agent's, negated. A certificate names
them by number, so the order in which they are listed here is a part of the file format.

Nature chooses anew in each step, but for the variables that the certificate cuts: once one of those has stuck, it
stays in the cell that nature has chosen for it.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from itertools import count, pairwise, product
from math import prod
from typing import NamedTuple

import numpy as np

from posg.checker.cells import control_points, corners
from posg.checker.game import CheckedGame, NatureObservation, Setting
from posg.errors import TooLargeError
from posg.model import Model
from posg.numbers import ONE, ZERO, Q
from posg.policy import ANY, AgentPolicy, Draws
from posg.polynomial import Polynomial
from posg.pomdp import PomdpStep, plain_pomdp
from posg.question import Question

MAX_ENTRIES = 3_000_000  # of the POMDP's rows
MAX_MOVES = 1_000  # after one observation

Cells = tuple[tuple[int, tuple[Q, Q]], ...]  # some variables in rising order, each with its cell


class Signal(NamedTuple):
    """What nature observes before a move."""

    seen: NatureObservation
    action: int  # under agent first the one to be answered; under nature first the last one, and at the start ANY
    stuck: Cells


class Position(NamedTuple):
    signal: Signal
    state: int
    node: int


class _PlayedStep(NamedTuple):
    reward: Q
    outcomes: list[tuple[int, int, Q]]  # (next state, reading, positive probability), where the run goes on


class Move(NamedTuple):
    """A control point of all the steps that one choice has to serve."""

    steps: dict[tuple[int, int], _PlayedStep]  # by state and action
    cells: Cells  # of the variables that have stuck, and of those that may do so now
    values: dict[int, Q]  # the corner, or the mean of the control point's corners


class NaturePomdp:
    """Positions are numbered by the first step that reaches them, and then in sorted order.

    The reading of a position is the number of its signal. `pace` is called now and then, and may raise to give up.
    """

    def __init__(
        self,
        model: Model,
        question: Question,
        agent: AgentPolicy,
        cuts: Mapping[int, Sequence[Q]],
        pace: Callable[[], None] = lambda: None,
    ) -> None:
        self._game = CheckedGame(Setting(model, question, exact=True), [agent])
        self._agent = agent
        self._cells = {variable: _cells_of(*model.uncertainty.bounds[variable], at) for variable, at in cuts.items()}
        self._actions = cache(self._find_actions)
        self._arrivals = cache(self._find_arrivals)
        self._moves = cache(self._find_moves)
        self.positions: list[Position] = []
        self._numbers: dict[Position, int] = {}  # as they are met, which is not their final order

        start = self._start()
        listed: list[Position] = []
        steps: list[list[PomdpStep]] = []
        entries = 0
        for time in count(1):
            layer = sorted(self.positions[len(listed) :])
            if not layer:
                break
            listed += layer
            for position in layer:
                pace()
                # What is first reached in the last step is reached in no other, and nothing follows it.
                steps.append(list(self._steps(position, goes_on=time != question.horizon)))
                entries += sum(1 + len(step.successors) for step in steps[-1])
                if entries > MAX_ENTRIES:
                    raise TooLargeError(f"nature's POMDP has over {MAX_ENTRIES:,} entries")

        place = {self._numbers[position]: i for i, position in enumerate(listed)}

        def placed(chances: Mapping[int, Q]) -> dict[int, Q]:
            return {place[number]: chance for number, chance in chances.items()}

        self.positions = listed
        self.readings: dict[Signal, int] = {}
        readings = [self.readings.setdefault(position.signal, len(self.readings) + 1) for position in listed]
        rows = [{k: PomdpStep(step.reward, placed(step.successors)) for k, step in enumerate(own)} for own in steps]
        self.model = plain_pomdp(placed(start), rows, [0] * len(rows), readings, model.discount)
        self.question = Question(question.horizon, "zero", "agent-first", "all")

    def moves(self, signal: Signal) -> list[Move]:
        """In the order of the POMDP's actions."""
        return self._moves(signal if self._game.question.agent_first else signal._replace(action=ANY))

    def _start(self) -> dict[int, Q]:
        game = self._game
        found: dict[int, Q] = defaultdict(Q)
        drawn = game.agent_starts(self._agent, game.start_state, game.start_reading)
        for start, node, node_chance in zip(*(part.tolist() for part in drawn)):
            state = int(game.start_state[start])
            for number, chance in self._arriving(state, int(game.start_reading[start]), node, ANY, ()):
                found[number] += game.start_chance[start] * node_chance * chance
        return found

    def _steps(self, position: Position, goes_on: bool) -> Iterator[PomdpStep]:
        """One for each move of nature."""
        game = self._game
        signal, state, node = position
        actions = [(signal.action, ONE)] if game.question.agent_first else self._actions(node, state)
        for move in self.moves(signal):
            reward = ZERO
            successors: dict[int, Q] = defaultdict(Q)
            for action, action_chance in actions:
                played = move.steps[state, action]
                reward += action_chance * played.reward
                sticking = game.sticks(signal.seen, action) if move.cells else ()
                stuck = tuple(item for item in move.cells if item in signal.stuck or item[0] in sticking)
                for target, reading, outcome_chance in played.outcomes if goes_on else ():
                    weight = action_chance * outcome_chance
                    for number, chance in self._arrivals(node, action, target, reading, stuck):
                        successors[number] += weight * chance
            yield PomdpStep(-reward, successors)

    def _find_actions(self, node: int, state: int) -> list[tuple[int, Q]]:
        return _lottery(self._game.agent_acts(self._agent, np.array([node]), np.array([state])))

    def _find_arrivals(self, node: int, action: int, state: int, reading: int, stuck: Cells) -> list[tuple[int, Q]]:
        """The positions that follow an outcome."""
        query = (np.array([part]) for part in (node, action, state, reading))
        return [
            (number, edge_chance * chance)
            for next_node, edge_chance in _lottery(self._game.agent_follows(self._agent, *query))
            for number, chance in self._arriving(state, reading, next_node, action, stuck)
        ]

    def _arriving(self, state: int, reading: int, node: int, last_action: int, stuck: Cells) -> Iterator[tuple[int, Q]]:
        """Under agent first, the agent draws its action before nature has to move."""
        game = self._game
        seen = game.nature_sees_one(state, reading)
        for action, chance in self._actions(node, state) if game.question.agent_first else [(last_action, ONE)]:
            position = Position(Signal(seen, action, stuck), state, node)
            if position not in self._numbers:
                self._numbers[position] = len(self.positions)
                self.positions.append(position)
            yield self._numbers[position], chance

    def _find_moves(self, signal: Signal) -> list[Move]:
        """By equation (5), any assignment acts as a lottery over these, whichever of the steps is the true one."""
        game = self._game
        uncertainty = game.model.uncertainty
        steps = [
            (state, action)
            for state in sorted(game.compatible_states[signal.seen])
            for action in game.model.transitions[state]
            if signal.action in (ANY, action)
        ]
        sticking = frozenset().union(*(game.sticks(signal.seen, action) for _, action in steps))
        fresh = sorted(sticking.intersection(self._cells).difference(dict(signal.stuck)))
        _require_few(prod(len(self._cells[variable]) for variable in fresh))
        moves: list[Move] = []
        for chosen in product(*(self._cells[variable] for variable in fresh)):
            box = dict(sorted([*signal.stuck, *zip(fresh, chosen)]))
            if all(corners(uncertainty, uncertainty.blocks[block], box) for block in uncertainty.blocks_of(box)):
                moves += self._moves_within(box, steps)
                _require_few(len(moves))
        return moves

    def _moves_within(self, box: dict[int, tuple[Q, Q]], steps: list[tuple[int, int]]) -> Iterator[Move]:
        model = self._game.model
        outcomes = {step: _outcomes(model, *step) for step in steps}
        polynomials = [_reward(model, *step) for step in steps]
        polynomials += [chance for step in steps for chance in outcomes[step].values()]
        blocks = model.uncertainty.blocks_of(set().union(*(polynomial.variables for polynomial in polynomials)))
        _require_few(prod(len(corners(model.uncertainty, model.uncertainty.blocks[block], box)) for block in blocks))
        variables = [variable for block in blocks for variable in model.uncertainty.blocks[block].variables]
        rows = control_points(model.uncertainty, [*polynomials, *map(Polynomial.variable, variables)], blocks, box)
        unlike = {tuple(row[: len(polynomials)]): row[len(polynomials) :] for row in sorted(rows)}
        for numbers, values in unlike.items():
            if min(numbers[len(steps) :]) < 0:
                raise TooLargeError("a step is so far from affine that a control point has a negative probability")
            chances = iter(numbers[len(steps) :])
            played = {}
            for step, reward in zip(steps, numbers):
                listed = [(target, reading, next(chances)) for target, reading in outcomes[step]]
                going_on = [outcome for outcome in listed if outcome[2] and self._game.running[outcome[0]]]
                played[step] = _PlayedStep(model.sign * reward, going_on)
            yield Move(played, tuple(box.items()), dict(zip(variables, values)))


def _cells_of(low: Q, high: Q, cuts: Sequence[Q]) -> list[tuple[Q, Q]]:
    """Closed intervals that cover a variable's range, wherever the cuts are."""
    return list(pairwise([low, *sorted({cut for cut in cuts if low < cut < high}), high]))


def _require_few(moves: int) -> None:
    if moves > MAX_MOVES:
        raise TooLargeError(f"nature has over {MAX_MOVES:,} moves in one step")


def _lottery(drawn: Draws) -> list[tuple[int, Q]]:
    """The results of a single query, with their probabilities."""
    _, results, chances = drawn
    return list(zip(results.tolist(), chances.tolist()))


def _reward(model: Model, state: int, action: int) -> Polynomial:
    """The expected amount of a step, in the model's own units."""
    fixed, by_next = model.amounts(state, action)
    row = model.transitions[state][action].entries
    return Polynomial.sum([fixed, *(row[target] * amount for target, amount in by_next.items())])


def _outcomes(model: Model, state: int, action: int) -> dict[tuple[int, int], Polynomial]:
    """The probability of each next state and reading. Those where the run ends must not be negative either."""
    return {
        (target, reading): moved * read
        for target, moved in sorted(model.transitions[state][action].entries.items())
        for reading, read in sorted(model.sensor(target, action).entries.items())
    }
