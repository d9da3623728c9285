"""The published separations. This theorem lives here because the shipped examples do."""

from collections.abc import Iterator
from itertools import pairwise

from posg.numbers import Q
from posg.question import ask
from rpomdp.formats.models import EXAMPLES, load_model
from theory_checks.cases import HELD, Case, Finding, solve, text
from theory_checks.registry import theorem
from theory_checks.theorems import BOVY

# (example, horizon): its values under (stickiness, order) as published, in rising order.
PUBLISHED = {
    ("stickiness-small", 4): {("zero", "agent-first"): "131/2", ("full", "agent-first"): "200/3"},
    ("stickiness-three", 5): {
        ("zero", "agent-first"): "24655/348",
        ("observation", "agent-first"): "719/10",
        ("full", "agent-first"): "28871/390",
    },
    ("order-small", 2): {("zero", "agent-first"): "30", ("zero", "nature-first"): "150"},
    ("order-sticky", 3): {("full", "agent-first"): "40", ("full", "nature-first"): "360/7"},
}


@theorem(
    9,
    "separation",
    "There are models whose value depends on the stickiness, and models whose value depends on the order of play.",
    "None: the published models are solved in rationals, and must give the nine published values.",
    f"{BOVY}, appendix D",
    once=True,
)
def separation(case: Case) -> Iterator[Finding]:
    for (name, horizon), values in PUBLISHED.items():
        model, found = load_model(EXAMPLES / f"{name}.toml"), []
        for semantics, published in values.items():
            question = ask(model, horizon, *semantics)
            found.append(solve(model, question, exact=True, time_limit=case.budget.remaining).bounds)
            yield case.equal(found[-1], (Q(published), Q(published)), f"{name} at {question}, and its published value")
        for low, high in pairwise(found):
            yield HELD if low[1] < high[0] else Finding("undecided", f"{name}: {text(low)} is not under {text(high)}")
