"""The game on nature's corners, with nature's past moves factored out of the tree.

A history lists the actions and nature's observations so far, with this step's action under agent first. An entry of a
history is a state and a sequence of the agent that nature cannot tell from the history's other entries. An option is a
corner that nature may pick there. A column of a history is one way to have picked options at the histories above it,
so a history and a column make one information set of nature.

Columns are never stored: option o in column c leads to column c × options + o of each history below. With m(e, c) the
discounted probability that chance leads to entry e in column c, the agent's plan x and nature's plan y give

    V(x, y) = Σ_{history, c, o} y(history, c, o) Σ_e m(e, c) (payoff x)[e, o].
"""

import math
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from posg.arrays import Array, distinct, fingerprints, members, pointers_from, pointers_of, spans
from posg.errors import TooLargeError
from posg.policy import ANY
from reductions.game import SIGNAL_WIDTH, Posg, Position
from reductions.rules import Rules
from reductions.tree import PYTHON_COST
from solvers.budget import Budget

MAX_TERMS = 6_000_000  # links × options
MAX_SEQUENCES = 20_000_000  # of nature
MAX_MASSES = 200_000_000  # entries × columns, of all histories
MAX_STACK = 50_000_000  # the same of the widest history, or its sequences, times the steps


class AgentTree(NamedTuple):
    """The agent's information sets, sorted by step. Sequence 0 is the empty one."""

    step: Array  # by information set
    parent: Array  # by information set: the sequence that leads to it
    signal: Array  # by information set: (public, reading)
    sequences: Array  # pointers by information set
    action: Array  # by sequence


class NatureTree(NamedTuple):
    """Nature's histories, sorted by step, then parent. History 0 comes before the game, with one entry and option."""

    # By history:
    children: Array  # pointers
    options: Array  # how many
    first_sequence: Array  # nature's sequence for column c and option o is first_sequence + c × options + o
    entries: Array  # pointers
    first_row: Array  # the payoff's row for the history's entry e and option o is first_row + e × options + o

    # By entry:
    agent_sequence: Array
    links: Array  # pointers

    # By link, which is a way to come to an entry:
    source: Array  # an entry of the parent, counted from that history's first
    first_chance: Array  # its place in `chance`, to which the parent's option is added

    chance: Array  # with the discount


class _HistoryLevel(NamedTuple):
    """The histories of one step. Histories and entries are numbered within their level."""

    parent: Array  # by history
    signal: Array  # by history: a row as in `Posg.signals`
    options: Array  # by history: how many
    first_move: Array  # by history: the place of its options in `FactoredGame.moves`
    history: Array  # by entry
    agent_sequence: Array  # by entry
    transition: Array  # by entry: its number in the `_TransitionTable`
    target: Array  # by link: an entry
    source: Array  # by link: an entry of the level before
    first_chance: Array  # by link


class _AgentLevel(NamedTuple):
    """The agent's information sets of one step."""

    step: Array
    parent: Array
    signal: Array
    action_count: Array
    action: Array  # by sequence


class _TransitionTable:
    """A transition is a state, an action and a list of nature's options. Its numbers have an entry for each option."""

    def __init__(self, posg: Posg, budget: Budget) -> None:
        self.posg = posg
        self.budget = budget
        self._numbers: dict[tuple[int, int, tuple[int, ...]], int] = {}
        self.action: list[int] = []  # by transition
        self.first_reward: list[int] = []  # by transition: its place in `reward`
        self.pointers = [0]  # by transition, to outcomes
        self.outcomes: list[tuple[int, int, int]] = []  # (state, reading, place in `chance`)
        self.reward: list[float] = []
        self.chance: list[float] = []

    def first_draw(self) -> int:
        """The transition that draws the first state."""
        states, readings, chances = (column.tolist() for column in self.posg.rules.opening)
        outcomes = {(state, reading): [chance] for state, reading, chance in zip(states, readings, chances)}
        return self._add(ANY, [float(self.posg.rules.arrived)], outcomes)

    def number(self, state: int, action: int, moves: tuple[int, ...]) -> int:
        key = (state, action, moves)
        if key not in self._numbers:
            self.budget.check()
            rewards = []
            chances: dict[tuple[int, int], list[float]] = {}
            for option, move in enumerate(moves):
                reward, outcomes = self.posg.step(state, action, move)
                rewards.append(float(reward))
                for target, reading, chance in outcomes:
                    if (target, reading) not in chances:
                        chances[target, reading] = [0.0] * len(moves)
                    chances[target, reading][option] = float(chance * self.posg.model.discount)
            self._numbers[key] = self._add(action, rewards, chances)
        return self._numbers[key]

    def _add(self, action: int, rewards: list[float], chances: dict[tuple[int, int], list[float]]) -> int:
        self.action.append(action)
        self.first_reward.append(len(self.reward))
        self.reward += rewards
        for (state, reading), by_option in chances.items():
            self.outcomes.append((state, reading, len(self.chance)))
            self.chance += by_option
        self.pointers.append(len(self.outcomes))
        return len(self.action) - 1


class FactoredGame:
    """Raises `TooLargeError` before it builds a level that is past a limit.

    Attributes:
        agent: The agent's tree.
        infoset: By sequence of the agent, from 1 on: the information set of its last move.
        nature: Nature's tree.
        payoff: Sparse by columns, [(entry, option), sequence of the agent].
        by_level: Pointers to histories.
        columns: By history, how many.
        signal: By history, a row as in `Posg.signals`.
        first_move: By history, the place of its options in `moves`.
        moves: The POSG's numbers for the options.
    """

    def __init__(self, rules: Rules, budget: Budget, max_sequences: float = math.inf) -> None:
        self.rules = rules
        self.budget = budget
        self._max_sequences = min(max_sequences, MAX_SEQUENCES)
        self.posg = Posg(rules)
        self._transitions = _TransitionTable(self.posg, budget)
        self._moves = [0]
        self._terms = 0
        none = np.zeros(0, int)
        self._agent_levels = [_AgentLevel(none, none, np.zeros((0, 2), int), none, none)]
        self._agent_sequences = 1

        levels, columns = self._unroll()
        agent = _AgentLevel(*map(np.concatenate, zip(*self._agent_levels)))
        sequences = 1 + pointers_from(agent.action_count)
        self.agent = AgentTree(agent.step, agent.parent, agent.signal, sequences, np.r_[ANY, agent.action])
        self.infoset = np.repeat(np.arange(len(agent.parent)), agent.action_count)
        self.moves = np.array(self._moves)

        rewards = np.array(self._transitions.reward)
        first_reward = np.array(self._transitions.first_reward)
        payoffs = [self._payoff(level, rewards, first_reward) for level in levels]
        if len(levels) > 1 and levels[-1].options.max() == 1:  # a last step without a choice joins the one before
            last = levels.pop()
            columns.pop()
            last_payoff = payoffs.pop()
            payoffs[-1] = payoffs[-1] + self._transition_matrix(levels[-1], last) @ last_payoff
        self._join(levels, np.concatenate(columns), payoffs)

    def _unroll(self) -> tuple[list[_HistoryLevel], list[Array]]:
        """The levels, and for each the number of columns of its histories."""
        zero = np.zeros(1, int)
        none = np.zeros(0, int)
        root = _HistoryLevel(
            parent=zero,
            signal=np.full((1, SIGNAL_WIDTH), ANY),
            options=np.ones(1, int),
            first_move=zero,
            history=zero,
            agent_sequence=zero,
            transition=np.full(1, self._transitions.first_draw()),
            target=none,
            source=none,
            first_chance=none,
        )
        levels = [root]
        columns = [np.ones(1, int)]
        all_sequences = 0
        all_masses = 0
        widest = 0
        horizon = self.rules.question.horizon
        for step in range(horizon):
            self.budget.check()
            level = self._next_level(step, levels[-1])
            if level is None:
                break
            columns.append((columns[-1] * levels[-1].options)[level.parent])
            levels.append(level)
            if step + 1 == horizon and level.options.max() == 1:  # it will join the level before, and take no room
                break
            sequences = columns[-1] * level.options
            masses = columns[-1] * np.bincount(level.history)
            all_sequences += sequences.sum()
            all_masses += masses.sum()
            widest = max(widest, sequences.max(), masses.max())
            if all_sequences > self._max_sequences or all_masses > MAX_MASSES or widest * (step + 1) > MAX_STACK:
                raise TooLargeError(f"nature has too many sequences of corners by step {step + 1}")
        return levels, columns

    def _next_level(self, step: int, before: _HistoryLevel) -> _HistoryLevel | None:
        """None if every run has ended."""
        rules = self.rules
        table = self._transitions
        pointers = np.array(table.pointers)
        outcome_counts = np.diff(pointers)[before.transition]
        self._count_terms(outcome_counts @ before.options[before.history] * len(rules.model.actions), step)

        # An arrival is an entry of the level before and an outcome of its transition.
        source, outcome = members(pointers, before.transition)
        if not len(source):
            return None
        state, reading, first_chance = np.array(table.outcomes)[outcome].T
        last_action = np.array(table.action)[before.transition[source]]
        observed = np.column_stack([last_action, rules.sees_each(state, reading)])
        _, observed_number = distinct(*observed.T)

        # A link is an arrival and an action that follows it.
        arrival, sequence, action = self._add_agent_level(step, before.agent_sequence[source], state, reading)
        parent = before.history[source[arrival]]
        seen_action = action if rules.question.agent_first else np.full(len(action), ANY)
        histories, history = distinct(parent, observed_number[arrival], seen_action)
        entries, target = distinct(history, sequence, state[arrival])
        options, first_move, transition = self._options(
            history[entries], state[arrival[entries]], action[entries], step
        )
        by_target = target.argsort(kind="stable")
        return _HistoryLevel(
            parent=parent[histories],
            signal=np.column_stack([observed[arrival[histories]], seen_action[histories]]),
            options=options,
            first_move=first_move,
            history=history[entries],
            agent_sequence=sequence[entries],
            transition=transition,
            target=target[by_target],
            source=source[arrival[by_target]],
            first_chance=first_chance[arrival[by_target]],
        )

    def _add_agent_level(self, step: int, parent: Array, state: Array, reading: Array) -> tuple[Array, Array, Array]:
        """Add the information sets of these arrivals. Returns (arrival, sequence, action) for each action on offer."""
        public = self.rules.public[state]
        first, infoset = distinct(parent, public, reading)
        examples, kind = distinct(state[first])
        offers = [sorted(self.rules.model.transitions[example]) for example in state[first[examples]].tolist()]
        owner, offer = members(np.cumsum([0, *map(len, offers)]), kind)
        actions = np.concatenate(offers)[offer]
        signal = np.column_stack([public[first], reading[first]])
        self._agent_levels.append(
            _AgentLevel(np.full(len(first), step), parent[first], signal, np.bincount(owner), actions)
        )
        arrival, place = members(pointers_of(owner, len(first)), infoset)
        sequence = self._agent_sequences + place
        self._agent_sequences += len(actions)
        return arrival, sequence, actions[place]

    def _options(self, history: Array, state: Array, action: Array, step: int) -> tuple[Array, Array, Array]:
        """From a level's entries: by history, how many corners matter and where they are; by entry, the transition."""
        rules = self.rules
        last = step + 1 == rules.question.horizon

        # Histories with the same states and actions are of one kind, and have the same options.
        rows, _ = distinct(history, state, action)
        kind = fingerprints(history[rows], history[-1] + 1, state[rows], action[rows])
        examples, key_number = distinct(kind[history], state, action)
        key_kind = kind[history[examples]]
        key_states = state[examples].tolist()
        key_actions = action[examples].tolist()
        moves_by_kind = []
        for begin, end in pairwise(pointers_of(key_kind, kind.max() + 1).tolist()):
            self.budget.check()
            some_state = key_states[begin]
            pending = key_actions[begin] if rules.question.agent_first else ANY
            position = Position("nature", some_state, rules.model.agent.of[some_state], ANY, frozenset(), (), pending)
            moves = self.posg.moves(self.posg.number(position), set(key_states[begin:end]), last)
            moves_by_kind.append(tuple(moves))
            self._count_terms(PYTHON_COST * (end - begin) * len(moves), step)

        options = np.array([len(moves) for moves in moves_by_kind])
        self._count_terms(options[kind[history]].sum(), step)
        first_move = len(self._moves) + pointers_from(options)[:-1]
        self._moves += [move for moves in moves_by_kind for move in moves]
        transitions = [
            self._transitions.number(own_state, own_action, moves_by_kind[own_kind])
            for own_kind, own_state, own_action in zip(key_kind.tolist(), key_states, key_actions)
        ]
        return options[kind], first_move[kind], np.array(transitions)[key_number]

    def _count_terms(self, terms: int, step: int) -> None:
        self._terms += terms
        if self._terms > MAX_TERMS:
            raise TooLargeError(f"the game has too many histories and corners by step {step + 1}")

    def _payoff(self, level: _HistoryLevel, rewards: Array, first_reward: Array) -> Any:
        """Sparse [(entry, option), sequence of the agent], with one reward in each row."""
        from scipy.sparse import csr_array

        self.budget.check()
        entry, place = spans(first_reward[level.transition], level.options[level.history])
        rows = (rewards[place], level.agent_sequence[entry], np.arange(len(entry) + 1))
        return csr_array(rows, shape=(len(entry), self._agent_sequences))

    def _transition_matrix(self, before: _HistoryLevel, level: _HistoryLevel) -> Any:
        """Sparse [(entry, option) of the level before, entry]: the discounted probabilities."""
        from scipy.sparse import csr_array

        options = before.options[before.history]  # by entry
        first_row = pointers_from(options)
        link, row = spans(first_row[level.source], options[level.source])
        _, place = spans(level.first_chance, options[level.source])
        chance = np.array(self._transitions.chance)[place]
        return csr_array((chance, (row, level.target[link])), shape=(first_row[-1], len(level.history)))

    def _join(self, levels: list[_HistoryLevel], columns: Array, payoffs: list[Any]) -> None:
        """Number the histories and the entries through all levels."""
        from scipy.sparse import vstack

        by_field = _HistoryLevel(*zip(*levels))  # type: ignore[arg-type]  # each field holds an array for each level

        def shifted(parts: Any, offsets: Array) -> Array:
            return np.concatenate([part + offset for part, offset in zip(parts, offsets)])

        self.by_level = np.cumsum([0, *map(len, by_field.parent)])
        entries_by_level = np.cumsum([0, *map(len, by_field.history)])
        history_count = self.by_level[-1]
        history = shifted(by_field.history, self.by_level)
        parent = shifted(by_field.parent, np.r_[-1, self.by_level])
        source = shifted(by_field.source, np.r_[0, entries_by_level])
        target = shifted(by_field.target, entries_by_level)
        options = np.concatenate(by_field.options)
        entries = pointers_of(history, history_count)
        self.nature = NatureTree(
            children=pointers_of(parent, history_count),
            options=options,
            first_sequence=pointers_from(columns * options),
            entries=entries,
            first_row=pointers_from(np.diff(entries) * options),
            agent_sequence=np.concatenate(by_field.agent_sequence),
            links=pointers_of(target, len(history)),
            source=source - entries[history[source]],
            first_chance=np.concatenate(by_field.first_chance),
            chance=np.array(self._transitions.chance),
        )
        self.columns = columns
        self.signal = np.concatenate(by_field.signal)
        self.first_move = np.concatenate(by_field.first_move)
        self.payoff = vstack(payoffs, format="csc")
