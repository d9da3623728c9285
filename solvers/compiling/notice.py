"""Tell the user of a wait that only the first runs have, in a terminal or a notebook."""

import sys
from contextlib import ExitStack

from numba.core import event

from posg.display import is_watched
from solvers.budget import Budget

NOTICEABLE_SECONDS = 2.0


class Notice(event.Listener):
    """It also stops the clocks while numba compiles."""

    def __init__(self) -> None:
        self.is_kept = True  # whether what is compiled can be saved for the next run
        self._pauses: list[ExitStack] = []
        self._seconds_interpreted = 0.0
        self._said: set[str] = set()

    def interpreted(self, seconds: float) -> None:
        self._seconds_interpreted += seconds
        if self._seconds_interpreted > NOTICEABLE_SECONDS and not self._said and is_watched():
            self._say_once("The inner loops are not compiled yet, so this is slower than it will be.")

    def on_start(self, _: object) -> None:
        wait = "Compiling the inner loops. That takes up to a minute"
        if not self.is_kept:
            self._say_once(f"{wait} in every run, until NUMBA_CACHE_DIR names a folder that can be written.")
        elif is_watched():
            self._say_once(f"{wait}, once after installing.")
        self._pauses.append(ExitStack())
        self._pauses[-1].enter_context(Budget.pause())

    def on_end(self, _: object) -> None:
        self._pauses.pop().close()

    def _say_once(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            from tqdm import tqdm  # it writes above the line of progress

            tqdm.write(text, file=sys.stderr)


NOTICE = Notice()
event.register("numba:compile", NOTICE)
