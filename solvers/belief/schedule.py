"""When a search hands over its bounds: early, then at growing intervals, and last with just the time to check them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from solvers.belief.search import BeliefSearch
from solvers.budget import Budget
from solvers.method import Answers

FIRST_ANSWER = 1.0  # seconds; a search that closes sooner answers only once
GROWTH = 4.0  # of the time from one answer to the next
EARLY_SHARE = 0.2  # of the time spent, which an early answer may cost
MIN_AIM = 1e-3  # of the allowed gap: if that is not enough for the checker, its own margins are in the way
LONG_EFFORT = 1_000_000_000  # about two seconds
MAX_SLOWDOWN = 5.0  # by which one slow answer may scale the forecast for a larger one


class AnswerSchedule:
    """A `forecast` is a rough figure for the seconds that it takes to read both bounds off the search and check them.

    Each answer is timed, which corrects the later forecasts.
    """

    def __init__(self, budget: Budget) -> None:
        self.budget = budget
        self._stopwatch = Budget()
        self._next_answer = FIRST_ANSWER
        self._last_forecast = 0.0
        self._last_seconds = 0.0

    def seconds(self, forecast: float) -> float:
        """The time to keep back for an answer."""
        load = min(max(self._stopwatch.load, 1.0), MAX_SLOWDOWN)  # a busy machine checks slowly too
        if not self._last_forecast:
            return load * forecast
        slowdown = min(self._last_seconds / self._last_forecast, load * MAX_SLOWDOWN)
        return 1.2 * (self._last_seconds + slowdown * max(forecast - self._last_forecast, 0.0))

    def is_last(self, forecast: float, answers: int = 1) -> bool:
        """Whether the time that is left is needed for this many answers."""
        return self.budget.remaining <= answers * (self.seconds(forecast) + 0.01 * self._stopwatch.spent)

    def is_due(self, forecast: float) -> bool:
        """Whether to answer now, and go on."""
        spent = self._stopwatch.spent
        remaining = self.budget.remaining
        seconds = self.seconds(forecast)
        if not self._last_forecast and 0.3 * remaining < seconds:  # too much rests on a forecast that was never tested
            return True
        return spent >= self._next_answer and seconds <= EARLY_SHARE * spent and remaining > spent / 2

    @contextmanager
    def answering(self, forecast: float) -> Iterator[None]:
        """Yield the bounds inside, so that their check is timed too."""
        began = self._stopwatch.spent
        yield
        self._last_forecast = forecast
        self._last_seconds = self._stopwatch.spent - began
        self._next_answer = max(GROWTH * began, FIRST_ANSWER)


def anytime(
    search: BeliefSearch,
    budget: Budget,
    forecast: Callable[[], float],
    answer: Callable[[float], Answers],
    aim: float = 1.0,
    insist: bool = True,
    late_aim: float = 0.0,
) -> Answers:
    """Run a search, and yield its answers. `answer` is given what its policies may lose against the search's bounds.

    The search aims for the share `aim` of the allowed gap. A caller that asks for more after that has found the checked
    bounds too far apart. Then, with `insist`, the search goes on for a smaller gap. A search that
    gets long before it first closes makes do with `late_aim`.
    """
    schedule = AnswerSchedule(budget)
    may_be_zero = True
    while True:
        lower, upper = search.interval()
        budget.report(lower, upper)
        gap = upper - lower
        allowed = budget.allowed_gap(lower, upper)
        expected = forecast()
        if search.bounds.effort > LONG_EFFORT:
            aim = max(aim, late_aim)
        is_closed = gap <= aim * allowed
        is_last = search.is_exhausted or schedule.is_last(expected)
        # No relative gap is reached around a value of 0, but the policies may well earn just that.
        seems_zero = may_be_zero and lower <= 0 <= upper and gap <= budget.tolerance * search.bounds.unit
        if is_closed or is_last or seems_zero or schedule.is_due(expected):
            may_be_zero &= not seems_zero
            with schedule.answering(expected):
                yield from answer(max(0.6 * min(aim, 1 - aim) * allowed, 0.01 * gap))
            # An answer that was much quicker than its forecast leaves time for another.
            if search.is_exhausted or schedule.is_last(expected, answers=2 if is_last else 1):
                return
            if is_closed:
                if not insist or aim < MIN_AIM or not gap:
                    return
                aim = gap / allowed / 4
                late_aim = 0.0
        remaining = budget.remaining
        search.advance(budget.part(seconds=max(remaining - schedule.seconds(expected), remaining / 20)))
