"""The game as arrays, with finitely many moves for nature, and in one form for both players.

    situation   a state, the agent's reading there, and the cells in which variables have stuck
    play        a situation, an action and a move of nature
    decision    where a player draws from one lottery: its observation, and for nature under agent first the action
    option      what it can draw there: an action or a move
    event       what it knows after a play, before the next observation: its option and the action

A variable that sticks is kept within a cell of its range, and nature takes corners of U within those cells. Cells that
cover the range make nature stronger than it is, and cells that are single points make it weaker.
"""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import cache
from itertools import chain, product
from math import prod
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from posg.arrays import Array, distinct
from posg.errors import TooLargeError
from posg.geometry import corners
from posg.numbers import ZERO, Q
from posg.policy import ANY, Assignment
from posg.uncertainty import Box
from reductions.rules import Rules, Seen

MAX_SITUATIONS = 400
MAX_MOVES = 1_000  # after one observation
MAX_PLAYS = 8_000

Cell = tuple[Q, Q]
Stuck = tuple[tuple[int, Cell], ...]  # some variables in rising order, each with its cell


class Situation(NamedTuple):
    state: int
    reading: int
    stuck: Stuck


class Move(NamedTuple):
    values: tuple[tuple[int, Q], ...]  # of the variables that matter to the step, or have to keep their cell
    cells: Stuck  # of those that have stuck, and of those that may do so now


class Player(NamedTuple):
    """Decisions are sorted by observation, options by decision, and events by option."""

    observation_count: int
    situation_observation: Array
    decision_observation: Array
    option_decision: Array
    event_option: Array
    event_play: Array  # one of its plays
    play_event: Array

    @property
    def option_observation(self) -> Array:
        return self.decision_observation[self.option_decision]

    @property
    def event_observation(self) -> Array:
        return self.option_observation[self.event_option]


class ArrayGame:
    """`cells` are by variable; one that has none is chosen anew in each step. Making it may raise TooLargeError."""

    def __init__(self, rules: Rules, cells: Mapping[int, Sequence[Cell]]) -> None:
        self.rules = rules
        self.cells = cells
        self._moves = cache(self._moves_after)
        model = rules.model
        self._numbers = {Situation(state, model.agent.of[state], ()): i for i, state in enumerate(rules.starts)}
        self.situations = list(self._numbers)

        plays: list[tuple[int, int, int]] = []  # rows (situation, action, the move's place in its list)
        self.play_move: list[Move] = []
        rewards = []
        links = []
        for number, situation in enumerate(self.situations):  # which grows meanwhile
            for action in model.transitions[situation.state]:
                seen = rules.sees(situation.state, situation.reading)
                moves = self._moves(seen, situation.stuck, action if rules.question.agent_first else ANY)
                for place, move in enumerate(moves):
                    point = Assignment(rules.base, move.values)
                    rewards.append(float(rules.reward(situation.state, action)(point)))
                    links += [(len(plays), *link) for link in self._successors(situation, action, move, point)]
                    plays.append((number, action, place))
                    self.play_move.append(move)
            if len(self.situations) > MAX_SITUATIONS or len(plays) > MAX_PLAYS:
                raise TooLargeError(f"it has over {MAX_SITUATIONS:,} situations or {MAX_PLAYS:,} plays")

        self.play_situation, self.play_action, play_place = np.array(plays).T
        self.rewards = np.array(rewards)
        link_play, link_target, link_chance = np.array(links).reshape(-1, 3).T
        shape = (len(plays), len(self.situations))
        self.transitions = csr_array((link_chance, (link_play.astype(int), link_target.astype(int))), shape)
        self.start = np.zeros(len(self.situations))
        self.start[: len(rules.starts)] = [float(chance) for chance in rules.starts.values()]

        # A lottery needs the same options wherever it is drawn.
        offers = {(model.public.of[s], reading, tuple(model.transitions[s])) for s, reading, _ in self.situations}
        if len({offer[:2] for offer in offers}) < len(offers):
            raise TooLargeError("the agent needs more than its last observation to tell which actions it is offered")
        nothing = np.zeros(len(plays), int)
        agent_sees = [(model.public.of[state], reading) for state, reading, _ in self.situations]
        self.agent = self._player(agent_sees, nothing, self.play_action)
        nature_sees = [(rules.sees(state, reading), stuck) for state, reading, stuck in self.situations]
        self.nature = self._player(nature_sees, self.play_action if rules.question.agent_first else nothing, play_place)
        # By observation, as the policies' tables name it.
        self.agent_observations = list(dict.fromkeys(agent_sees))
        self.nature_observations = [seen for seen, _ in dict.fromkeys(nature_sees)]

    def _player(self, observations: Sequence[Hashable], play_answered: Array, play_choice: Array) -> Player:
        numbers: dict[Hashable, int] = {}
        situation_observation = np.array([numbers.setdefault(seen, len(numbers)) for seen in observations])
        play_observation = situation_observation[self.play_situation]
        decision_play, play_decision = distinct(play_observation, play_answered)
        option_play, play_option = distinct(play_decision, play_choice)
        event_play, play_event = distinct(play_option, self.play_action)
        return Player(
            observation_count=len(numbers),
            situation_observation=situation_observation,
            decision_observation=play_observation[decision_play],
            option_decision=play_decision[option_play],
            event_option=play_option[event_play],
            event_play=event_play,
            play_event=play_event,
        )

    def _successors(self, here: Situation, action: int, move: Move, point: Assignment) -> Iterator[tuple[int, float]]:
        """The number of each situation that can follow, and its probability."""
        rules = self.rules
        sticking = rules.sticking(rules.sees(here.state, here.reading), action)
        stuck = tuple(item for item in move.cells if item in here.stuck or item[0] in sticking)
        for state, reading, probability in rules.outcomes(here.state, action):
            if chance := probability(point):
                situation = Situation(state, reading, stuck)
                if situation not in self._numbers:
                    self._numbers[situation] = len(self.situations)
                    self.situations.append(situation)
                yield self._numbers[situation], float(chance)

    def _moves_after(self, seen: Seen, stuck: Stuck, answered: int) -> list[Move]:
        """Nature's moves when it has observed `seen`, and the action `answered` unless that is ANY."""
        rules = self.rules
        offered = rules.model.transitions
        steps = [(s, action) for s in rules.compatible(seen) for action in offered[s] if answered in (ANY, action)]
        used = rules.model.uncertainty.blocks_of(chain.from_iterable(rules.used(*step) for step in steps))
        curved = rules.curved_blocks(chain.from_iterable(rules.polynomials(*step) for step in steps))
        sticking = frozenset().union(*(rules.sticking(seen, action) for _, action in steps))
        fresh = sorted(sticking.intersection(self.cells).difference(dict(stuck)))
        _require_few(prod(len(self.cells[variable]) for variable in fresh))
        moves: list[Move] = []
        for chosen in product(*(self.cells[variable] for variable in fresh)):
            cells = tuple(sorted([*stuck, *zip(fresh, chosen)]))
            moves += (Move(values, cells) for values in self._points(used, curved, dict(cells)))
            _require_few(len(moves))
        if not moves:
            raise TooLargeError("the constraints leave nature none of the values that are tried where variables stick")
        return moves

    def _points(self, used: list[int], curved: set[int], box: Box) -> Iterator[tuple[tuple[int, Q], ...]]:
        """Within `box`: the corners of `used` blocks, the centre of `curved` ones, and a point of any other it cuts."""
        uncertainty = self.rules.model.uncertainty
        blocks = sorted({*used, *uncertainty.blocks_of(box)})
        points = [corners(uncertainty, block, box)[: None if block in used else 1] for block in blocks]
        for place, own in enumerate(points):
            if blocks[place] in curved and len(own) > 1:
                points[place] = (*own, tuple(sum(values, ZERO) / len(own) for values in zip(*own)))
        _require_few(prod(map(len, points)))
        variables = [variable for block in blocks for variable in uncertainty.blocks[block].variables]
        return (tuple(zip(variables, chain(*parts))) for parts in product(*points))


def _require_few(moves: int) -> None:
    if moves > MAX_MOVES:
        raise TooLargeError(f"nature has over {MAX_MOVES:,} moves in one step")
