"""The value under every stickiness and order of play, as one table."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Unpack

from posg.display import Displayed
from posg.errors import InputError, whole
from posg.model import Model
from posg.numbers import ZERO
from posg.question import ORDERS, STICKINESSES, Question, ask
from posg.result import Result, named_options
from posg.tolerance import DEFAULT_TOLERANCE
from rpomdp.asking import further_models, horizon_on, model_for
from rpomdp.figures import Answer, figures
from rpomdp.formats.files import PathLike, write_document, write_text
from rpomdp.formats.markup import checked_suffix
from rpomdp.formats.models import ModelLike
from rpomdp.formats.tables import latex_figure, latex_table
from rpomdp.keywords import Shaping
from rpomdp.orderings import TableCell, lenders
from rpomdp.progress import bounds_so_far, shows_progress
from rpomdp.report import UNMET, tolerance_phrase
from rpomdp.saving import check_out, saved
from rpomdp.text import as_options, columns, title
from solvers import certified, cores
from solvers.budget import Budget, Progress
from solvers.certified import DEFAULT_TIME_LIMIT, check_effort

SUFFIXES = (".html", ".htm", ".tex", ".json")
CAUTIOUS_SHARE = 1 / 3  # of the time limit. That cell is the quickest, and every other starts from its policy.
LENDING_SHARE = 0.1  # of the time limit, on top of it, for checking the policies of later cells in earlier ones

Semantics = tuple[str, str]  # (stickiness, order)


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Displayed):
    """What `compare` returns. It prints as a table, and `comparison["full", "agent-first"]` is one cell's `Result`.

    Attributes:
        model: The model, after any shaping.
        results: The results by (stickiness, order).

    Examples:
        >>> import rpomdp
        >>> comparison = rpomdp.compare("order-sticky", 3, exact=True)
        >>> comparison.cells()["full", "nature-first"]
        '360/7 ~ 51.42857143'
    """

    model: Model
    results: Mapping[Semantics, Result]

    def __getitem__(self, semantics: Semantics) -> Result:
        return self.results[semantics]

    @property
    def caption(self) -> str:
        """All that the cells have in common."""
        first = next(iter(self.results.values()))
        horizon = first.question.horizon
        subject = first.objective.meaning.capitalize()
        if first.bounds_of == "class":
            subject += " of the best memoryless policy"
        parts = [
            f"{subject} without a horizon" if horizon is None else f"{subject} at horizon {horizon}",
            f"nature sees {first.question.nature_sees}",
            "fully observed" if first.fully_observed else "",
            as_options(self.model.shaping),
            tolerance_phrase(first.tolerance),
        ]
        return "; ".join(filter(None, parts))

    def rows(self) -> list[tuple[str, list[Result]]]:
        """Each stickiness with its results, agent first and nature first."""
        stickinesses = dict.fromkeys(stickiness for stickiness, _ in self.results)
        return [(stickiness, [self[stickiness, order] for order in ORDERS]) for stickiness in stickinesses]

    def cells(self) -> dict[Semantics, str]:
        """Each value or pair of bounds as text, in one notation."""
        return dict(zip(self.results, figures([Answer.of(result) for result in self.results.values()])))

    def summary(self) -> dict[str, Any]:
        """The table as `--json` prints it."""
        results = [result.summary() for result in self.results.values()]
        return {"options": named_options(self.model.shaping), "results": results}

    def __repr__(self) -> str:
        return f"<Comparison of {len(self.results)} semantics: {self.caption}>"

    def __str__(self) -> str:
        cells = self.cells()
        rows = [["stickiness", "agent first", "nature first"]]
        rows += [[stickiness, *(cells[stickiness, order] for order in ORDERS)] for stickiness, _ in self.rows()]
        lines = [*title(self.model), self.caption, "", *columns(rows)]
        unmet = [result for result in self.results.values() if result.status == "bounded"]
        if unmet:
            lines += ["", UNMET, *dict.fromkeys(result.stopped for result in unmet if result.stopped)]
        return "\n".join(lines)

    def latex(self) -> str:
        """A table environment that needs no package."""
        cells = self.cells()
        rows = [
            [stickiness, *(latex_figure(cells[stickiness, order]) for order in ORDERS)] for stickiness, _ in self.rows()
        ]
        caption = ". ".join(filter(None, (self.model.name, self.caption)))
        return latex_table(["Stickiness", "Agent first", "Nature first"], rows, "lrr", caption)

    def html(self) -> str:
        """One self-contained page with the table, the policies and the pictures."""
        from rpomdp.pictures.page import page

        return page(self)

    def save(self, path: PathLike) -> None:
        """Write the page as .html, or the table as .tex or .json."""
        suffix = checked_suffix(path, SUFFIXES)
        if suffix == ".json":
            write_document(path, self.summary())
        else:
            write_text(path, self.latex() if suffix == ".tex" else self.html())


@shows_progress(bounds_so_far, ends_at_time_limit=True)
def compare(
    model: ModelLike,
    horizon: int | None = None,
    *,
    nature_sees: str | None = None,
    fully_observed: bool = False,
    method: str = "auto",
    exact: bool = False,
    tolerance: float = DEFAULT_TOLERANCE,
    time_limit: float = DEFAULT_TIME_LIMIT,
    seed: int = 0,
    workers: int | None = None,
    out: PathLike | None = None,
    progress: Progress | None = None,
    **shaping: Unpack[Shaping],
) -> Comparison:
    """Solve under every stickiness and order of play.

    The cells lend each other their policies, so none guarantees less than the cautious one. The keywords that are not
    listed here are as for `solve`.

    Args:
        model: The model.
        horizon: The number of decisions. Without one, each cell is solved as by `plan`.
        method: One of `solve` or, without a horizon, of `plan`. It must apply to every question of the table.
        time_limit: Seconds for the whole table.
        out: A file for the table (.tex or .json), or for a page with the policies and pictures (.html).
        **shaping: Options of `load_model`.

    Returns:
        The table of results.

    Examples:
        >>> import rpomdp
        >>> comparison = rpomdp.compare("order-sticky", 3, exact=True)
        >>> comparison["zero", "agent-first"].exact, comparison["full", "nature-first"].exact
        (Fraction(40, 1), Fraction(360, 7))
    """
    check_effort(tolerance, time_limit)
    whole("the seed", seed, 0)
    check_out(out, model, *further_models(shaping), suffixes=SUFFIXES)
    loaded = model_for(model, fully_observed, shaping)
    horizon = horizon_on(loaded, horizon)
    if horizon is None and exact:
        raise InputError("exact results need a horizon")
    # Nature gets weaker along both lists, so each cell comes after all whose guarantees carry over to it.
    stickinesses = [stickiness for stickiness in STICKINESSES if stickiness != "model" or loaded.sticks is not None]
    questions = [
        ask(loaded, horizon, stickiness, order, nature_sees) for stickiness in stickinesses for order in ORDERS
    ]
    if horizon is None:
        solver = partial(certified.plan, options={"seed": seed})
    else:
        solver = partial(certified.solve, exact=exact)
    solve = partial(solver, loaded, method=method, tolerance=tolerance, progress=progress)
    budget = Budget(time_limit=time_limit)
    with cores.limited(workers), budget.interruptible():
        results = _solve_in_turn(questions, solve, budget)
        _lend_back(results, budget)
    by_semantics = {
        (question.stickiness, question.order): replace(result, fully_observed=bool(fully_observed))
        for question, result in results.items()
    }
    return saved(Comparison(loaded, by_semantics), out)


def _solve_in_turn(questions: list[Question], solve: Callable[..., Result], budget: Budget) -> dict[Question, Result]:
    """Each cell starts from the policies of the earlier ones, and gets its share of the time that they left."""
    results: dict[Question, Result] = {}
    for question in questions:
        share = 1 / (len(questions) - len(results)) if results else CAUTIOUS_SHARE
        known = _known(TableCell(question, ZERO, -math.inf, math.inf), results)
        result = solve(question, time_limit=share * budget.remaining, known=known)
        if budget.interrupted and result.status == "bounded":
            result = replace(result, interrupted=True, stopped=f"It was stopped by {budget.stopped_by}.")
        results[question] = result
    return results


def _lend_back(results: dict[Question, Result], budget: Budget) -> None:
    """Try nature's policies of the later cells in the earlier ones, where it is stronger."""
    for question in reversed(list(results)):
        if budget.interrupted or budget.spent > (1 + LENDING_SHARE) * budget.time_limit + 0.5:
            return
        if known := _known(TableCell.of(results[question]), results):
            results[question] = certified.improve(results[question], known)


def _known(cell: TableCell, results: Mapping[Question, Result]) -> list[Result]:
    cells = {question: TableCell.of(result) for question, result in results.items()}
    return [results[question] for question in lenders(cell, cells)]
