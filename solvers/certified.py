"""Run solvers on a question, and keep only what the checker confirms."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

from posg.certificate import DynamicCertificate, LowerBound, UpperBound
from posg.errors import InputError, VerificationError, brief
from posg.model import Model
from posg.policy import AgentPolicy
from posg.question import Question, is_standard
from posg.result import Result
from posg.standard_form import standard_form
from posg.standard_form.policies import has_one_first_action
from posg.tolerance import DEFAULT_TOLERANCE
from reductions.rules import Rules
from solvers import portfolio
from solvers.budget import Budget, Progress
from solvers.ledger import Checked, Ledger, as_rewards
from solvers.method import Stage
from solvers.methods import AUTOMATIC, METHODS, method_named
from solvers.restating import improved_in_standard_form, in_standard_form
from solvers.rounding import in_fractions
from solvers.rules import rules_for
from solvers.sight.stages import with_true_response
from solvers.sticky.stages import with_affine_response
from solvers.watchdog import watched

DEFAULT_TIME_LIMIT = 60.0
BEST_RESPONSE = "best-response"
POLICY_SHARE = 0.7  # of an evaluation's time; the game's value gets the rest


def check_effort(tolerance: float, time_limit: float) -> None:
    if not (isinstance(tolerance, int | float) and 0 <= tolerance < math.inf):
        raise InputError(f"the tolerance must be a number, 0 or more, not {brief(tolerance)}")
    if not (isinstance(time_limit, int | float) and time_limit >= 0):
        raise InputError(f"the time limit must be a number of seconds, 0 or more, not {brief(time_limit)}")


def solve(
    model: Model,
    question: Question,
    *,
    method: str = AUTOMATIC,
    exact: bool = False,
    tolerance: float = DEFAULT_TOLERANCE,
    time_limit: float = DEFAULT_TIME_LIMIT,
    solver: str | None = None,
    progress: Progress | None = None,
    known: Sequence[Result] = (),
) -> Result:
    """The game's value and an equilibrium. The policies of the `known` results are tried first."""
    check_effort(tolerance, time_limit)
    if question.horizon is None:
        raise InputError("solve needs a horizon; without one, use plan")
    chosen = None if method == AUTOMATIC else method_named("solve", method)
    if solver and (method != "sequence-form" or exact):
        raise InputError("a solver can be chosen only for the method 'sequence-form', and not for exact results")
    if model.nature_helps:
        return _best_case(model, question, method, exact, tolerance, time_limit, progress)
    if not is_standard(model, question):
        again = partial(solve, method=method, exact=exact, tolerance=tolerance, solver=solver, progress=progress)
        return in_standard_form(again, model, question, time_limit, known)
    rules = Rules(model, question)
    ledger = Ledger(rules, tolerance, time_limit, exact=exact or not question.horizon, progress=progress)
    if chosen:
        options = {"solver": solver or "highs"} if method == "sequence-form" else {}
        stages = portfolio.named(chosen, rules, ledger.budget, exact, **options)
    else:
        stages = portfolio.with_horizon(rules, ledger.budget, exact)
    if exact:
        stages = (Stage(name, map(in_fractions, bounds)) for name, bounds in stages)
    return _run(ledger, stages, method, known)


def plan(
    model: Model,
    question: Question,
    *,
    method: str = AUTOMATIC,
    tolerance: float = DEFAULT_TOLERANCE,
    time_limit: float = DEFAULT_TIME_LIMIT,
    progress: Progress | None = None,
    options: Mapping[str, Any] | None = None,
    known: Sequence[Result] = (),
) -> Result:
    """The value without a horizon, and a controller. The policies of the `known` results are tried first."""
    check_effort(tolerance, time_limit)
    own = dict(options or {})
    seed = own.pop("seed", 0)  # a seed is no mistake where nothing is drawn
    if question.horizon is not None and (method != "value-iteration" or own):
        raise InputError("plan takes a horizon only with the method 'value-iteration' and no options; use solve")
    chosen = None if method == AUTOMATIC else method_named("plan", method, own)
    if model.nature_helps:
        return _best_case(model, question, next(iter(own), method), False, tolerance, time_limit, progress)
    if not is_standard(model, question):
        again = partial(plan, method=method, tolerance=tolerance, progress=progress, options=options)
        return in_standard_form(again, model, question, time_limit, known, average=bool(own.get("average")))
    objective = model.objective.averaged() if own.get("average") else model.objective
    ledger = Ledger(rules_for(model, question), tolerance, time_limit, progress=progress, objective=objective)
    if not ledger.rules.reachable and question.horizon is None:
        stages: Iterator[Stage] = iter(())
    elif chosen:
        stages = portfolio.named(chosen, ledger.rules, ledger.budget, seed=seed, **own)
    else:
        stages = portfolio.without_horizon(ledger.rules, ledger.budget, seed=seed, **own)  # type: ignore[arg-type]
    known = () if chosen and chosen.own != "neither" else known
    if not own.get("rounds"):
        return _run(ledger, stages, method, known)
    from solvers.compiling import always_compiled  # loads numba

    with always_compiled():
        return _run(ledger, stages, method, known, "it has done the rounds that were asked for")


def _best_case(model: Model, question: Question, method: str, *effort: Any) -> Result:
    from solvers.best_case import WorstCase, best_case  # few questions need it

    if method != AUTOMATIC:
        raise InputError(f"the best case has a method of its own, so it does not take {method!r}")
    return best_case(WorstCase(solve, plan, evaluate), model, question, *effort)


def improve(result: Result, known: Sequence[Result]) -> Result:
    """The result with any better bounds that the policies of the `known` results prove for its question."""
    has_own_policy = any(METHODS[name].own != "neither" for name in result.method.split(" + ") if name in METHODS)
    if result.status != "bounded" or result.bounds_of != "game" or has_own_policy or result.model.nature_helps:
        return result
    if not is_standard(result.model, result.question):
        return improved_in_standard_form(improve, result, known)
    allowed = max(1.0, result.seconds / 5)
    ledger = Ledger(rules_for(result.model, result.question), result.tolerance, allowed, exact=result.rational)
    low, high = as_rewards(result)
    ledger.lower = Checked(low, LowerBound(result.agent, result.agent_certificate, float(low)), result.method)
    ledger.upper = Checked(high, UpperBound(result.nature, result.nature_certificate, float(high)), result.method)
    with ledger.budget.interruptible(), watched(ledger.budget):
        ledger.adopt(known)
    better = ledger.result("")
    return replace(
        result,
        **{name: getattr(better, name) for name in ("bounds", "method", "agent", "nature")},
        agent_certificate=better.agent_certificate,
        nature_certificate=better.nature_certificate,
        stopped=result.stopped if better.status == "bounded" else None,
    )


def evaluate(
    policy: AgentPolicy,
    question: Question,
    *,
    exact: bool = False,
    tolerance: float = DEFAULT_TOLERANCE,
    time_limit: float = DEFAULT_TIME_LIMIT,
    optimum: bool = True,
    progress: Progress | None = None,
) -> Result:
    """One policy's worst case and, with `optimum`, the game's value beside it."""
    check_effort(tolerance, time_limit)
    if question.horizon is None and exact:
        raise InputError("exact results need a horizon")
    commits_early = policy.model.start is not None and has_one_first_action(policy)
    form = standard_form(policy.model, question, commits_early=commits_early)
    evaluated = form.standard_agent(policy)
    rules = rules_for(form.model, form.question)
    ledger = Ledger(
        rules, tolerance, time_limit, exact=exact or question.horizon == 0, progress=progress, evaluated=evaluated
    )
    budget = ledger.budget
    if optimum:
        ledger.allotted = budget.part(POLICY_SHARE)
    stages = _evaluation(ledger, evaluated, ledger.allotted)
    result = form.given_result(_run(ledger, stages, BEST_RESPONSE, ()), policy)
    if not optimum or policy.model.nature_helps:
        return result
    seconds = budget.remaining
    solver: Callable[..., Result] = solve
    if question.horizon is None:  # the bounds seldom meet, so the comparison gets a small part of the time
        solver, seconds = plan, min(seconds, time_limit / 6)
    try:
        game = solver(policy.model, question, tolerance=tolerance, time_limit=seconds) if seconds else None
    except InputError:  # this policy has a value, but some other has none
        return result
    if game is None:
        return result
    interrupted = result.interrupted or game.interrupted
    return replace(
        result, optimum=result.optimum_beside(game), game=game, seconds=budget.elapsed, interrupted=interrupted
    )


def _evaluation(ledger: Ledger, policy: AgentPolicy, budget: Budget) -> Iterator[Stage]:
    """The stages that bound one policy's worst case."""
    rules = ledger.rules
    if rules.question.horizon is None:
        from solvers.best_response import infinite_horizon  # loads numba

        def stationary_values(part: Budget) -> list[Stage]:
            return [Stage(BEST_RESPONSE, infinite_horizon.worst_case(rules, policy, part))]  # type: ignore[arg-type]

        any_sight = partial(with_affine_response, stationary_values, rules, policy)
        yield from with_true_response(any_sight, rules, policy, budget)
        return
    if portfolio.is_large(rules) and not ledger.exact:
        from solvers import stationary  # loads numba

        share = 1.0 if portfolio.horizon_is_negligible(rules, budget) else 0.5
        for _, bounds in stationary.evaluation(rules, policy, budget.part(share)):
            yield Stage("stationary", _unless_undefined(bounds))
    try:
        ledger.check(LowerBound(policy, DynamicCertificate(), -math.inf), BEST_RESPONSE)
    except VerificationError as error:  # the policy has no rule for something that can happen
        raise InputError(str(error)) from None

    def on_the_tree(part: Budget) -> list[Stage]:
        from solvers.best_response.finite_horizon import worst_case  # a quick solve need not load it

        return [Stage(BEST_RESPONSE, worst_case(rules, policy, part, ledger.exact))]

    any_sight = partial(with_affine_response, on_the_tree, rules, policy)
    yield from on_the_tree(budget) if ledger.exact else with_true_response(any_sight, rules, policy, budget)
    # An equilibrium nature holds every policy to the game's value, which settles the case of an optimal one.
    name, bounds = next(portfolio.with_horizon(rules, budget, False))
    yield Stage(name, islice((found for found in bounds if isinstance(found, UpperBound)), 1))


def _unless_undefined(bounds: Iterator[LowerBound | UpperBound]) -> Iterator[LowerBound | UpperBound]:
    """A policy that was made for a horizon may have no rules beyond it, and then has no stationary values."""
    with suppress(InputError):
        yield from bounds


def _run(
    ledger: Ledger, stages: Iterator[Stage], method: str, known: Sequence[Result], reason: str | None = None
) -> Result:
    """Run the stages within the time limit. `reason` is why they may end with a gap and time to spare."""
    with ledger.budget.interruptible():
        with watched(ledger.budget):
            ledger.adopt(known)
            ledger.run(stages, required=method)
        return ledger.result(reason or ("" if ledger.closed else _limit_of(method, ledger)))


def _limit_of(method: str, ledger: Ledger) -> str:
    """Why the solvers can narrow the bounds no further."""
    if method in METHODS and METHODS[method].own == "policy":
        return f"the method {method!r} looks for a policy only, and the other bound is the robust MDP's"
    if ledger.rules.memoryless and ledger.rules.affine:
        if ledger.question.horizon is None and ledger.question.nature_sees != "all" and not ledger.rules.certain:
            return "nature can infer all that it is not shown; --nature-sees all is the same game, and may close"
        if method in METHODS:
            return f"the method {method!r} makes no more progress; the default method or a looser tolerance may help"
        return "the solvers make no more progress at the precision of floats; a looser tolerance may be met"
    if method == BEST_RESPONSE:
        return "one bound lets nature see and choose more than this question does, and no finer bound applies here"
    solvers = "no method of ours narrows" if method == AUTOMATIC else f"the method {method!r} does not narrow"
    return f"{solvers} these bounds any further under this stickiness and sight"
