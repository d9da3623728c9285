"""Seeded random models for the benchmarks, mostly as documents."""

import random

import numpy as np
from scipy.sparse import csr_array


def interval_model(seed, states, labels=2, actions=3):
    """Each row has three successors, with intervals of width 0.16."""
    rng, names = random.Random(seed), [f"s{i}" for i in range(states)]
    moves = [f"a{i}" for i in range(actions)]

    def row():
        cut, other = sorted(rng.sample(range(10, 91, 10), 2))
        shares = (cut, other - cut, 100 - other)
        return {t: [(p - 8) / 100, (p + 8) / 100] for t, p in zip(rng.sample(names, 3), shares)}

    return {
        "actions": moves,
        "discount": 0.95,
        "initial": "s0",
        "transitions": {s: {a: row() for a in moves} for s in names},
        "rewards": {s: {a: rng.randint(-10, 10) for a in moves} for s in names},
        "observations": {"agent": {s: f"z{i % labels}" for i, s in enumerate(names)}},
    }


def interval_arrays(seed, states, actions=2):
    """Bounds and rewards for `from_arrays`. Each row has three successors anywhere, each within 20% of a centre."""
    rng = np.random.default_rng(seed)
    pointers = np.arange(0, 3 * states + 1, 3)
    lower, upper = [], []
    for _ in range(actions):
        gaps = rng.integers(1, states // 3, size=(states, 3))
        targets = (rng.integers(states, size=(states, 1)) + gaps.cumsum(axis=1)) % states
        centre = csr_array((rng.dirichlet([3] * 3, states).ravel(), targets.ravel(), pointers), (states, states))
        lower.append(0.8 * centre)
        upper.append(1.2 * centre)
    return (lower, upper), rng.uniform(-10, 10, (states, actions))


def dense_pomdp_text(seed, states, actions=2):
    """A .pomdp file in which every state can follow every other."""
    rng = np.random.default_rng(seed)
    lines = [f"discount: 0.95\nvalues: reward\nstates: {states}\nactions: {actions}\nobservations: 2"]
    for action in range(actions):
        lines.append(f"T: {action}")
        lines += [("%.12f " * states) % tuple(row) for row in rng.dirichlet([1] * states, states).tolist()]
        lines.append(f"O: {action}")
        lines += [f"{percent / 100} {(100 - percent) / 100}" for percent in rng.integers(1, 100, states)]
        lines += [f"R: {action} : {state} : * : * {rng.integers(10)}" for state in range(states)]
    return "\n".join(lines) + "\n"


def shared_model(seed, states=4):
    """Two variables are shared among all rows, and nature has labels of its own."""
    rng, names = random.Random(seed), [f"s{i}" for i in range(states)]

    def row():
        v = rng.choice("pq")
        return dict(zip(rng.sample(names, 3), (f"0.8*{v}", f"0.8*(1 - {v})", 0.2)))

    return {
        "actions": ["a0", "a1"],
        "initial": "s0",
        "variables": {"p": [0.1, 0.9], "q": [0.1, 0.9]},
        "transitions": {s: {"a0": row(), "a1": row()} for s in names},
        "rewards": {s: {"a0": rng.randint(-10, 10), "a1": rng.randint(-10, 10)} for s in names},
        "observations": {
            "agent": {s: f"z{i % 2}" for i, s in enumerate(names)},
            "nature": {s: f"n{i // 2 % 2}" for i, s in enumerate(names)},
        },
    }


def inventory(levels, shared=False):
    """A shop whose stock is miscounted now and then. Demand has intervals, or hangs on one shared variable."""
    names, orders = [f"n{i}" for i in range(levels)], {"wait": 0, "few": 2, "many": 4}
    demand = ("0.6*(1 - busy)", "0.4", "0.6*busy") if shared else ([0.2, 0.4], [0.3, 0.5], [0.2, 0.4])
    band = [f"band{i // 3}" for i in range(levels)]
    transitions, rewards, sensors = {}, {}, {}
    for stock, name in enumerate(names):
        transitions[name], rewards[name] = {}, {}
        for action, order in orders.items():
            held = max(2, min(levels - 1, stock + order))  # an emergency delivery tops it up to 2
            cost = order + 2 * bool(order) + 6 * max(0, 2 - stock - order) + stock % 7 / 4
            transitions[name][action] = {names[held - sold]: chance for sold, chance in enumerate(demand)}
            rewards[name][action] = {names[held - sold]: 4 * sold - cost for sold in range(3)}
        sensors[name] = {"*": {band[stock]: 0.85, band[stock - 3]: 0.15}}
    return {
        "actions": list(orders),
        "discount": 0.9,
        "initial": dict.fromkeys(names, f"1/{levels}"),
        "variables": {"busy": [0.3, 0.7]} if shared else {},
        "transitions": transitions,
        "rewards": rewards,
        "observations": {"agent": sensors},
    }


def queue(places, shared=False):
    """A server that works slowly or fast, and knows its queue only roughly. The load may be one shared variable."""
    names = [f"q{i}" for i in range(places)]
    arrives = "0.5*load" if shared else 0.25
    transitions, costs = {}, {}
    for length, name in enumerate(names):
        middle = min(max(length, 1), places - 2)  # an empty or a full queue moves like its neighbour
        transitions[name], costs[name] = {}, {}
        for action, (served, effort) in {"slow": (0.2, 0), "fast": (0.5, 2)}.items():
            waits = f"{1 - served} - {arrives}" if shared else round(1 - served - arrives, 2)
            transitions[name][action] = dict(zip(names[middle - 1 :], (served, waits, arrives)))
            costs[name][action] = effort + 3 * (length % 5)
    return {
        "actions": ["slow", "fast"],
        "discount": 0.9,
        "initial": dict.fromkeys(names, f"1/{places}"),
        "variables": {"load": [0.3, 0.7]} if shared else {},
        "transitions": transitions,
        "objective": "cost",
        "rewards": costs,
        "observations": {"agent": {name: f"about{i // 2}" for i, name in enumerate(names)}},
    }
