"""The last resort for keeping a time limit: abandon the work in hand, wherever it is.

Solvers look at their budget themselves, and end in good order. The watchdog is for the step that takes far longer than
they expected, and for the checker, which has no clock. It also ends a run before the system kills it for its memory.
"""

import _thread
import signal
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import ClassVar

from solvers.budget import Budget

OVERTIME_SHARE = 0.1  # of the time limit, for a solver to hand over what it has
OVERTIME_SECONDS = 1.0
POLL_SECONDS = 0.05
LOW_MEMORY = 400 * 2**20  # bytes that the machine has left
LACK_OF_MEMORY = "a lack of memory"

# A signal that does nothing by default, through which the watching thread gets the main one to raise.
_NUDGE = signal.Signals["SIGURG" if hasattr(signal, "SIGURG") else "SIGBREAK"]
_OUR_PACKAGES = ("posg", "reductions", "solvers")


class Abandoned(BaseException):
    """Like KeyboardInterrupt, it passes through every handler of a solver."""


class _Watch:
    """The watch over one run."""

    def __init__(self, budget: Budget) -> None:
        self.budget = budget
        self.deadline = _with_overtime(budget.time_limit)
        self.done = False

    def look(self) -> None:
        spent = self.budget.spent
        if spent > 1 and _memory_is_low():
            Budget.interrupt_all(LACK_OF_MEMORY)
            self.deadline = min(self.deadline, spent)  # handing over would take yet more
        elif self.budget.interrupted:
            self.deadline = min(self.deadline, _with_overtime(spent) + OVERTIME_SECONDS)
        if spent >= self.deadline and not Budget.pauses_open:
            _thread.interrupt_main(_NUDGE)

    def on_nudge(self, _: int, frame: FrameType | None) -> None:
        if not self.done and self.budget.spent >= self.deadline and _can_abandon(frame):
            self.done = True
            raise Abandoned


class _Watchdog(threading.Thread):
    """One serves all runs, since starting a thread takes a tenth of a small solve. It sleeps between them."""

    _current: ClassVar["_Watchdog | None"] = None

    def __init__(self) -> None:
        super().__init__(name="rpomdp watchdog", daemon=True)
        self._watches: deque[_Watch] = deque()
        self._has_watches = threading.Event()

    @classmethod
    def keep(cls, watch: _Watch) -> None:
        if not (cls._current and cls._current.is_alive()):  # a forked process has lost it
            cls._current = cls()
            cls._current.start()
        cls._current._watches.append(watch)
        cls._current._has_watches.set()

    def run(self) -> None:
        while self._has_watches.wait():
            time.sleep(POLL_SECONDS)
            self._has_watches.clear()
            self._look_at_each()

    def _look_at_each(self) -> None:
        for _ in range(len(self._watches)):
            watch = self._watches.popleft()
            if not watch.done:
                watch.look()
                self._watches.append(watch)
                self._has_watches.set()


def _with_overtime(seconds: float) -> float:
    return (1 + OVERTIME_SHARE) * seconds + OVERTIME_SECONDS


def _memory_is_low() -> bool:
    """Whether the machine is about to run out, and this process has a real share in that."""
    import psutil  # short runs never get here

    return psutil.virtual_memory().available < LOW_MEMORY < psutil.Process().memory_info().rss


def _can_abandon(frame: FrameType | None) -> bool:
    """Only our own code is left halfway, and never while a module is imported or numba is at work."""
    packages = []
    while frame:
        packages.append(frame.f_globals.get("__name__", "").partition(".")[0])
        frame = frame.f_back
    return packages[0] in _OUR_PACKAGES and not {"importlib", "numba"} & set(packages)


@contextmanager
def watched(budget: Budget) -> Iterator[None]:
    """The work inside is abandoned once `budget` is well overdue, and the program goes on after it.

    Signals reach only the main thread, so in any other the solvers' own looks at the clock are all there is.
    """
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    watch = _Watch(budget)
    before = signal.signal(_NUDGE, watch.on_nudge)
    try:
        try:
            _Watchdog.keep(watch)
            yield
        finally:
            watch.done = True
    except Abandoned:
        budget.end()
    finally:
        signal.signal(_NUDGE, signal.SIG_DFL if before is None else before)
