"""Search for a small counterexample to a claim."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from posg.display import Displayed
from posg.errors import InputError, TooLargeError, brief
from posg.model import Model
from posg.question import ask
from posg.result import DEFAULT_TOLERANCE, Result
from posg.writing import write_model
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
from rpomdp.text import columns
from solvers.budget import Budget
from theory_checks.claims import Claim, decide, read_claim
from theory_checks.classes import with_defaults
from theory_checks.generators import Document
from theory_checks.search import Search


@dataclass(repr=False)
class Refutation(Displayed):
    claim: str
    tried: int
    undecided: int  # of those tried
    seconds: float
    model: Model | None = None
    horizon: int | None = None
    left: Result | None = None
    right: Result | None = None
    shrunk: bool = False
    files: dict[str, str] = field(default_factory=dict)  # those that were saved

    @property
    def refuted(self) -> bool:
        return self.model is not None

    def save(self, path: PathLike) -> None:
        """Write the counterexample, if any, with NAME.left.json and NAME.right.json."""
        self.files = save_with(self.model, {"left": self.left, "right": self.right}, path)

    def summary(self) -> dict[str, Any]:
        found = {part: getattr(self, part) for part in ("refuted", "claim", "tried", "undecided", "seconds")}
        if not self.model:
            return found | {"note": EVIDENCE}
        sides = {"left": self.left, "right": self.right}
        found |= {name: result.summary() for name, result in sides.items() if result}
        return found | {
            "horizon": self.horizon,
            "shrunk": self.shrunk,
            "files": self.files,
            "model": write_model(self.model),
        }

    def __repr__(self) -> str:
        return f"<Refutation of {self.claim}: {'refuted' if self.refuted else 'not refuted'}>"

    def __str__(self) -> str:
        if not self.model:
            tried = f"{self.tried:,} models tried, {self.undecided:,} of them undecided"
            return f"Not refuted: {self.claim}\n{tried}. {EVIDENCE}"
        rows = [[str(result.question), outcome(result)] for result in (self.left, self.right) if result]
        lines = columns(rows, "  ") if rows else [f"  at horizon {self.horizon}"]
        return "\n".join([f"Refuted: {self.claim}", *lines, *model_lines(self.model, self.shrunk, self.files)])


def _sides(claim: Claim, model: Model, horizon: int, budget: Budget, exact: bool) -> tuple[Result, str, Result]:
    left, right = (solved(model, ask(model, horizon, *side), budget, exact) for side in (claim.left, claim.right))
    return left, claim.relation, right


def refute(
    claim: str | Callable[[Document, int], Any],
    *,
    classes: Names = (),
    horizon: int | None = None,
    seed: int = 0,
    samples: int | None = None,
    tolerance: float = DEFAULT_TOLERANCE,
    time_limit: float = 45.0,
    out: PathLike | None = None,
) -> Refutation:
    """Search for a small model on which a claim is false, such as "zero/agent-first == full/agent-first".

    A claim may also be a function of (model, horizon), where the model is a dict with the keys of a model file.
    It returns whether the claim holds there, None if it cannot tell, or (result, relation, result) to have their
    bounds compared. `out` names the model's file; the two certificates are saved beside it.
    `tolerance` is the gap at which each solve of a claim in text stops.
    """
    budget = budget_for(tolerance, time_limit, samples=samples, seed=seed, horizon=horizon)
    if not isinstance(claim, str) and not callable(claim):
        raise InputError(f"a claim is a text or a function, not {brief(claim)}")
    check_out(out, suffixes=MODEL_FILES)
    parsed, undecided = read_claim(claim) if isinstance(claim, str) else None, 0

    def test(model: Model, steps: int) -> tuple[Result, ...] | None:
        nonlocal undecided
        answer = None
        with suppress(TooLargeError):
            if parsed:  # only exact values can show that a strict relation fails by a tie
                answer = _sides(parsed, model, steps, budget, exact=parsed.relation in ("<", ">"))
            elif callable(claim):
                answer = claim(as_document(model), steps)
        if isinstance(answer, tuple) and not (len(answer) == 3 and all(isinstance(r, Result) for r in answer[::2])):
            raise InputError("a claim must return True, False, None or (result, relation, result)")
        if isinstance(answer, tuple) and any(result.interrupted for result in answer[::2]):
            raise KeyboardInterrupt  # a solve inside the claim took the Ctrl-C
        holds = decide(*answer) if isinstance(answer, tuple) else answer
        undecided += holds is None and not search.best
        return None if holds is None or holds else answer[::2] if isinstance(answer, tuple) else ()

    needed = needing(classes, *([parsed.left, parsed.right] if parsed else []))
    search = Search(test, with_defaults(needed, *PLAIN), horizon, budget)
    search.run(seed, samples)
    name = getattr(claim, "__name__", "the claim")
    found = Refutation(str(parsed) if parsed else name, search.tried, undecided, 0.0)
    if search.best:
        model, steps, results = search.best
        model = replace(model, name=f"Against {found.claim}, at horizon {steps}")
        if parsed and decide(*(exact := _sides(parsed, model, steps, Budget(DEFAULT_TOLERANCE), True))) is False:
            results = exact[::2]
        found.model, found.horizon, found.shrunk = model, steps, search.shrunk
        found.left, found.right = results or (None, None)
    found.seconds = budget.elapsed
    if out is not None:
        found.save(out)
    return found
