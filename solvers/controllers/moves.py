"""The changes that the search makes to a controller, compiled: add nodes, rewire them and retire them."""

import numpy as np

from posg.arrays import Array
from solvers.compiling import allocating, inner, outer, pasted
from solvers.controllers.kernels import (
    Nodes,
    World,
    back_up,
    best_node,
    branch,
    expect,
    follow,
    gather,
    refresh,
    respond,
)


@allocating
def rewire(world: World, nodes: Nodes, which: Array, least: float) -> None:
    """Give each node the best action and edges for its belief, if they gain `least` or avoid a retired node."""
    ranks, masses = np.empty_like(world.ranks), np.empty_like(world.masses)
    for n in which:
        region, edges = nodes.region[n], nodes.edges[nodes.links[n] : nodes.links[n + 1]]
        count = gather(nodes.belief[nodes.at[n] : nodes.at[n + 1]], ranks, masses)
        respond(world, nodes, region, nodes.action[n], edges, ranks[:count], True)
        present = expect(world, masses[:count]) + least * masses[:count].sum()
        for target in edges:
            present = -np.inf if nodes.retired[target] else present
        action, worth = back_up(world, nodes, region, ranks[:count], masses[:count])
        if worth > present:
            nodes.action[n] = action
            for e in range(len(edges)):
                edges[e] = world.chosen[e]


@outer
def retire(world: World, nodes: Nodes, which: Array, rent: float) -> None:
    """Retire in turn each node whose belief loses less than its rent by going to the next best."""
    for n in which:
        count = gather(nodes.belief[nodes.at[n] : nodes.at[n + 1]], world.ranks, world.masses)
        loss = -best_node(nodes, nodes.region[n], world.ranks[:count], world.masses[:count], n)[1]
        for i in range(count):
            loss += world.masses[i] * nodes.values[nodes.at[n] + world.ranks[i]]
        nodes.retired[n] = loss <= rent


@pasted
def _add(world: World, nodes: Nodes, region: int, ranks: Array, masses: Array, weight: float, least: float) -> bool:
    """Add a node for a belief of mass 1 if it gains `least`. Returns whether there was room."""
    own, n = world.regions, nodes.filled[0]
    action, worth = back_up(world, nodes, region, ranks, masses)
    if worth <= best_node(nodes, region, ranks, masses, -1)[1] + least:
        return True
    at, size = nodes.at[n], own.by_region[region + 1] - own.by_region[region]
    links, width = nodes.links[n], own.exits[region + 1] - own.exits[region]
    if n == len(nodes.region) or at + size > len(nodes.values) or links + width > len(nodes.edges):
        return False
    nodes.region[n], nodes.action[n], nodes.at[n + 1], nodes.links[n + 1] = region, action, at + size, links + width
    for e in range(width):
        nodes.edges[links + e] = world.chosen[e]
    for i in range(len(ranks)):
        nodes.belief[at + ranks[i]] = weight * masses[i]
    refresh(world, nodes, np.full(1, n))
    last = region
    while nodes.sibling[last] >= 0:
        last = nodes.sibling[last]
    nodes.sibling[last], nodes.filled[0] = n, n + 1
    return True


@inner
def _draw(weights: Array, u: float) -> int:
    u *= weights.sum()
    for i in range(len(weights) - 1):
        u -= weights[i]
        if u < 0:
            return i
    return len(weights) - 1


@allocating
def explore(
    world: World,
    nodes: Nodes,
    roots: Array,
    lengths: Array,
    told: Array,
    least: float,
    weight: float,
    rng: np.random.Generator,
) -> bool:
    """Simulate beliefs from those of the `roots`, and add nodes on the way back. Returns whether there was room.

    A run follows the controller, but now and then takes a random action or `told`, the robust MDP's action in the
    true state (Shani, Brafman and Shimony 2007).
    """
    own, depth = world.regions, lengths.max() + 2
    ranks, masses = np.empty((depth, len(world.ranks)), np.int64), np.empty((depth, len(world.ranks)))
    counts, regions = np.zeros(depth, np.int64), np.zeros(depth, np.int64)
    for k in range(len(roots)):
        n, t, daring = roots[k], 0, rng.random() ** 2
        regions[0], counts[0] = (
            nodes.region[n],
            gather(nodes.belief[nodes.at[n] : nodes.at[n + 1]], ranks[0], masses[0]),
        )
        rank = ranks[0, _draw(masses[0, : counts[0]], rng.random())]
        while True:
            region, where, mass = regions[t], ranks[t, : counts[t]], masses[t, : counts[t]]
            total = mass.sum()
            for i in range(len(mass)):
                mass[i] /= total
            if t == lengths[k]:
                break
            state, n = own.state[own.by_region[region] + rank], best_node(nodes, region, where, mass, -1)[0]
            first, end, action = own.by_state[state], own.by_state[state + 1], nodes.action[n]
            respond(world, nodes, region, action, nodes.edges[nodes.links[n] :], where, True)
            step = first + int(rng.random() * (end - first))
            if rng.random() > (0.3 if t < 2 else 0.1 * daring):
                action = told[state] if action < 0 or rng.random() < daring else action
                for other in range(first, end):
                    step = other if own.action[other] == action else step
            o = own.by_step[step] + _draw(world.kernel[own.by_step[step] : own.by_step[step + 1]], rng.random())
            if own.place[o] < 0:
                break
            branch(world, region, own.action[step], where, mass)
            regions[t + 1], rank = own.exit_region[own.exits[region] + own.exit[o]], own.place[o]
            counts[t + 1] = follow(world, own.exit[o], ranks[t + 1], masses[t + 1])
            if not counts[t + 1]:
                break
            t += 1
        for i in range(t, -1, -1):
            if not _add(world, nodes, regions[i], ranks[i, : counts[i]], masses[i, : counts[i]], weight, least):
                return False
    return True
