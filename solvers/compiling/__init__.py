"""How inner loops are compiled. A *kernel* is such a loop that Python calls.

Compiling a large kernel takes many seconds, once after installing. A small question is answered sooner by the same
source as plain Python. So a kernel that is not compiled yet is interpreted for as long as that is the shorter wait, and
meanwhile budgets run down only as they would if it were compiled. The variable RPOMDP_COMPILE=always turns this off.

    kernel        chooses between the two, call by call
    interpreter   runs a kernel's source with numba's arithmetic, and can undo a call
    dialects      how the interpreter sees arrays
    sources       what a kernel is made of
    cache         keeps compiled code for later runs
    notice        tells the user of a wait
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from numba import cfunc, config, njit
from numba.extending import register_jitable

from solvers.compiling.kernel import always_compiled, kernel
from solvers.compiling.sources import OPTIONS_OF, fingerprint

__all__ = [
    "allocating",
    "allocating_inner",
    "always_compiled",
    "by_address",
    "inlined",
    "inner",
    "outer",
    "pasted",
    "summing",
    "unlocked",
]

Decorator = Callable[[Any], Any]

_OPTIONS: dict[str, Any] = {"no_cfunc_wrapper": True, "no_rewrites": True, "error_model": "numpy"}
_LEAN: dict[str, Any] = {"_nrt": False, **_OPTIONS}  # no reference counts, so no new arrays, but much faster


def _decorator(compiler: Callable[..., Decorator], **options: Any) -> Decorator:
    def decorate(function: Any) -> Any:
        OPTIONS_OF[function] = options
        return compiler(**options)(function)

    return decorate


# For Python to call. These are cached, with all that they call.
outer = _decorator(kernel, **_LEAN)
unlocked = _decorator(kernel, nogil=True, **_LEAN)  # so that several threads can run it at once
allocating = _decorator(kernel, **_OPTIONS)

# For compiled code alone. numba optimises a function again for each level of callers, so keep the levels few.
inner = _decorator(register_jitable, **_LEAN)
allocating_inner = _decorator(register_jitable, **_OPTIONS)
summing = _decorator(register_jitable, fastmath={"reassoc", "contract"}, **_LEAN)  # in any order, so with vector units
inlined = _decorator(register_jitable, forceinline=True, **_LEAN)  # where a call would cost more than the work
pasted = _decorator(njit, inline="always")  # into the caller's source, which saves a level; for one caller or few lines


def by_address(signature: Any) -> Decorator:
    """For compiled code to call through the result's `address`. It is compiled at once, apart from its callers."""

    def decorate(function: Any) -> Any:
        OPTIONS_OF[function] = {"signature": str(signature)}
        function.__qualname__ += f"-{fingerprint(function)[:16]}"  # which names it in numba's cache
        with _jit_enabled():
            try:
                return cfunc(signature, cache=True, error_model="numpy")(function)
            except RuntimeError:  # numba has no folder to keep it in
                return cfunc(signature, error_model="numpy")(function)

    return decorate


@contextmanager
def _jit_enabled() -> Iterator[None]:
    """Only compiled code has an address, so NUMBA_DISABLE_JIT cannot apply to it or to what it calls."""
    settings = vars(config)
    disabled = settings["DISABLE_JIT"]
    settings["DISABLE_JIT"] = False
    try:
        yield
    finally:
        settings["DISABLE_JIT"] = disabled
