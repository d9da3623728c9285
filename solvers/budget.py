"""How long a solver may run, how close it should get, and where it reports progress."""

import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

Progress = Callable[[float, float, float], None]  # (seconds, lower, upper)


class OutOfTimeError(Exception):
    """Raised inside a solver to abandon the work in hand. What it found before still stands."""


class Budget:
    """With no arguments, one that never ends."""

    paused = 0.0  # the seconds that this process has spent compiling, which no deadline counts

    def __init__(
        self, tolerance: float = 0.0, time_limit: float | None = None, progress: Progress | None = None
    ) -> None:
        self.tolerance, self.progress = tolerance, progress
        self._started, self._paused, self._cpu = time.monotonic(), Budget.paused, time.process_time()
        self._limit = math.inf if time_limit is None else time_limit
        self.interrupted = self._abrupt = False
        self._whole: Budget | None = None

    def part(self, share: float = 1.0, seconds: float = math.inf) -> "Budget":
        """A share of the time that is left, up to `seconds`. It ends with this budget too, and reports nothing."""
        part = Budget(self.tolerance, min(seconds, share * self.remaining))
        part._whole = self
        return part

    def end(self) -> None:
        self._limit = -math.inf

    def reserve(self, seconds: float) -> None:
        """For a part: from now on it ends this long before its whole."""
        assert self._whole
        self._limit = self.spent + self._whole.remaining - seconds

    @staticmethod
    @contextmanager
    def pause() -> Iterator[None]:
        """Inside, no budget runs down."""
        stopwatch = Budget()
        try:
            yield
        finally:
            Budget.paused += stopwatch.spent  # without the pauses within this one, which are counted already

    @property
    def elapsed(self) -> float:
        """The seconds that the user has waited."""
        return time.monotonic() - self._started

    @property
    def spent(self) -> float:
        """The same without pauses. Solvers time their own work by this."""
        return self.elapsed - (Budget.paused - self._paused)

    @property
    def load(self) -> float:
        """Seconds waited for each second of computing: above 1 on a busy machine."""
        return (self.elapsed + 0.1) / (time.process_time() - self._cpu + 0.1)

    @property
    def remaining(self) -> float:
        return max(0.0, min(self._limit - self.spent, self._whole.remaining if self._whole else math.inf))

    @property
    def expired(self) -> bool:
        return not self.remaining

    def check(self) -> None:
        if self.expired:
            raise OutOfTimeError

    def allowed_gap(self, lower: float, upper: float) -> float:
        """The gap to aim for. It is inside the tolerance, to leave room for the checker's rounding."""
        return 0.9 * self.tolerance * max(1.0, lower, -upper)

    def report(self, lower: float, upper: float) -> None:
        """Pass on a solver's unchecked bounds on the reward."""
        if self.progress:
            self.progress(self.elapsed, lower, upper)

    @contextmanager
    def interruptible(self) -> Iterator[None]:
        """Inside, the first Ctrl-C ends the time, and a second one stops the program."""

        def interrupt(*_: object) -> None:
            self.end()
            self.interrupted = True
            signal.signal(signal.SIGINT, before)
            if self._abrupt:
                raise KeyboardInterrupt

        before = signal.getsignal(signal.SIGINT)
        ours = threading.current_thread() is threading.main_thread() and before is signal.default_int_handler
        if ours:
            signal.signal(signal.SIGINT, interrupt)
        try:
            yield
        finally:
            if ours:
                signal.signal(signal.SIGINT, before)

    @contextmanager
    def abrupt(self) -> Iterator[None]:
        """For a library that cannot look at the clock: inside, Ctrl-C raises OutOfTimeError at once."""
        self._abrupt = True
        try:
            yield
        except KeyboardInterrupt:
            raise OutOfTimeError from None
        finally:
            self._abrupt = False
