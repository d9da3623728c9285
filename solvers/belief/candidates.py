"""The points that may bound each signal's flow from above, from which the LP or the sawtooth then chooses.

In a short list, they are all the points (b, v) with v < c · b, where c holds the upper bounds in single states. In a
shelved one they are a shortlist: at first the links of the move's old proof, or else the points that lie least above
the best alpha vector. When the LP has used those up, a scan by its duals makes a new shortlist. This is sifting (Bixby
et al. 1992).
"""

from posg.arrays import Array, Record
from solvers.belief.graph import SupportGraph
from solvers.belief.shelves import BEST_RECORD, BEST_SCORE, HEAD, LANES, POINTS, scan, shelf_of
from solvers.belief.store import BELIEF, LINKS, NEXT, PROOF, UPPER
from solvers.belief.workspace import EPSILON, FEW_SLOTS, MAX_SLOTS, Workspace
from solvers.compiling import inner, pasted
from solvers.simplex import dot

BARRED = -1e200  # the price of a slot where nothing flows, since a point with mass there is of no use


@inner
def spares_lp(counts: Array, reached: int) -> bool:
    """Whether a flow that reaches this many slots is bounded by the sawtooth alone."""
    return reached > (FEW_SLOTS if counts[0].hasty else MAX_SLOTS)


@inner
def shortlist(graph: SupportGraph, work: Workspace, move: int, z: int, weight: float) -> None:
    """Make a signal's candidates the points with about the greatest  after · b_j - weight × v_j."""
    heap = work.heap
    shelves = work.shelves
    signal = graph.signals[graph.moves[move].signal + z]
    shelf = shelf_of(signal.support, POINTS)
    lanes = shelves[work.counts[0].lanes :]
    effort = scan(shelves, lanes, shelf, work.after[signal.offset : signal.offset + signal.size], weight, 0.0)
    point = graph.supports[signal.support].points
    walked = 0
    while point != shelves[shelf + HEAD]:
        score = dot(work.after, signal.offset, heap, point + BELIEF, signal.size) - weight * heap[point + UPPER]
        lane = walked % LANES
        if score > lanes[BEST_SCORE + lane]:
            lanes[BEST_SCORE + lane] = score
            lanes[BEST_RECORD + lane] = point
        walked += 1
        point = int(heap[point + NEXT])
    own = work.signals[z]
    own.end = own.first
    for lane in range(LANES):
        if lanes[BEST_RECORD + lane]:
            work.candidates[own.end].point = int(lanes[BEST_RECORD + lane])
            own.end += 1
    work.counts[0].effort += effort + walked * (4 + signal.size // 4)
    work.counts[0].walking += walked * (4 + signal.size // 4)


@pasted
def _list_old_links(work: Workspace, number: int, own: Record) -> None:
    """Those of the proof `hint` for the signal with this number."""
    heap = work.heap
    proof = work.counts[0].hint
    for at in range(proof + PROOF, proof + PROOF + (3 * int(heap[proof + LINKS]) if proof else 0), 3):
        if heap[at] == number and own.end < len(work.candidates):
            work.candidates[own.end].point = int(heap[at + 1])
            own.end += 1


@pasted
def _keep_gaining(work: Workspace, signal: Record, own: Record, unshelved: int) -> None:
    """Keep the candidates that have v < c · b, and add those that do from a list of points."""
    heap = work.heap
    counts = work.counts[0]
    listed = own.end
    hinted = own.first + own.hinted
    own.end = own.first
    own.hinted = 0
    k = own.first
    while (k < listed or unshelved) and own.end < len(work.candidates):
        if k < listed:
            point = work.candidates[k].point
        else:
            point = unshelved
            unshelved = int(heap[point + NEXT])
        gain = dot(work.after, signal.offset, heap, point + BELIEF, signal.size) - heap[point + UPPER]
        if gain > EPSILON * counts.scale:
            work.candidates[own.end].point = point
            work.candidates[own.end].gain = gain
            own.end += 1
            own.hinted += k < hinted
        k += 1
    counts.effort += (k - own.first) * (4 + signal.size // 4)
    if k - listed > 2 * LANES and not work.shelves[shelf_of(signal.support, POINTS) + HEAD]:
        counts.walking += (k - listed) * (4 + signal.size // 4)


@inner
def start_without_links(graph: SupportGraph, work: Workspace, move: int, flow_may_change: bool) -> None:
    """Each act's value with λ = 0, and each signal's candidates. Without a `hint`, `base` holds the best vectors."""
    here = graph.moves[move]
    for act in range(here.actions):
        work.acts[act].value = work.acts[act].reward
    listed = 0
    for z in range(here.signals):
        signal = graph.signals[here.signal + z]
        support = graph.supports[signal.support]
        own = work.signals[z]
        own.first = own.end = listed
        own.reached = 0
        for slot in range(signal.offset, signal.offset + signal.size):
            is_open = flow_may_change or work.flow[slot] > 0
            own.reached += is_open
            work.after[slot] = work.slots[slot].base if is_open else BARRED
        is_shelved = work.shelves[shelf_of(signal.support, POINTS) + HEAD] != 0
        has_lp = own.reached > 0 and (flow_may_change or not spares_lp(work.counts, own.reached))
        own.sifts = is_shelved and has_lp and listed + LANES <= len(work.candidates)
        if has_lp:
            _list_old_links(work, here.signal + z, own)
        own.hinted = own.end - own.first
        if own.sifts and not work.counts[0].hint:
            shortlist(graph, work, move, z, 1.0)

        for i in range(signal.size):
            slot = signal.offset + i
            upper = graph.members[support.member + i].upper
            work.slots[slot].base = upper
            work.acts[signal.act].value += here.discount * work.flow[slot] * upper
            work.after[slot] = upper if flow_may_change or work.flow[slot] > 0 else BARRED
        _keep_gaining(work, signal, own, support.points if own.reached and not own.sifts else 0)
        listed = max(own.end, listed + LANES * own.sifts)
