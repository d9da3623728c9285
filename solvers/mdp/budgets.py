"""s-rectangular robust MDPs in which the actions of a state share the budget of a ball:

    v(s) = max_π min_p  Σ_a π(a) [ r(s, a) + γ Σ_t p_a(t) v(t) ]    subject to    Σ_a d(p_a, q_a) ≤ budget.

Nature has no list of options here, so each state's game is solved by column generation (Kelley's cutting planes). A
column is nature's best response to the agent's lottery so far. That serves every distance, with named variables too.
"""

import numpy as np

from posg.arrays import Array, argmin_by, best_by, pointers_of
from solvers.compiling import allocating, inner
from solvers.inner_compiled import LOST, Scratch, minimise
from solvers.mdp.concurrent import ConcurrentGame, Equilibria, OptionBackups
from solvers.mdp.robust_game import BALL_PRECISION, RobustGame
from solvers.mdp.sweeps import HUGE
from solvers.simplex import MAX_COLUMNS, MAX_ROWS, Tableau, add_column, add_row, clear, new_tableau, optimise
from solvers.tables import Packed

FINEST, COARSEST = 1e-12, 1e-8  # precisions of a game's value, as shares of the range of its payoffs
SMOOTHING = 0.75  # nature answers a lottery this far from the LP's towards the best so far (Wentges 1997)
ROUGH = 1e-2  # of the gain itself: while values still move, a backup needs no more digits
DUST = 1e-14  # a smaller share of a lottery is rounding, and must not open a way that is closed
DETERRENT = 1e-10  # the chance of a response that makes an action infinitely costly, and so keeps the agent off it
OUTCOMES_PER_CALL = 20_000  # between two looks at the clock


@inner
def _respond(packed: Packed, scratch: Scratch, weight: Array) -> float:
    """Nature's best response to the agent's lottery over the listed acts."""
    for i in range(len(weight)):
        scratch.acts[i].weight = weight[i]
    return minimise(packed, scratch, len(weight), True, True)


@inner
def _add_response(
    packed: Packed, scratch: Scratch, count: int, chance: float, lottery: Array, sums: OptionBackups
) -> None:
    """Add the last response to nature's lottery. Those with the same option are averaged, since a ball is convex."""
    for act in scratch.acts[:count]:
        option = packed.steps[act.step].option + act.option
        lottery[option] += chance
        sums.gain[option] += chance * act.worth
        sums.reward[option] += chance * act.reward
        for outcome in range(packed.steps[act.step].outcomes):
            sums.chance[packed.options[option].outcome + outcome] += chance * scratch.slots[act.slot + outcome].chance


@allocating
def _solve_groups(
    packed: Packed,
    scratch: Scratch,
    lp: Tableau,
    steps: Array,
    by_group: Array,
    first_slot: Array,
    slot_gain: Array,
    pay: float,
    precision: float,
    found: Equilibria,
) -> None:
    """Both players' optimal lotteries in some groups. Here `found.gain` is by step: what its group's lottery secures.

    With the gains scaled to M ≥ 1, nature maximises Σ y subject to M y ≤ 1, and the duals are the agent's lottery.
    """
    asked = np.zeros((MAX_COLUMNS + MAX_ROWS, MAX_ROWS))  # the lottery that each column answers
    share = np.zeros(MAX_COLUMNS + MAX_ROWS)  # of each column in nature's lottery
    rows = np.zeros(MAX_ROWS, np.int64)  # the acts that nature cannot make infinitely costly
    price = np.zeros(MAX_ROWS)  # of each of those, in the last LP
    for group in range(len(by_group) - 1):
        own = steps[by_group[group] : by_group[group + 1]]
        count = len(own)
        slots = 0
        for i in range(count):
            act = scratch.acts[i]
            act.step = own[i]
            act.slot = slots
            act.weight = 1.0
            act.pay = pay
            for slot in range(first_slot[own[i]], first_slot[own[i] + 1]):
                scratch.slots[slots].cost = slot_gain[slot]
                slots += 1

        # The worst that can happen to each act. The best of those is a first lottery for the agent.
        minimise(packed, scratch, count, False, True)
        clear(lp)
        height = deterrents = best = 0
        low = np.inf
        for i in range(count):
            if abs(scratch.acts[i].worth) < HUGE:
                rows[height] = i
                height += 1
                low = min(low, scratch.acts[i].worth)
                lp.line[0] = 1.0
                add_row(lp)
            else:
                for j in range(count):
                    asked[deterrents, j] = i == j
                share[deterrents] = DETERRENT
                deterrents += 1
            best = i if scratch.acts[i].worth > scratch.acts[best].worth else best
        for i in range(count):
            asked[deterrents, i] = found.weight[own[i]] = i == best

        secured = LOST  # by the agent's best lottery so far
        conceded = np.inf  # by nature's
        spread = smoothing = 0.0
        width = 0
        while height and width < MAX_COLUMNS - 2:
            weight = asked[deterrents + width, :count]
            least = _respond(packed, scratch, weight)
            if least > secured:
                secured = least
                for i in range(count):
                    found.weight[own[i]] = weight[i]
            for i in range(0 if width else height):
                spread = max(spread, scratch.acts[rows[i]].worth - low, 1e-300)
            if conceded - secured <= max(precision * spread, ROUGH * min(abs(secured), spread)):
                break
            lp.line[0] = -1.0
            for i in range(height):
                lp.line[i + 1] = 1 + (scratch.acts[rows[i]].worth - low) / spread
            add_column(lp)
            optimise(lp)
            width += 1
            primal = dual = 0.0
            for j in range(width):
                primal += lp.line[1 + j]
            for j in range(width):
                share[deterrents + j] = lp.line[1 + j] / primal
            for i in range(height):
                dual += lp.line[MAX_COLUMNS + 1 + i]
            conceded = low + spread * (1 / primal - 1)
            # Where actions tie, a column can change the agent's lottery and yet have no share.
            was_of_use = lp.line[width] > 0
            for i in range(height):
                was_of_use |= lp.line[MAX_COLUMNS + 1 + i] != price[i]
                price[i] = lp.line[MAX_COLUMNS + 1 + i]
            if not (was_of_use or smoothing) or conceded - secured <= precision * spread:
                break
            smoothing = SMOOTHING if was_of_use and width > 2 else 0.0
            for i in range(count):
                asked[deterrents + width, i] = smoothing * found.weight[own[i]]
            for i in range(height):
                asked[deterrents + width, rows[i]] += (1 - smoothing) * lp.line[MAX_COLUMNS + 1 + i] / dual

        for j in range(deterrents + width):
            if share[j] > DUST:
                _respond(packed, scratch, asked[j, :count])
                _add_response(packed, scratch, count, share[j], found.lottery, found.backups)
        for i in range(count):
            found.gain[own[i]] = secured


class BudgetGame(ConcurrentGame):
    def suggest_values(self, precision: float) -> None:
        """Those against a nature that has the whole budget for each action are near, and far cheaper."""
        RobustGame.iterate_values(self, max(precision, BALL_PRECISION), 1000)

    def equilibria(self) -> Equilibria:
        return self._by_column_generation(self.values, self.discount, 1.0, 0.0)

    def _blocking(self, marks: Array, safe: Array) -> Equilibria:
        """A risk of being lost outweighs any progress, so nature looks for rows under which no action gains."""
        return self._by_column_generation(np.where(np.isinf(marks), -1e6, marks), 1.0, 0.0, 1.0)

    def _by_column_generation(self, values: Array, discount: float, pay: float, terminal_value: float) -> Equilibria:
        graph = self.graph
        options = self.tables.options
        values = np.maximum(values, LOST)
        here = np.repeat(values[self.position], np.diff(graph.by_act))  # by slot
        later = np.where(np.diff(graph.by_slot) > 0, self.successor_values(values), terminal_value)
        slot_gain = discount * (later - here) - (1 - discount) * here

        group = self.tables.steps.layout.group
        groups = int(group.max()) + 1
        steps = group.argsort(kind="stable")
        by_group = pointers_of(group[steps], groups)
        count = len(options.fixed)
        sums = OptionBackups(np.zeros(count), np.zeros(count), np.zeros(len(options.outcome_low)))
        found = Equilibria(np.zeros(len(steps)), np.zeros(len(steps)), np.zeros(count), sums)
        lp = new_tableau()
        precision = min(max(self.budget.tolerance * (1 - discount) / 100, FINEST), COARSEST)
        per_call = 1 + OUTCOMES_PER_CALL * groups // len(slot_gain)
        for first in range(0, groups, per_call):
            self.budget.check()
            some = by_group[first : first + per_call + 1]
            _solve_groups(
                self.tables.packed, self.scratch.inner, lp, steps, some, graph.by_act, slot_gain, pay, precision, found
            )

        total = np.where(found.lottery > 0, found.lottery, 1.0)
        outcome_total = np.repeat(total, np.diff(graph.by_act)[self._option_step])
        means = OptionBackups(sums.gain / total, sums.reward / total, sums.chance / outcome_total)
        lottery = found.lottery / np.bincount(self._option_step, found.lottery)[self._option_step]
        best_step = argmin_by(self.position, -found.gain, len(values))
        weight = found.weight * (found.weight > 1e-14) * (group == group[best_step][self.position])
        gain = found.gain[best_step]
        if self.stalling_favours == "agent":  # nature improves, so it is what nature secures that counts
            step_gain = np.bincount(self._option_step, lottery * means.gain)
            gain = best_by(np.maximum, self.position, step_gain, len(values))
        return Equilibria(gain, weight, lottery, means)
