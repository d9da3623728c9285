"""What a method is. `solvers.methods` lists them. Help texts read this, so it loads no numerical library."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

if TYPE_CHECKING:
    from posg.certificate import LowerBound, UpperBound
    from reductions.rules import Rules
    from solvers.budget import Budget

Verb = Literal["solve", "plan"]
Answers = Iterator["LowerBound | UpperBound"]  # what a solver yields


class Option(NamedTuple):
    """A keyword of a solver, as the command offers it."""

    name: str
    type: type  # str, int, float, or bool for a flag
    metavar: str
    help: str


class Stage(NamedTuple):
    """One solver's turn in a run. It does nothing until it is asked for its first bound."""

    name: str
    bounds: Answers


Stages = Callable[["Budget"], Iterable[Stage]]  # some stages, once they are given their time


@dataclass(frozen=True)
class Method:
    """A solver is a generator, `solver(rules, budget, **options)`, of ever better lower and upper bounds.

    It raises InputError for a question that it does not apply to.
    """

    name: str
    verb: Verb | Literal["both"]  # "solve" takes a horizon, and "plan" none
    solver: str  # as "module:function", imported on first use since many load numba
    summary: str
    options: tuple[Option, ...] = ()
    fixed: Mapping[str, Any] = field(default_factory=dict)  # further keywords of the solver
    takes_exact: bool = False  # whether the solver has the keyword `exact`, to work in rationals
    takes_seed: bool = False  # whether it has the keyword `seed`
    # Which bounds are the method's own, so that nothing cheaper may stand in for them: "policy" for a baseline, whose
    # policy is the point of running it, and "both" where the bounds are on a class of policies.
    own: Literal["neither", "policy", "both"] = "neither"

    def run(self, rules: Rules, budget: Budget, exact: bool = False, seed: int = 0, **options: Any) -> Stage:
        keywords = {**self.fixed, **options}
        if self.takes_exact:
            keywords["exact"] = exact
        if self.takes_seed:
            keywords["seed"] = seed

        def bounds() -> Answers:
            yield from resolve_name(self.solver)(rules, budget, **keywords)

        return Stage(self.name, bounds())
