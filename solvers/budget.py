"""How long a solver may run, how close it should get, and where it reports progress."""

import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, ClassVar

from posg import tolerance as tolerances

Progress = Callable[[float, float, float], None]  # (seconds, lower, upper)

# The signals that end a run early, each with its name and the handler that Python starts with.
STOP_SIGNALS: dict[signal.Signals, tuple[str, Any]] = {
    signal.SIGINT: ("Ctrl-C", signal.default_int_handler),
    signal.SIGTERM: ("SIGTERM", signal.SIG_DFL),
}


class OutOfTimeError(Exception):
    """Raised inside a solver to abandon the work in hand. What it found before still stands."""


class Budget:
    """With no arguments, one that never ends. `scale` is the model's `posg.tolerance.cancellation_scale`."""

    paused = 0.0  # the seconds that this process has spent compiling, which no deadline counts
    pauses_open = 0
    _listening: ClassVar[list["Budget"]] = []  # those that a signal ends
    _abrupt = False

    def __init__(
        self,
        tolerance: float = 0.0,
        time_limit: float | None = None,
        progress: Progress | None = None,
        scale: float = 0.0,
    ) -> None:
        self.tolerance = tolerance
        self.scale = scale
        self.progress = progress
        self.time_limit = math.inf if time_limit is None else time_limit
        self.stopped_by: str | None = None  # what ended it before its time
        self._started = time.monotonic()
        self._origin = self._started - Budget.paused  # on a clock that stands still in pauses
        self._cpu_before = time.process_time()
        self._ends_at = self.time_limit
        self._whole: Budget | None = None

    def part(self, share: float = 1.0, seconds: float = math.inf, reports: bool = False) -> "Budget":
        """A share of the time that is left, up to `seconds`. It ends with this budget too.

        Only with `reports` is its progress passed on, since a part often works on some other question.
        """
        progress = (lambda _, lower, upper: self.report(lower, upper)) if reports else None
        part = Budget(self.tolerance, min(seconds, share * self.remaining), progress, self.scale)
        part._whole = self
        return part

    def end(self) -> None:
        self._ends_at = -math.inf

    def interrupt(self, cause: str) -> None:
        """End now, for a cause outside the solver."""
        self.end()
        self.stopped_by = self.stopped_by or cause

    @property
    def interrupted(self) -> bool:
        return self.stopped_by is not None

    def reserve(self, seconds: float) -> None:
        """For a part: from now on it ends this long before its whole."""
        assert self._whole
        self._ends_at = self.spent + self._whole.remaining - seconds

    @staticmethod
    @contextmanager
    def pause(counted: float = 0.0) -> Iterator[None]:
        """Inside, budgets run down by only the share `counted` of the time."""
        stopwatch = Budget()
        Budget.pauses_open += 1
        try:
            yield
        finally:
            Budget.paused += (1 - counted) * stopwatch.spent  # which leaves out the pauses within this one
            Budget.pauses_open -= 1

    @property
    def elapsed(self) -> float:
        """The seconds that the user has waited."""
        return time.monotonic() - self._started

    @property
    def spent(self) -> float:
        """The same without pauses. Solvers time their own work by this."""
        return time.monotonic() - Budget.paused - self._origin

    @property
    def load(self) -> float:
        """Seconds waited for each second of computing: above 1 on a busy machine."""
        return (self.elapsed + 0.1) / (time.process_time() - self._cpu_before + 0.1)

    @property
    def remaining(self) -> float:
        """Inner loops ask for this, so it reads the clock only once."""
        now = time.monotonic() - Budget.paused
        least = math.inf
        budget: Budget | None = self
        while budget:
            left = budget._ends_at - (now - budget._origin)
            if left < least:
                least = left
            budget = budget._whole
        return max(0.0, least)

    @property
    def expired(self) -> bool:
        return not self.remaining

    @property
    def nearly_over(self) -> bool:
        """Whether a solver that ends now did so for lack of time. It keeps some back, to hand over its answer."""
        return self.expired or self.spent >= 0.7 * self.time_limit

    def check(self) -> None:
        if self.expired:
            raise OutOfTimeError

    def allowed_gap(self, lower: float, upper: float) -> float:
        """The gap to aim for. It is inside the tolerance, to leave room for the checker's rounding."""
        return 0.9 * tolerances.allowed_gap(lower, upper, self.tolerance, self.scale)

    def report(self, lower: float, upper: float) -> None:
        """Pass on a solver's unchecked bounds on the reward."""
        if self.progress:
            self.progress(self.elapsed, lower, upper)

    @contextmanager
    def interruptible(self) -> Iterator[None]:
        """Inside, Ctrl-C or SIGTERM ends the time, and a second Ctrl-C stops the program.

        A handler that the program has set for itself stays.
        """
        if threading.current_thread() is not threading.main_thread():
            yield
            return
        ours = [number for number, (_, default) in STOP_SIGNALS.items() if signal.getsignal(number) is default]
        for number in ours:
            signal.signal(number, Budget._on_signal)
        Budget._listening.append(self)
        try:
            yield
        finally:
            Budget._listening.remove(self)
            for number in ours:
                signal.signal(number, STOP_SIGNALS[number][1])

    @staticmethod
    def interrupt_all(cause: str) -> None:
        """End the run in hand, and the table or the sweep that it is a part of."""
        for budget in Budget._listening:
            budget.interrupt(cause)

    @staticmethod
    def _on_signal(number: int, _: object) -> None:
        name, default = STOP_SIGNALS[signal.Signals(number)]
        Budget.interrupt_all(name)
        if number == signal.SIGINT:  # SIGTERM often comes twice: for the process, and for its group
            signal.signal(number, default)
        if Budget._abrupt:
            raise KeyboardInterrupt

    @contextmanager
    def abrupt(self) -> Iterator[None]:
        """For a library that cannot look at the clock: inside, a signal raises OutOfTimeError at once."""
        Budget._abrupt = True
        try:
            yield
        except KeyboardInterrupt:
            raise OutOfTimeError from None
        finally:
            Budget._abrupt = False
