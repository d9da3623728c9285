"""A line of progress for long runs, in a terminal or a notebook. It is drawn by tqdm, and never on standard output."""

import inspect
import math
import multiprocessing
import sys
import threading
import time
from collections.abc import Callable
from functools import wraps
from importlib import import_module
from importlib.util import find_spec
from typing import Any, ParamSpec, TypeVar

from posg.display import is_watched

DELAY_SECONDS = 1.0  # shorter runs show nothing
TICK_SECONDS = 0.2

Arguments = ParamSpec("Arguments")
Answer = TypeVar("Answer")


def bounds_so_far(_: float, lower: float, upper: float) -> str:
    from rpomdp.figures import interval

    return f"unchecked {interval(lower, upper)}; Ctrl-C returns checked bounds"  # a narrow terminal cuts the end off


def cases_so_far(report: Any) -> str:
    return f"{report.cases:,} checked, {'VIOLATIONS' if report.violated else 'no violation'}"


def solves_so_far(table: Any) -> str:
    return f"{table.solved + table.resumed:,} solved"


def shows_progress(
    describe: Callable[..., str] | None = None, ends_at_time_limit: bool = False
) -> Callable[[Callable[Arguments, Answer]], Callable[Arguments, Answer]]:
    """For a verb's function. `describe` makes text of what the function passes to its `progress`, if it has one.

    A caller that gives a `progress` of its own gets no line, and nor does a verb that runs within another.
    """

    def decorate(verb: Callable[Arguments, Answer]) -> Callable[Arguments, Answer]:
        @wraps(verb)
        def showing(*args: Arguments.args, **keywords: Arguments.kwargs) -> Answer:
            is_main = threading.current_thread() is threading.main_thread() and not multiprocessing.parent_process()
            if keywords.get("progress") is not None or _Line.is_shown or not (is_main and is_watched()):
                return verb(*args, **keywords)
            limit = None
            if ends_at_time_limit:
                limit = keywords.get("time_limit", inspect.signature(verb).parameters["time_limit"].default)
            with _Line(verb.__name__, describe, limit) as line:
                if describe:
                    keywords["progress"] = line.note
                return verb(*args, **keywords)

        return showing

    return decorate


class _Line(threading.Thread):
    """It has a thread of its own, so that the clock goes on while a solver has nothing to report."""

    is_shown = False

    def __init__(self, title: str, describe: Callable[..., str] | None, limit: object) -> None:
        super().__init__(daemon=True)
        self._title = title
        self._describe = describe
        self._limit = limit if isinstance(limit, int | float) and 0 < limit < math.inf else None
        self._began = time.monotonic()
        self._latest: tuple[Any, ...] = ()
        self._done = threading.Event()

    def __enter__(self) -> "_Line":
        self.start()
        _Line.is_shown = True
        return self

    def __exit__(self, *_: object) -> None:
        _Line.is_shown = False
        self._done.set()
        self.join()

    def note(self, *report: Any) -> None:
        self._latest = report

    def run(self) -> None:
        if self._done.wait(DELAY_SECONDS):
            return
        layout = "{desc} |{bar:12}| limit {total:g} s{postfix}" if self._limit else "{desc}{postfix}"
        with _tqdm()(desc=self._title, total=self._limit, bar_format=layout, leave=False, dynamic_ncols=True) as bar:
            while not self._done.is_set():
                seconds = time.monotonic() - self._began
                bar.n = min(seconds, self._limit or math.inf)
                bar.desc = f"{self._title} {seconds:3.0f} s"
                bar.set_postfix_str(self._describe(*self._latest) if self._describe and self._latest else "")
                self._done.wait(TICK_SECONDS)


def _tqdm() -> Any:
    """A widget where a notebook has those, and else a line on standard error."""
    has_widgets = "ipykernel" in sys.modules and find_spec("ipywidgets")
    return import_module("tqdm.notebook" if has_widgets else "tqdm").tqdm
