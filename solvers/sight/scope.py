"""The questions that this package is for. This module loads no numba."""

from reductions.rules import Rules


def refusal(rules: Rules) -> str | None:
    """What the POMDPs of best responses need and the question lacks, whatever its size."""
    if rules.question.horizon is None and rules.model.discount == 1:
        return "a horizon or a discount below 1"
    if rules.question.stickiness == "full":
        return "a stickiness other than full"
    if not rules.model.uncertainty.has_vertices:
        return "uncertainty sets with corners"
    return None if rules.reachable else "a run with a decision in it"


def hides_something(rules: Rules) -> bool:
    """Whether nature has a choice, and may not know the state or the agent's reading."""
    return rules.question.nature_sees != "all" and not rules.memoryless
