"""What earlier stages have found, for a later one to start from."""

import math
from collections.abc import Iterable, Iterator

from posg.certificate import LowerBound, UpperBound
from solvers.method import Answers, Stage


class BestEstimates:
    """The best bounds on the reward so far, whichever method found them. They are the solvers' own, and unchecked."""

    def __init__(self) -> None:
        self.lower = -math.inf
        self.upper = math.inf
        self.guarantee: LowerBound | None = None  # the best one, with its policy

    def note(self, found: LowerBound | UpperBound) -> None:
        if isinstance(found, UpperBound):
            self.upper = min(self.upper, found.estimate)
            return
        self.lower = max(self.lower, found.estimate)
        if self.guarantee is None or found.estimate > self.guarantee.estimate:
            self.guarantee = found

    def watching(self, stages: Iterable[Stage]) -> Iterator[Stage]:
        """The same stages, whose bounds are noted as they pass."""
        return (Stage(name, self._noting(bounds)) for name, bounds in stages)

    def _noting(self, bounds: Answers) -> Answers:
        for found in bounds:
            self.note(found)
            yield found
