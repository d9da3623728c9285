"""Search for a small model on which someone else's solver contradicts our bounds."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from posg.display import Displayed
from posg.errors import InputError, brief
from posg.model import Model
from posg.numbers import Q
from posg.question import ask
from posg.result import DEFAULT_TOLERANCE, Result
from posg.writing import write_model
from rpomdp.checking.other_solvers import Claimed, NoAnswerError, program, read_answer
from rpomdp.checking.searching import (
    EVIDENCE,
    MODEL_FILES,
    PLAIN,
    Names,
    as_document,
    budget_for,
    model_lines,
    needing,
    save_with,
    solved,
)
from rpomdp.formats.files import PathLike
from rpomdp.report import outcome
from rpomdp.saving import check_out
from rpomdp.text import columns, printable
from solvers.budget import Budget
from theory_checks.classes import with_defaults
from theory_checks.generators import Document
from theory_checks.search import Search

PATIENCE = 10  # a solver that answers none of this many first models is taken to be broken


@dataclass(repr=False)
class CrossCheck(Displayed):
    counts: Counter[str]  # of the generated models: agreed, undecided, unanswered
    complaint: str | None  # why the solver first gave no answer
    seconds: float
    result: Result | None = None  # ours, on the smallest model where the solver contradicts it
    claimed: dict[str, float] | None = None  # the solver's value, lower or upper there
    shrunk: bool = False
    files: dict[str, str] = field(default_factory=dict)  # those that were saved

    @property
    def contradicted(self) -> bool:
        return self.result is not None

    @property
    def model(self) -> Model | None:
        return self.result.model if self.result else None

    @property
    def horizon(self) -> int | None:
        return self.result.question.horizon if self.result else None

    def save(self, path: PathLike) -> None:
        """Write the model, if any, with our certificate as NAME.result.json."""
        self.files = save_with(self.model, {"result": self.result}, path)

    def summary(self) -> dict[str, Any]:
        found: dict[str, Any] = {"contradicted": self.contradicted}
        found |= {name: self.counts[name] for name in ("agreed", "undecided", "unanswered")}
        found |= {"complaint": self.complaint, "seconds": self.seconds}
        if not self.result:
            return found | {"note": EVIDENCE}
        # JSON has no infinity.
        claimed = {name: x if abs(x) < float("inf") else str(x) for name, x in (self.claimed or {}).items()}
        found |= {"horizon": self.horizon, "claimed": claimed, "result": self.result.summary(), "shrunk": self.shrunk}
        return found | {"files": self.files, "model": write_model(self.result.model)}

    def __repr__(self) -> str:
        return f"<CrossCheck: {'contradicted' if self.contradicted else 'no contradiction'}>"

    def __str__(self) -> str:
        if self.result and self.claimed:
            rows = [[f"its {name}", f"{number:.10g}"] for name, number in self.claimed.items()]
            lines = columns([*rows, ["certified", outcome(self.result)]], "  ")
            model = model_lines(self.result.model, self.shrunk, self.files)
            return "\n".join([f"The solver is contradicted at {self.result.question}", *lines, *model])
        counts = ", ".join(f"{self.counts[name]:,} {name}" for name in ("agreed", "undecided", "unanswered"))
        why = [f"The first without an answer: {printable(self.complaint)}"] if self.complaint else []
        return "\n".join([f"No contradiction: {counts}. {EVIDENCE}", *why])


def _contradicts(claimed: Claimed, ours: Result, tolerance: float) -> bool:
    low, high = ours.bounds
    slack = Q(tolerance) * max(Q(1), abs(low), abs(high))
    return any(
        (name != "upper" and number > high + slack) or (name != "lower" and number < low - slack)
        for name, number in claimed.items()
    )


def cross_check(
    solver: str | Callable[[Document, int], Any],
    *,
    classes: Names = (),
    horizon: int | None = None,
    stickiness: str | None = None,
    order: str | None = None,
    nature_sees: str | None = None,
    samples: int = 200,
    seed: int = 0,
    tolerance: float = DEFAULT_TOLERANCE,
    time_limit: float | None = None,
    out: PathLike | None = None,
) -> CrossCheck:
    """The smallest generated model on which a solver contradicts our bounds by more than the tolerance, if any.

    `solver(model, horizon)` gets a dict with the keys of a model file. It returns the value, a (lower, upper) pair,
    a dict with any of those three keys, or None to pass. A text is a command with {model} and {horizon} in it.
    """
    budget = budget_for(tolerance, time_limit, samples=samples, seed=seed, horizon=horizon)
    if not isinstance(solver, str) and not callable(solver):
        raise InputError(f"a solver is a function or a command, not {brief(solver)}")
    check_out(out, suffixes=MODEL_FILES)
    command = program(solver, lambda: budget.remaining) if isinstance(solver, str) else None
    found, precise = CrossCheck(Counter(), None, 0.0), Budget(min(tolerance, DEFAULT_TOLERANCE) or DEFAULT_TOLERANCE)

    def test(model: Model, steps: int) -> tuple[Result, Claimed] | None:
        question, document = ask(model, steps, stickiness, order, nature_sees), as_document(model)
        counts = Counter[str]() if search.best else found.counts
        try:
            claimed = read_answer(
                solver(document, steps) if callable(solver) else command and command(document, question)
            )
        except NoAnswerError as error:
            budget.check()
            counts["unanswered"] += 1
            found.complaint = found.complaint or str(error)
            if command and counts["unanswered"] == counts.total() == PATIENCE:
                raise InputError(f"the solver answered none of {PATIENCE} models: {found.complaint}") from None
            return None
        ours = solved(model, question, precise)
        if _contradicts(claimed, ours, tolerance):
            return ours, claimed
        counts["agreed" if ours.status == "optimal" else "undecided"] += 1
        return None

    search = Search(test, with_defaults(needing(classes, (stickiness, order, nature_sees)), *PLAIN), horizon, budget)
    search.run(seed, samples)
    if search.best:
        model, _, (ours, found.claimed) = search.best
        exact = solved(model, ours.question, precise, exact=True)
        found.result, found.shrunk = ours if exact.exact is None else exact, search.shrunk
    elif found.complaint and found.counts["unanswered"] == found.counts.total():
        raise InputError(f"the solver answered none of {search.tried} models: {found.complaint}")
    found.seconds = budget.elapsed
    if out is not None:
        found.save(out)
    return found
