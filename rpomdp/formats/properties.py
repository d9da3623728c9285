"""Apply a PRISM property, such as `Rmin=? [F "goal"]`, to the states of a PRISM or DRN file."""

from collections.abc import Iterable, Sequence

from posg.errors import InputError, at, unknown
from rpomdp.formats.explicit import ExplicitModel, Rewards, Task
from rpomdp.formats.model_formats import ReaderOptions
from rpomdp.formats.prism.parsing import parse_property
from rpomdp.formats.prism.scope import Scope
from rpomdp.formats.prism.syntax import Expression, Property
from rpomdp.formats.prism.terms import (
    Valuation,
    memoised,
)
from rpomdp.formats.query import Query


def parsed_property(options: ReaderOptions) -> Property | None:
    """It is parsed before the model is built, so that a slip shows at once."""
    if options.property is None:
        return None
    with at("property"):
        asked = parse_property(options.property)
        safe, target, steps = asked.path
        if asked.operator == "P" and (target is None or asked.reward_structure is not None):
            raise InputError("P takes a formula with F or U, and no reward structure")
        if asked.operator == "R" and (safe is not None or (target is not None and steps is not None)):
            raise InputError("R takes 'F target' or 'C<=k'; to stop at the target or after k steps, use --horizon")
    return asked


def missing_property(labels: Iterable[str]) -> InputError:
    label = min(set(labels) - {"init", "deadlock"}, default="goal")
    return InputError(f"say what the agent wants with --property, as in 'Pmax=? [F \"{label}\"]'")


def task_and_query(
    asked: Property, model: ExplicitModel, scope: Scope, valuations: Sequence[Valuation]
) -> tuple[Task, Query]:
    """`scope` gives the meaning of the property's names on `valuations`, which has one for each state."""

    def states_where(condition: Expression | None, holds: bool) -> frozenset[int]:
        if condition is None:
            return frozenset()
        term = scope.compile(condition, "bool")
        evaluate = memoised(term.evaluate, term.reads)
        return frozenset(number for number, state in enumerate(valuations) if evaluate(state) == holds)

    with at("property"):
        safe, target, steps = asked.path
        horizon = None if steps is None else scope.constant_value(steps, "int")
        if horizon is not None and horizon < 0:
            raise InputError("no run is as short as its bound on the steps")
        query = Query(asked.operator, _direction(asked, model.is_chain), horizon, model.is_chain, *asked.directions[1:])
        objective = query.objective(is_uncertain=False)
        rewards = None if objective.is_probability else _rewards(asked, model, scope)
        task = Task(objective, rewards, goal=states_where(target, True), other_ends=states_where(safe, False))
    return task, query


def _direction(asked: Property, is_chain: bool) -> str | None:
    letter = asked.operator
    match asked.directions:
        case () if not is_chain:
            raise InputError(f"the agent has choices, so ask for {letter}min or {letter}max")
        case (first, second) if is_chain:
            raise InputError(
                f"a chain has no agent, so ask for {letter}min or {letter}max, not {letter}{first}{second}"
            )
    return asked.directions[0] if asked.directions else None


def _rewards(asked: Property, model: ExplicitModel, scope: Scope) -> Rewards:
    structures = model.reward_structures
    named = {structure.name: structure for structure in structures}
    if not structures:
        raise InputError("the model has no rewards")
    if isinstance(asked.reward_structure, str):
        if asked.reward_structure not in named:
            raise unknown("reward structure", asked.reward_structure, named)
        return named[asked.reward_structure]
    if len(structures) > 1 and not model.rewards_are_ordered:
        listed = ", ".join(map(repr, sorted(named)))
        raise InputError(f'choose among the reward structures {listed}, as in R{{"{max(named)}"}}min')
    position = 1 if asked.reward_structure is None else scope.constant_value(asked.reward_structure, "int")
    if not 1 <= position <= len(structures):
        raise InputError(f"there is no reward structure {position}: they are numbered 1 to {len(structures)}")
    return structures[position - 1]
