"""Play a batch of runs at once, one step at a time."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from posg.arrays import Array, distinct, members, pointers_of, sum_by
from posg.errors import InputError
from posg.policy import FIRST, AgentPolicy, Draws
from posg.polynomial import NIL, Polynomial
from reductions.rules import Rules
from rpomdp.formats.policies import observation_name
from rpomdp.simulating.natures import PolicyNature, RandomNature, drawn, pick

Nature = PolicyNature | RandomNature
MAX_TRACE_STEPS = 1_000


class Step(NamedTuple):
    """One decision of a run, in the model's names and units."""

    state: str
    node: str
    action: str
    nature: dict[str, float]  # the named variables that this step uses, and the intervals of what happened
    next_state: str
    observation: str  # blank in a terminal state
    amount: float  # undiscounted


class Trace(NamedTuple):
    steps: list[Step]
    length: int  # of the whole run, of which `steps` holds the first thousand
    total: float


class _Polynomials:
    """Flat arrays of terms, so that many polynomials are evaluated at once, each at its own point."""

    def __init__(self, polynomials: Sequence[Polynomial], reach: Array) -> None:
        terms = [(i, m, c) for i, p in enumerate(polynomials) for m, c in p.terms.items() if m]
        owner = np.array([i for i, _, _ in terms], dtype=int)
        self.offset = np.array([float(p.offset) for p in polynomials])
        self.pointers = owner.searchsorted(np.arange(len(polynomials) + 1))
        self.coefficient = np.array([float(c) for _, _, c in terms])
        self.by_term = np.cumsum([0, *(len(m) for _, m, _ in terms)])
        self.factor = np.array([v for _, m, _ in terms for v in m], dtype=int)
        sizes = np.abs(self.coefficient) * (np.multiply.reduceat(reach[self.factor], self.by_term[:-1]) if terms else 1)
        self.sizes = np.abs(self.offset) + sum_by(owner, sizes, len(polynomials))  # over all of U

    def at(self, which: Array, nature: Nature, key: Array) -> Array:
        if not len(self.factor):
            return self.offset[which]
        owner, term = members(self.pointers, which)
        if not len(term):
            return self.offset[which]
        holder, factor = members(self.by_term, term)
        values = nature.values(key[owner[holder]], self.factor[factor])
        if len(values) > len(term):
            values = np.multiply.reduceat(values, holder.searchsorted(np.arange(len(term))))
        return self.offset[which] + sum_by(owner, self.coefficient[term] * values, len(which))


class Player:
    def __init__(self, rules: Rules, agent: AgentPolicy, nature: Nature, rng: np.random.Generator) -> None:
        self.rules, self.agent, self.nature, self.rng = rules, agent, nature, rng
        self.model, self.flat = model, flat = rules.model, rules.model.flat
        reach = np.abs(np.array(model.uncertainty.bounds, dtype=float).reshape(-1, 2)).max(axis=1, initial=0)
        self.entries = _Polynomials(flat.polynomials, reach)
        fixed = np.repeat(flat.fixed, np.diff(flat.by_step))
        self.paid = np.where(flat.nonzero[flat.paid], flat.paid, fixed)  # by branch; a step has one or the other
        self.largest_amount = float(self.entries.sizes[self.paid].max(initial=0))
        self.has_sensor = np.array(list(map(bool, model.sensors)))
        self.label, self.live = np.array(model.agent.of), rules.first_action >= 0
        widest = max(int(np.diff(pointers).max(initial=1)) for pointers in (flat.by_step, flat.by_branch))
        self.batch = max(100, min(20_000, 2_000_000 // widest))

    def draw(self, pointers: Array, chances: Array, row: Array, key: Array) -> Array:
        """An entry of each row. Runs that share a row and an assignment share the work."""
        first, kind = distinct(row, key) if len(self.entries.factor) else distinct(row)
        owner, entry = members(pointers, row[first])
        weights = self.entries.at(chances[entry], self.nature, key[first[owner]])
        return entry[pick(pointers_of(owner, len(first)), weights, kind, self.rng.random(len(row)))]

    def play(self, count: int, steps: int, traced: int) -> tuple[Array, int, list[Trace]]:
        """Each run's discounted total, how many had not ended after `steps`, and the first `traced` runs."""
        model, agent, nature, rng, public = self.model, self.agent, self.nature, self.rng, self.rules.public
        flat, chances = self.flat, np.array(list(model.initial.values()), dtype=float)
        state = rng.choice(np.array(list(model.initial)), count, p=chances / chances.sum())
        totals, lengths = np.isin(state, list(model.goal)).astype(float), np.zeros(count, int)
        run, records = np.flatnonzero(self.live[state]), [list[Step]() for _ in range(min(traced, count))]
        state = state[run]
        reading, node, action = self.label[state], np.zeros(len(run), int), np.zeros(len(run), int)
        nature.begin(count)
        for t in range(steps):
            if not len(run):
                break
            seen = public[state], reading
            node = self.follow(agent.edges.draw(node, action, *seen) if t else agent.start.draw(*seen), t, node, *seen)
            action, step = self.act(node, state)
            key = nature.move(t, run, state, reading, action)
            branch = self.draw(flat.by_step, flat.moved, step, key)
            target, amount = flat.target[branch], self.entries.at(self.paid[branch], nature, key)
            totals[run] += float(model.discount) ** t * amount
            lengths[run] = t + 1
            reading, noisy = self.label[target], np.flatnonzero(self.has_sensor[target])
            if len(noisy):
                reading[noisy] = flat.reading[self.draw(flat.by_branch, flat.read, branch[noisy], key[noisy])]
            for i in range(run.searchsorted(len(records)) if t < MAX_TRACE_STEPS else 0):
                records[run[i]].append(
                    self.record(*(x[i] for x in (state, node, action, key, target, reading, amount)))
                )
            going = self.live[target]
            run, state, reading, node, action = (x[going] for x in (run, target, reading, node, action))
        return totals, len(run), [Trace(*parts) for parts in zip(records, lengths.tolist(), totals.tolist())]

    def follow(self, draws: Draws, t: int, node: Array, public: Array, reading: Array) -> Array:
        for i in np.flatnonzero(np.bincount(draws[0], minlength=len(node)) == 0)[:1]:
            place = f"node {self.agent.node_name(node[i])!r}" if t else "the start"
            seen = observation_name(self.model, public[i], reading[i])
            raise InputError(
                f"after {t} decisions the policy has no next node for {place} and the observation {seen!r}"
            )
        return drawn(draws, len(node), self.rng)

    def act(self, node: Array, state: Array) -> tuple[Array, Array]:
        """Each run's action, and the number of its step."""
        draws, model, name = self.agent.moves.draw(node), self.model, self.agent.node_name
        for i in np.flatnonzero(np.bincount(draws[0], minlength=len(node)) == 0)[:1]:
            raise InputError(f"the policy has no action in node {name(node[i])!r}")
        action = drawn(draws, len(node), self.rng)
        action = np.where(action == FIRST, self.rules.first_action[state], action)
        step = self.flat.find(state, action)
        for i in np.flatnonzero(step < 0)[:1]:
            played, where = model.actions[action[i]], model.states[state[i]]
            raise InputError(f"node {name(node[i])!r} plays {played!r}, which is not offered in {where!r}")
        return action, step

    def record(self, state: int, node: int, action: int, key: int, target: int, reading: int, amount: float) -> Step:
        model = self.model
        fixed, by_next = model.amounts(state, action)
        rows = model.transitions[state][action], model.sensor(target, action)
        polynomials = (fixed, by_next.get(target, NIL), *(p for row in rows for p in row.entries.values()))
        happened = rows[0].entries[target].variables | rows[1].entries[reading].variables
        declared = model.uncertainty.declared
        used = sorted({v for p in polynomials for v in p.variables if v < declared or v in happened})
        values = self.nature.values(np.full(len(used), key), np.array(used)).tolist() if used else []
        return Step(
            model.states[state],
            self.agent.node_name(node),
            model.actions[action],
            {model.uncertainty.names[v]: x for v, x in zip(used, values)},
            model.states[target],
            observation_name(model, model.public.of[target], reading) if self.live[target] else "",
            float(amount),
        )
