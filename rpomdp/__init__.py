"""Certified equilibria of robust POMDPs. The names here and the `rpomdp` command are all that is promised."""

from importlib import import_module
from typing import Any

from posg.display import renderers as _renderers

__version__ = "0.2.0"

# Names are imported when they are first used, so that `verify` loads no solver and `--help` loads nothing.
_HOMES = {
    "posg.errors": ("InputError", "TooLargeError", "VerificationError"),
    "posg.model": ("Model",),
    "posg.policy": ("AgentPolicy", "NaturePolicy"),
    "posg.result": ("Result",),
    "rpomdp.builders": ("from_arrays", "from_function"),
    "rpomdp.checking.corpora": ("corpus",),
    "rpomdp.checking.cross_checking": ("cross_check",),
    "rpomdp.checking.refuting": ("refute",),
    "rpomdp.checking.theorems": ("check",),
    "rpomdp.pictures": ("show",),
    "rpomdp.online": ("RobustBelief",),
    "rpomdp.planning": ("plan", "robust_hsvi", "robust_pbvi", "robust_value_iteration"),
    "rpomdp.simulating": ("simulate",),
    "rpomdp.comparing": ("compare",),
    "rpomdp.estimating": ("estimate",),
    "rpomdp.estimating.adaptive": ("AdaptivePlanner",),
    "rpomdp.formats.models": ("examples", "load_model"),
    "rpomdp.games": ("export", "reduce", "to_openspiel"),
    "rpomdp.report": ("describe",),
    "rpomdp.saving": ("load_policy", "load_result", "save"),
    "rpomdp.solving": ("evaluate", "solve"),
    "rpomdp.sweeping": ("sweep",),
    "rpomdp.verifying": ("verify",),
}
__all__ = sorted(name for names in _HOMES.values() for name in names)
_renderers["text"] = lambda item: import_module("rpomdp.report").describe(item)
_renderers["html"] = lambda item: import_module("rpomdp.pictures.notebook").html(item)


def __getattr__(name: str) -> Any:
    if name == "strategies":
        return import_module("rpomdp.strategies")
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(module), name)
    raise AttributeError(f"module 'rpomdp' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
