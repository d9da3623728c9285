"""Certified equilibria of robust POMDPs. The names here and the `rpomdp` command are all that is promised."""

from importlib import import_module
from sys import modules as _loaded
from typing import TYPE_CHECKING

from rpomdp.installation import check_not_hidden as _check_not_hidden

__version__ = "0.3.0"

# What editors and type checkers read. A test holds it to `_HOMES`.
if TYPE_CHECKING:
    from posg.errors import InputError as InputError
    from posg.errors import TooLargeError as TooLargeError
    from posg.errors import VerificationError as VerificationError
    from posg.model import Model as Model
    from posg.policy import AgentPolicy as AgentPolicy
    from posg.policy import NaturePolicy as NaturePolicy
    from posg.question import Question as Question
    from posg.result import Result as Result
    from rpomdp import strategies as strategies
    from rpomdp.builders import Ball as Ball
    from rpomdp.builders import from_arrays as from_arrays
    from rpomdp.builders import from_function as from_function
    from rpomdp.checking.corpora import corpus as corpus
    from rpomdp.checking.cross_checking import cross_check as cross_check
    from rpomdp.checking.refuting import refute as refute
    from rpomdp.checking.theorems import check as check
    from rpomdp.comparing import Comparison as Comparison
    from rpomdp.comparing import compare as compare
    from rpomdp.estimating import estimate as estimate
    from rpomdp.estimating.adaptive import AdaptivePlanner as AdaptivePlanner
    from rpomdp.formats.models import examples as examples
    from rpomdp.formats.models import load_model as load_model
    from rpomdp.games import ReducedGame as ReducedGame
    from rpomdp.games import export as export
    from rpomdp.games import reduce as reduce
    from rpomdp.games import to_openspiel as to_openspiel
    from rpomdp.keywords import Shaping as Shaping
    from rpomdp.online import RobustBelief as RobustBelief
    from rpomdp.opening import load_result as load_result
    from rpomdp.pictures import show as show
    from rpomdp.planning import plan as plan
    from rpomdp.planning import robust_hsvi as robust_hsvi
    from rpomdp.planning import robust_pbvi as robust_pbvi
    from rpomdp.planning import robust_value_iteration as robust_value_iteration
    from rpomdp.report import describe as describe
    from rpomdp.saving import load_policy as load_policy
    from rpomdp.saving import save as save
    from rpomdp.simulating import simulate as simulate
    from rpomdp.solving import evaluate as evaluate
    from rpomdp.solving import solve as solve
    from rpomdp.state_values import StateValues as StateValues
    from rpomdp.state_values import values as values
    from rpomdp.sweeping import sweep as sweep
    from rpomdp.sweeping.table import Sweep as Sweep
    from rpomdp.verifying import verify as verify

# What runs. Names are imported when they are first used, so that `verify` loads no solver and `--help` nothing.
_HOMES = {
    "posg.errors": ("InputError", "TooLargeError", "VerificationError"),
    "posg.model": ("Model",),
    "posg.policy": ("AgentPolicy", "NaturePolicy"),
    "posg.question": ("Question",),
    "posg.result": ("Result",),
    "rpomdp.builders": ("Ball", "from_arrays", "from_function"),
    "rpomdp.checking.corpora": ("corpus",),
    "rpomdp.checking.cross_checking": ("cross_check",),
    "rpomdp.checking.refuting": ("refute",),
    "rpomdp.checking.theorems": ("check",),
    "rpomdp.comparing": ("Comparison", "compare"),
    "rpomdp.estimating": ("estimate",),
    "rpomdp.estimating.adaptive": ("AdaptivePlanner",),
    "rpomdp.formats.models": ("examples", "load_model"),
    "rpomdp.games": ("ReducedGame", "export", "reduce", "to_openspiel"),
    "rpomdp.keywords": ("Shaping",),
    "rpomdp.online": ("RobustBelief",),
    "rpomdp.opening": ("load_result",),
    "rpomdp.pictures": ("show",),
    "rpomdp.planning": ("plan", "robust_hsvi", "robust_pbvi", "robust_value_iteration"),
    "rpomdp.report": ("describe",),
    "rpomdp.saving": ("load_policy", "save"),
    "rpomdp.simulating": ("simulate",),
    "rpomdp.solving": ("evaluate", "solve"),
    "rpomdp.state_values": ("StateValues", "values"),
    "rpomdp.sweeping": ("sweep",),
    "rpomdp.sweeping.table": ("Sweep",),
    "rpomdp.verifying": ("verify",),
}
_WITHOUT_SOLVERS = ("posg.", "rpomdp.formats.", "rpomdp.keywords", "rpomdp.opening", "rpomdp.verifying")


def _imported(name: str) -> object:
    if name == "strategies":
        return import_module("rpomdp.strategies")
    for module, names in _HOMES.items():
        if name in names:
            if module not in _loaded and not module.startswith(_WITHOUT_SOLVERS):
                _check_not_hidden()
            return getattr(import_module(module), name)
    raise AttributeError(f"module 'rpomdp' has no attribute {name!r}")


def _register_renderers() -> None:
    _check_not_hidden(["posg"])
    from posg.display import renderers

    renderers["text"] = lambda item: import_module("rpomdp.report").describe(item)
    renderers["html"] = lambda item: import_module("rpomdp.pictures.notebook").html(item)


_register_renderers()

if not TYPE_CHECKING:  # or a type checker would take any misspelt name for one of ours
    __all__ = sorted(name for names in _HOMES.values() for name in names)
    __getattr__ = _imported

    def __dir__() -> list[str]:
        return __all__
