"""How inner loops are compiled. The first run after an install does it, and meanwhile no budget runs down."""

import sys
from contextlib import ExitStack
from typing import Any

from numba import njit
from numba.core import event
from numba.extending import register_jitable

from solvers.budget import Budget

_OPTIONS: dict[str, Any] = {"no_cfunc_wrapper": True, "no_rewrites": True, "error_model": "numpy"}
_LEAN: dict[str, Any] = {"_nrt": False, **_OPTIONS}  # no reference counts, so no new arrays, but much faster

# For Python to call. These are cached, with all that they call.
outer = njit(cache=True, **_LEAN)
allocating = njit(cache=True, **_OPTIONS)

# For compiled code alone. numba optimises a function again for each level of callers, so keep the levels few.
inner = register_jitable(**_LEAN)
summing = register_jitable(fastmath={"reassoc", "contract"}, **_LEAN)  # in any order, and so with vector units
inlined = register_jitable(forceinline=True, **_LEAN)  # where a call would cost more than the work
pasted = njit(inline="always")  # into the caller's source, which saves a level; for one caller, or few lines


class _Stopwatch(event.Listener):
    def __init__(self) -> None:
        self.pauses, self.announced = list[ExitStack](), False

    def on_start(self, _: object) -> None:
        if not self.announced and sys.stderr.isatty():
            print("Compiling the inner loops. That takes up to a minute, once after installing.", file=sys.stderr)
        self.announced = True
        self.pauses.append(ExitStack())
        self.pauses[-1].enter_context(Budget.pause())

    def on_end(self, _: object) -> None:
        self.pauses.pop().close()


event.register("numba:compile", _Stopwatch())
