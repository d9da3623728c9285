"""The LPs of a backup, whose rows and columns are generated as needed. `backup` says what they are for.

Nature starts from a lottery under which the best action is worth V. It may move weight x to other corners of U, which
makes each action's reward and each signal's flow f_z linear in x. With g what it gains,

    maximise g   subject to   Q_a + g <= V for each action a,   and Σ x <= mass for each bundle of members,

where Q_a = reward_a + discount Σ_z (the bound on what follows signal z of a). That bound is

    below   α_z · f_z + e_z,                    with (α - α_z) · f_z <= e_z for every other alpha vector α;
    above   c · f_z - Σ_j λ_j (c · b_j - v_j),  with Σ_j λ_j b_j <= f_z, over the points (b_j, v_j).

Here α_z is the vector that was best at first, and c the upper bounds in single states; both are the slots' `base`.

    column   variable   row      dual
    GAIN     g          ACTION   the probability with which the agent plays the action
    CORNER   x          BUNDLE   what a new corner must gain, to be worth adding
    EXCESS   e_z        ALPHA    the probability of going on to that vector's node, times that of the action
    POINT    λ_j        SLOT     by how much the points lower the worth of a unit there

`work.lines` says what each column is, and from MAX_COLUMNS on each row, as `lp.line` holds x and then the duals.
A line's `item` is where its vector or point begins in `work.heap`, or its corner in `work.pool`.

Values are divided by the backup's `scale`, so that the simplex's tolerances are relative.
"""

from posg.arrays import Array, Record
from solvers.belief.best_response import best_response, cell_of, find_flow
from solvers.belief.candidates import BARRED, shortlist
from solvers.belief.graph import CHANCES, REWARD, SupportGraph
from solvers.belief.store import BELIEF, STAMP, UPPER, VECTOR, best_alpha
from solvers.belief.workspace import EPSILON, Workspace
from solvers.compiling import inner, pasted
from solvers.simplex import (
    MAX_COLUMNS,
    MAX_ROWS,
    Tableau,
    add_column,
    add_row,
    clear,
    column_count,
    dot,
    optimise,
    row_count,
)

ACTION, BUNDLE, ALPHA, SLOT = range(4)
GAIN, CORNER, EXCESS, POINT = range(4, 8)
# Which LP to solve. A signal's number stands for the upper bound on that signal alone, with nature held still.
BELOW = -1
ABOVE = -2
ROUGH = 1e-4  # bundles of several members settle for this share of the sweep's threshold
SPARE_ROWS = 8  # that new corners leave for alpha vectors
DUST = 1e-13  # a smaller share of a lottery is rounding
MAX_EFFORT = 200_000_000  # of one LP, after which its answer so far must do, so that the caller sees the clock


@inner
def best_act(acts: Array, count: int) -> int:
    best = 0
    for act in range(1, count):
        if acts[act].value > acts[best].value:
            best = act
    return best


@pasted
def _point_coefficient(graph: SupportGraph, work: Workspace, here: Record, row: Record, column: Record) -> float:
    signal = graph.signals[here.signal + column.index]
    belief = column.item + BELIEF
    value = 0.0
    if row.kind == SLOT and signal.offset <= row.index < signal.offset + signal.size:
        value = work.heap[belief + row.index - signal.offset]
    elif row.kind == ACTION and row.index == signal.act:
        value = work.heap[column.item + UPPER]
        for i in range(signal.size):
            value -= work.slots[signal.offset + i].base * work.heap[belief + i]
        value *= here.discount / work.counts[0].scale
    return value


@pasted
def _corner_coefficient(graph: SupportGraph, work: Workspace, here: Record, row: Record, column: Record) -> float:
    """The corner's change to each cell of its bundle, for a unit of the bundle's mass, is in the pool at its `item`."""
    entries = graph.entries
    bundle = work.bundles[column.index]
    first = here.entry + bundle.first * here.actions
    end = here.entry + bundle.end * here.actions
    change = column.item - entries[first].cell  # add a cell's number, to find its change
    value = 0.0
    if row.kind == ACTION:
        for entry in range(first + row.index, end, here.actions):
            value += work.pool[change + entries[entry].cell + REWARD]
            for cell in range(entries[entry].cell + CHANCES, entries[entry + 1].cell):
                if graph.slots[cell] >= 0:
                    value += here.discount * work.pool[change + cell] * work.slots[graph.slots[cell]].base
        value /= work.counts[0].scale
    elif row.kind == ALPHA:
        signal = graph.signals[here.signal + row.index]
        for cell in range(entries[first].cell, entries[end].cell):
            slot = graph.slots[cell]
            if signal.offset <= slot < signal.offset + signal.size:
                lead = work.heap[row.item + VECTOR + slot - signal.offset] - work.slots[slot].base
                value += work.pool[change + cell] * lead
        value /= work.counts[0].scale
    elif row.kind == SLOT:
        for cell in range(entries[first].cell, entries[end].cell):
            if graph.slots[cell] == row.index:
                value -= work.pool[change + cell]
    elif row.index == column.index:  # the row of its own bundle
        value = 1.0
    return value


@inner
def _extend(
    graph: SupportGraph, work: Workspace, lp: Tableau, move: int, kind: int, index: int, item: int, constant: float
) -> int:
    """Add a row with its right-hand side, or a column with its cost. Returns its number, or 0 if the LP is full."""
    here = graph.moves[move]
    is_row = kind < GAIN
    rows = row_count(lp)
    columns = column_count(lp)
    if (rows == MAX_ROWS) if is_row else (columns == MAX_COLUMNS):
        return 0
    new = work.lines[MAX_COLUMNS + rows if is_row else columns]
    new.kind = kind
    new.index = index
    new.item = item
    lp.line[0] = constant
    for k in range(1, columns if is_row else rows):
        row = work.lines[MAX_COLUMNS + (rows if is_row else k)]
        column = work.lines[k if is_row else columns]
        value = 0.0
        if column.kind == CORNER:
            value = _corner_coefficient(graph, work, here, row, column)
        elif column.kind == POINT:
            value = _point_coefficient(graph, work, here, row, column)
        elif column.kind == GAIN:
            value = 1.0 if row.kind == ACTION else 0.0
        elif row.kind == ACTION and row.index == graph.signals[here.signal + column.index].act:
            value = here.discount
        elif row.kind == ALPHA and row.index == column.index:
            value = -1.0
        lp.line[k] = value
    work.counts[0].effort += rows * columns
    if is_row:
        add_row(lp)
        return rows
    add_column(lp)
    return columns


@pasted
def _respond_for_bundle(graph: SupportGraph, work: Workspace, move: int, belief: Array, bundle: Record) -> float:
    """Put nature's best response at the end of the pool, and then its change to the mean. Returns what that gains."""
    pool = work.pool
    here = graph.moves[move]
    first = cell_of(graph.entries, here, bundle.first)
    response = work.counts[0].pool - first  # add a cell's number within the move
    change = response + cell_of(graph.entries, here, bundle.end) - first
    gain = 0.0
    for i in range(bundle.first, bundle.end):
        begin = cell_of(graph.entries, here, i)
        share = belief[i] / bundle.mass
        if share > 0:
            best_response(graph, work, move, i, pool[response + begin :])
        for cell in range(begin, cell_of(graph.entries, here, i + 1)):
            pool[change + cell] = share * (pool[response + cell] - pool[cell]) if share > 0 else 0.0
            slot = graph.slots[here.cell + cell]
            if slot >= 0:
                gain -= pool[change + cell] * work.after[slot]
        for act in range(here.actions):
            cell = graph.entries[here.entry + i * here.actions + act].cell - here.cell
            gain -= pool[change + cell + REWARD] * work.acts[act].chance
    return gain


@pasted
def _add_corners(graph: SupportGraph, work: Workspace, lp: Tableau, move: int, belief: Array) -> bool:
    """Add each bundle's best response to the duals, where it beats the corners that the LP has."""
    counts = work.counts[0]
    here = graph.moves[move]
    added = False
    for index in range(counts.bundles):
        bundle = work.bundles[index]
        size = cell_of(graph.entries, here, bundle.end) - cell_of(graph.entries, here, bundle.first)
        if counts.pool + 2 * size > len(work.pool) // 2 or row_count(lp) >= MAX_ROWS - SPARE_ROWS:
            break
        gain = _respond_for_bundle(graph, work, move, belief, bundle)
        price = counts.scale * lp.line[MAX_COLUMNS + bundle.row] if bundle.row else 0.0
        roughness = max(counts.roughness, ROUGH if bundle.end > bundle.first + 1 else 0.0)
        enough = max(EPSILON * counts.scale, roughness * counts.threshold)
        if (gain - price) * bundle.mass > enough:
            if bundle.row == 0:
                bundle.row = _extend(graph, work, lp, move, BUNDLE, index, 0, bundle.mass)
            added |= _extend(graph, work, lp, move, CORNER, index, counts.pool + size, 0.0) > 0
            counts.pool += 2 * size
    return added


@inner
def _has_line(lines: Array, first: int, count: int, kind: int, index: int, item: int) -> bool:
    for k in range(first + 1, first + count):
        if lines[k].item == item and lines[k].kind == kind and lines[k].index == index:
            return True
    return False


@pasted
def _add_points(graph: SupportGraph, work: Workspace, lp: Tableau, move: int, z: int, rescan: bool) -> bool:
    """Add the points that lower a signal's bound fastest, by the duals: the best of each part of its candidates."""
    heap = work.heap
    here = graph.moves[move]
    signal = graph.signals[here.signal + z]
    own = work.signals[z]
    weight = here.discount * work.acts[signal.act].chance
    if weight <= 0 or (rescan and not own.sifts):
        return False
    if rescan:
        shortlist(graph, work, move, z, weight)
    hinted = own.hinted  # each old link is a part of its own, once
    own.hinted = 0
    count = own.end - own.first
    parts = 1 if here.free else min(1 + count // (16 if own.sifts else 32), 1 + own.reached // 4, 8)
    added = False
    for part in range(hinted + parts):
        best = 0
        most = EPSILON * work.counts[0].scale
        for k in range(own.first + part, own.end, count if part < hinted else parts):
            point = work.candidates[k].point
            gain = dot(work.after, signal.offset, heap, point + BELIEF, signal.size) - weight * heap[point + UPPER]
            if gain > most:
                best = point
                most = gain
        if best and not _has_line(work.lines, 0, column_count(lp), POINT, z, best):
            added |= _extend(graph, work, lp, move, POINT, z, best, 0.0) > 0
    work.counts[0].effort += (4 + signal.size // 4) * count
    return added


@inner
def _read_flow(graph: SupportGraph, work: Workspace, lp: Tableau, move: int) -> None:
    """The flow under the LP's solution, in `after`, and each signal's excess, as its value."""
    here = graph.moves[move]
    for slot in range(here.slots):
        work.after[slot] = work.flow[slot]
    for z in range(here.signals):
        work.signals[z].value = 0.0
    for j in range(2, column_count(lp)):
        column = work.lines[j]
        amount = lp.line[j]
        if column.kind == EXCESS:
            work.signals[column.index].value = amount * work.counts[0].scale
        elif amount > 0:
            bundle = work.bundles[column.index]
            first = here.cell + cell_of(graph.entries, here, bundle.first)
            for cell in range(first, here.cell + cell_of(graph.entries, here, bundle.end)):
                if graph.slots[cell] >= 0:
                    work.after[graph.slots[cell]] += amount * work.pool[column.item + cell - first]


@pasted
def _add_alphas(graph: SupportGraph, work: Workspace, lp: Tableau, move: int) -> bool:
    """Add each signal's best alpha vector against the LP's solution, where it beats those that the LP has."""
    here = graph.moves[move]
    scale = work.counts[0].scale
    added = False
    _read_flow(graph, work, lp, move)
    for z in range(here.signals):
        signal = graph.signals[here.signal + z]
        flow = work.after[signal.offset : signal.offset + signal.size]
        alpha, excess = best_alpha(graph.supports, work.counts, work.heap, work.shelves, signal.support, flow)
        lag = 0.0  # behind the base, at the first flow
        for i in range(signal.size):
            base = work.slots[signal.offset + i].base
            excess -= flow[i] * base
            lag += work.flow[signal.offset + i] * (base - work.heap[alpha + VECTOR + i])
        has_room = row_count(lp) < MAX_ROWS and column_count(lp) < MAX_COLUMNS
        helps = has_room and excess > work.signals[z].value + EPSILON * scale
        if helps and not _has_line(work.lines, MAX_COLUMNS, row_count(lp), ALPHA, z, alpha):
            if work.signals[z].column == 0:
                work.signals[z].column = _extend(graph, work, lp, move, EXCESS, z, 0, 0.0)
            added |= _extend(graph, work, lp, move, ALPHA, z, alpha, max(lag, 0.0) / scale) > 0
    return added


@inner
def _read_duals(
    graph: SupportGraph, work: Workspace, lp: Tableau, move: int, first: int, end: int, nature_may_change: bool
) -> None:
    """The chance of each act, and what a unit is worth in each slot of the signals from `first` to `end`."""
    here = graph.moves[move]
    for i in range(MAX_COLUMNS + 1, MAX_COLUMNS + row_count(lp)):
        if work.lines[i].kind == ACTION:
            work.acts[work.lines[i].index].chance = lp.line[i]
    for z in range(first, end):
        signal = graph.signals[here.signal + z]
        weight = here.discount * work.acts[signal.act].chance
        for slot in range(signal.offset, signal.offset + signal.size):
            work.after[slot] = weight * work.slots[slot].base if nature_may_change or work.flow[slot] > 0 else BARRED
    for i in range(MAX_COLUMNS + 1, MAX_COLUMNS + row_count(lp)):
        row = work.lines[i]
        dual = lp.line[i]
        if row.kind == SLOT:
            work.after[row.index] -= dual * work.counts[0].scale
        elif row.kind == ALPHA and dual > 0:
            signal = graph.signals[here.signal + row.index]
            for k in range(signal.size):
                slot = signal.offset + k
                work.after[slot] += dual * (work.heap[row.item + VECTOR + k] - work.slots[slot].base)


@inner
def _read_columns(graph: SupportGraph, work: Workspace, lp: Tableau, move: int) -> None:
    """Note the points in use as links, and the corners in use as new plays of nature."""
    counts = work.counts[0]
    here = graph.moves[move]
    for j in range(2, column_count(lp)):
        column = work.lines[j]
        amount = lp.line[j]
        if column.kind == POINT and amount > 0:
            link = work.links[counts.links]
            link.signal = column.index
            link.item = column.item
            link.weight = amount
            counts.links += 1
            work.heap[column.item + STAMP] = counts.clock
        elif column.kind == CORNER and amount > DUST * work.bundles[column.index].mass:
            bundle = work.bundles[column.index]
            size = cell_of(graph.entries, here, bundle.end) - cell_of(graph.entries, here, bundle.first)
            play = work.plays[counts.plays]
            play.bundle = column.index
            play.cells = column.item - size
            play.weight = amount / bundle.mass
            counts.plays += 1
            bundle.moved += play.weight


@inner
def _mix_lottery(graph: SupportGraph, work: Workspace, move: int, old_plays: int) -> None:
    """Make room in each bundle's lottery for its new plays, and find the new mean."""
    here = graph.moves[move]
    for cell in range(here.cells):
        work.pool[cell] = 0.0
    for k in range(work.counts[0].plays):
        play = work.plays[k]
        bundle = work.bundles[play.bundle]
        all_moved = bundle.moved > 1 - DUST
        if k < old_plays:
            play.weight *= 0.0 if all_moved else 1 - bundle.moved
        elif all_moved:
            play.weight /= bundle.moved
        if play.weight > 0:
            first = cell_of(graph.entries, here, bundle.first)
            for cell in range(first, cell_of(graph.entries, here, bundle.end)):
                work.pool[cell] += play.weight * work.pool[play.cells + cell - first]


@inner
def _read_mixes(graph: SupportGraph, work: Workspace, lp: Tableau, move: int) -> None:
    """Move probability from each signal's first vector, which is mix z, to those whose rows have a dual."""
    counts = work.counts[0]
    here = graph.moves[move]
    for i in range(MAX_COLUMNS + 1, MAX_COLUMNS + row_count(lp)):
        row = work.lines[i]
        if row.kind != ALPHA:
            continue
        whole = here.discount * work.acts[graph.signals[here.signal + row.index].act].chance
        if lp.line[i] > DUST * whole > 0:
            mix = work.mixes[counts.mixes]
            mix.signal = row.index
            mix.item = row.item
            mix.weight = min(lp.line[i] / whole, work.mixes[row.index].weight)
            counts.mixes += 1
            work.mixes[row.index].weight -= mix.weight


@pasted
def _begin(graph: SupportGraph, work: Workspace, lp: Tableau, move: int, which: int) -> None:
    """The LP in which nature keeps its lottery, and no point or further vector is used."""
    here = graph.moves[move]
    clear(lp)
    _extend(graph, work, lp, move, GAIN, 0, 0, -1.0)
    for act in range(here.actions):
        work.acts[act].chance = 0.0
    if which >= 0:
        signal = graph.signals[here.signal + which]
        _extend(graph, work, lp, move, ACTION, signal.act, 0, 0.0)
        for slot in range(signal.offset, signal.offset + signal.size):
            if work.flow[slot] > 0:
                _extend(graph, work, lp, move, SLOT, slot, 0, work.flow[slot])
    else:
        most = work.acts[best_act(work.acts, here.actions)].value
        for act in range(here.actions):
            _extend(graph, work, lp, move, ACTION, act, 0, (most - work.acts[act].value) / work.counts[0].scale)
        for index in range(work.counts[0].bundles):
            work.bundles[index].row = 0
            work.bundles[index].moved = 0.0
        if which == ABOVE:
            for slot in range(here.slots):
                _extend(graph, work, lp, move, SLOT, slot, 0, work.flow[slot])


@inner
def solve(graph: SupportGraph, work: Workspace, lp: Tableau, move: int, belief: Array, which: int) -> float:
    """Generate rows and columns until none helps. Returns the gain g.

    Leaves nature's new lottery with its flow, the acts' chances, and the mixes (below) or the links (above).
    """
    counts = work.counts[0]
    first = max(which, 0)
    end = which + 1 if which >= 0 else graph.moves[move].signals
    deadline = counts.effort + MAX_EFFORT
    scans = counts.scans
    _begin(graph, work, lp, move, which)
    for rounds in range(MAX_COLUMNS + 1):
        optimise(lp)
        may_grow = rounds < MAX_COLUMNS and counts.effort < deadline
        nature_moved = column_count(lp) > 2  # there is a column beyond the right-hand side and GAIN
        if which == BELOW and may_grow and nature_moved and _add_alphas(graph, work, lp, move):
            continue
        _read_duals(graph, work, lp, move, first, end, which < 0)
        if not may_grow:
            break
        added = which < 0 and _add_corners(graph, work, lp, move, belief)
        for rescan in range(0 if which == BELOW else 2):  # once the shortlists are used up, new ones are made
            if rescan and (added or scans == 0):
                break
            scans -= rescan
            for z in range(first, end):
                added |= _add_points(graph, work, lp, move, z, rescan == 1)
        if not added:
            break
    optimise(lp)  # a line that was added in vain has overwritten the solution
    old_plays = counts.plays
    _read_columns(graph, work, lp, move)
    if counts.plays > old_plays:
        _mix_lottery(graph, work, move, old_plays)
        find_flow(graph, work, move, belief)
    if which == BELOW:
        _read_mixes(graph, work, lp, move)
    return counts.scale * lp.line[1]
