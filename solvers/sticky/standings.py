"""The bounds that the cutting planes have reached, and the accuracy that is worth aiming for."""

from posg.certificate import LowerBound
from posg.tolerance import allowed_gap
from solvers.budget import Budget
from solvers.method import Answers
from solvers.sticky.race import Race
from solvers.sticky.static_game import StaticGame

PROGRESS = 0.03  # the share of the gap that counts as a gain
COARSEST = 0.05  # accuracy, as a share of the value or of a step's reward
FINEST = 1e-11  # likewise
HEAT_ACCURACY = 1 / 15  # of the gap


class Standings:
    """Rewards, by the solvers' own figures."""

    def __init__(self, static: StaticGame, lower: float, budget: Budget) -> None:
        self.static = static
        self.lower = lower
        self.budget = budget
        self.race = Race()

    @property
    def upper(self) -> float:
        """This may be lower than what has been answered."""
        return min(self.race.upper, self.static.upper)

    @property
    def gap(self) -> float:
        return self.upper - self.lower

    @property
    def answered_gap(self) -> float:
        return self.race.upper - self.lower

    def accuracy(self, wanted: float = 0.0) -> float:
        """`wanted`, but no finer than the tolerance needs, and not uselessly coarse."""
        size = allowed_gap(self.upper, self.upper, 1.0, self.budget.scale)
        finest = max(self.budget.allowed_gap(self.upper, self.upper) / 3, FINEST * size)
        coarsest = COARSEST * max(size, self.static.solver.search.bounds.unit)
        return max(min(wanted, coarsest), finest)

    def heat(self, budget: Budget, accuracy: float = HEAT_ACCURACY) -> Answers:
        """Race for the upper bound, to that share of the gap."""
        yield from self.race.heat(budget, self.accuracy(2 * accuracy * min(self.gap, 1e300)) / 2)
        self.budget.report(self.lower, self.race.upper)

    def offer(self, found: LowerBound) -> Answers:
        if found.estimate > self.lower:
            self.lower = found.estimate
            yield found
            self.budget.report(self.lower, self.race.upper)
