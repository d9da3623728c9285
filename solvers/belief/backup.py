"""The point-based backup: one step of the Bellman equation at one belief b, for both bounds.

Nature sees the state s, so it picks a lottery x_s over U in each. Under x, action a earns r_a(x), and observation z
comes with the flow f_az(x), which is the next belief times its probability. Both are linear in x:

    r_a = Σ_s b(s) E r_u(s, a)        f_az(s') = Σ_s b(s) E P_u(s', z | s, a)        with u drawn from x_s

Extend the value V from beliefs to flows by V(c b) = c V(b). Then V(b) is the greatest, over the moves, of

    min_x max_a  r_a(x) + discount Σ_z V(f_az(x))

where a ranges over the move's actions; under agent first each move has just one. V is convex, which gives two bounds:

    below   V(f) >= max_α α · f,   over the alpha vectors;
    above   V(f) <= Σ_j λ_j v_j + c · (f - Σ_j λ_j b_j),   for any λ >= 0 with Σ_j λ_j b_j <= f,

over the points (b_j, v_j), with c the upper bounds in single states. With either in place of V, the minimum is an LP
(`backup_lp`). Below, its duals are a new node of the agent (`nodes`). Above, x and λ are a proof (`proofs`).
A node's vector and a proof's value are computed anew from those, so an LP's errors cost tightness and never soundness.

In the code, an *act* is an a, a *signal* a pair (a, z), and a *slot* a triple (a, z, s'). A *mix* is an α with its
weight, and a *link* is a point with its λ_j. The decorators only say how to compile; see `solvers.compiling`.
"""

import numpy as np

from posg.arrays import Array
from solvers.belief.backup_lp import ABOVE, BELOW, best_act, solve
from solvers.belief.best_response import begin_lottery, find_flow
from solvers.belief.candidates import spares_lp, start_without_links
from solvers.belief.graph import SupportGraph
from solvers.belief.nodes import keep_node
from solvers.belief.proofs import add_link
from solvers.belief.store import BELIEF, LINKS, PROOF, STAMP, UPPER, VECTOR, best_alpha
from solvers.belief.workspace import EPSILON, FEW_SLOTS, Workspace
from solvers.compiling import inner, outer, pasted
from solvers.simplex import Tableau

# How to back up the upper bound: not at all; against the lottery that the lower one left, or against a better one;
# or, where nature has no choice, by the links of the old proof.
# They are NumPy's integers, since numba would compile `back_up` anew for each plain one.
LOWER_ONLY, SAME_LOTTERY, BEST_LOTTERY, OLD_LINKS = np.arange(4)
NATURE_KEEPS = np.False_  # its lottery; NumPy's, for the same reason


@outer
def back_up(
    graph: SupportGraph, work: Workspace, lp: Tableau, move: int, belief: Array, to_beat: float, upper: int
) -> float:
    """A move's lower bound at a belief. If it is above `to_beat`, its node is kept as a new alpha vector.

    Unless `upper` is LOWER_ONLY, the upper bound of each act and signal is left in `work`, with the links. Where that
    can start from an old proof, `counts.hint`, and the lower bound is of no use, it is not found and 0 is returned.
    """
    counts = work.counts[0]
    here = graph.moves[move]
    counts.node = 0
    begin_lottery(graph, work, move, belief)
    find_flow(graph, work, move, belief)
    needs_lower = upper == LOWER_ONLY or here.free or to_beat < np.inf or not counts.hint
    lower = _start_on_vectors(graph, work, move) if needs_lower else 0.0
    counts.scale = min(1.0, max(counts.least_scale, abs(lower)))
    if here.free:  # nature has a choice, and the LP returns what it gains over its first lottery
        lower -= solve(graph, work, lp, move, belief, BELOW)
    if lower > to_beat + 10 * EPSILON * counts.scale:
        keep_node(graph, work, move)
    if upper == OLD_LINKS:
        _take_old_links(graph, work, move)
    elif upper != LOWER_ONLY:
        nature_may_change = upper == BEST_LOTTERY and here.free != 0 and here.slots <= counts.max_slots
        _find_links(graph, work, lp, move, belief, nature_may_change)
    if upper != LOWER_ONLY:
        _value_of_links(graph, work, move)
    return lower


@inner
def _start_on_vectors(graph: SupportGraph, work: Workspace, move: int) -> float:
    """max_a r_a + discount Σ_z max_α α · f_az, under nature's first lottery. Mix z is the best vector for signal z."""
    here = graph.moves[move]
    for act in range(here.actions):
        work.acts[act].value = work.acts[act].reward
        work.acts[act].chance = 1.0
    for z in range(here.signals):
        signal = graph.signals[here.signal + z]
        flow = work.flow[signal.offset : signal.offset + signal.size]
        is_empty = here.free != 0
        for i in range(len(flow) if is_empty else 0):
            is_empty &= flow[i] <= 0
        if is_empty:  # nature may yet send mass here, so take a vector that is good all round
            flow = work.after[signal.offset : signal.offset + signal.size]
            for i in range(len(flow)):
                flow[i] = 1.0
        alpha, value = best_alpha(graph.supports, work.counts, work.heap, work.shelves, signal.support, flow)
        if not is_empty:
            work.acts[signal.act].value += here.discount * value
        work.mixes[z].signal = z
        work.mixes[z].item = alpha
        work.mixes[z].weight = 1.0
        work.signals[z].column = 0
        for i in range(signal.size):
            work.slots[signal.offset + i].base = work.heap[alpha + VECTOR + i]
    work.counts[0].mixes = here.signals
    return work.acts[best_act(work.acts, here.actions)].value


@pasted
def _find_links(
    graph: SupportGraph, work: Workspace, lp: Tableau, move: int, belief: Array, nature_may_change: bool
) -> None:
    """Choose λ: by one LP with nature's lottery, or else for each signal apart."""
    counts = work.counts[0]
    here = graph.moves[move]
    counts.links = 0
    start_without_links(graph, work, move, nature_may_change)
    counts.scale = min(1.0, max(counts.scale, abs(work.acts[best_act(work.acts, here.actions)].value)))
    if nature_may_change:
        solve(graph, work, lp, move, belief, ABOVE)
    # That LP lowers only the acts that attain the maximum. The others get their best links in a second pass.
    again = nature_may_change and counts.thorough and here.actions > 1
    if again:
        counts.links = 0
        start_without_links(graph, work, move, NATURE_KEEPS)
    if again or not nature_may_change:
        for z in range(here.signals):
            own = work.signals[z]
            if own.end == own.first and not own.sifts:
                continue
            if own.reached > FEW_SLOTS:
                signal = graph.signals[here.signal + z]
                links = counts.links
                if _sawtooth(work, z, signal.offset, signal.size) or spares_lp(work.counts, own.reached):
                    continue
                counts.links = links
            solve(graph, work, lp, move, belief, z)


@pasted
def _take_old_links(graph: SupportGraph, work: Workspace, move: int) -> None:
    """Take λ from the proof `hint`."""
    heap = work.heap
    counts = work.counts[0]
    here = graph.moves[move]
    for signal in graph.signals[here.signal : here.signal + here.signals]:
        for i in range(signal.size):
            work.slots[signal.offset + i].base = graph.members[graph.supports[signal.support].member + i].upper
    counts.links = 0
    for at in range(counts.hint + PROOF, counts.hint + PROOF + 3 * int(heap[counts.hint + LINKS]), 3):
        if heap[at] >= 0:
            add_link(work.counts, work.links, int(heap[at]) - here.signal, int(heap[at + 1]), heap[at + 2])


@inner
def _sawtooth(work: Workspace, z: int, first: int, size: int) -> bool:
    """Take as much as fits of the point that lowers a flow's bound most, and again. Returns whether one took all."""
    heap = work.heap
    counts = work.counts[0]
    rest = work.after[first : first + size]
    mass = 0.0
    for i in range(len(rest)):
        rest[i] = work.flow[first + i]
        mass += rest[i]
    candidates = work.candidates[work.signals[z].first : work.signals[z].end]
    for _ in range(counts.teeth):
        best = 0
        share = 0.0
        most = EPSILON * counts.scale
        for candidate in candidates:
            gain = candidate.gain
            fits = mass  # min_i rest_i / b_i, which is given up once it cannot win
            if fits * gain <= most:
                continue
            belief = heap[candidate.point + BELIEF :]
            for i in range(len(rest)):
                if rest[i] < fits * belief[i]:
                    fits = rest[i] / belief[i]
                    if fits * gain <= most:
                        break
            if fits * gain > most:
                best = candidate.point
                share = fits
                most = fits * gain
        counts.effort += 20 * len(candidates)
        if best == 0:
            break
        add_link(work.counts, work.links, z, best, share)
        heap[best + STAMP] = counts.clock
        if share >= mass * (1 - 1e-12):
            return True
        for i in range(len(rest)):
            rest[i] = max(rest[i] - share * heap[best + BELIEF + i], 0.0)
    return False


@inner
def _value_of_links(graph: SupportGraph, work: Workspace, move: int) -> None:
    """Each signal's Σ_j λ_j v_j + c · rest, where rest = f - Σ_j λ_j b_j, and from those the value of each act.

    A link that takes more than there is is cut down. What rounding still overdraws is charged at the least value.
    """
    heap = work.heap
    counts = work.counts[0]
    here = graph.moves[move]
    overdraft = counts.overdraft * counts.scale
    for z in range(here.signals):
        work.signals[z].value = 0.0
    for slot in range(here.slots):
        work.slots[slot].rest = work.flow[slot]
    for link in work.links[: counts.links]:
        signal = graph.signals[here.signal + link.signal]
        slots = work.slots[signal.offset : signal.offset + signal.size]
        belief = heap[link.item + BELIEF :]
        for i in range(len(slots)):
            if link.weight * belief[i] > max(slots[i].rest, 0.0) + overdraft:
                link.weight = max(slots[i].rest, 0.0) / belief[i]
        for i in range(len(slots)):
            slots[i].rest -= link.weight * belief[i]
        work.signals[link.signal].value += link.weight * heap[link.item + UPPER]
    for act in range(here.actions):
        work.acts[act].value = work.acts[act].reward
    for z in range(here.signals):
        signal = graph.signals[here.signal + z]
        for slot in work.slots[signal.offset : signal.offset + signal.size]:
            work.signals[z].value += slot.rest * (slot.base if slot.rest >= 0 else counts.least_value)
        work.acts[signal.act].value += here.discount * work.signals[z].value
