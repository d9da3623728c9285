"""The best bounds that the checker has confirmed so far. This is the one place where a result is made."""

import math
import warnings
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Generic, NamedTuple, TypeVar

from posg import checker
from posg.certificate import DynamicCertificate, LowerBound, UpperBound, ValueCertificate
from posg.errors import InputError, TooLargeError, VerificationError
from posg.memoryless import BiasCertificate, PartitionCertificate
from posg.model import Model
from posg.objective import Objective
from posg.policy import AgentPolicy, constant_nature, idle_agent
from posg.pure import PureCertificate
from posg.result import Bound, Result, above, below
from posg.tolerance import cancellation_scale, closed
from reductions.rules import Rules
from solvers.budget import Budget, OutOfTimeError, Progress
from solvers.lp import SolverError
from solvers.method import Stage
from solvers.watchdog import LACK_OF_MEMORY

SMALL_PROOF = 20_000  # edges of both policies, times the horizon
Found = TypeVar("Found", LowerBound, UpperBound)


class Checked(NamedTuple, Generic[Found]):
    reward: Bound  # as the checker derived it
    found: Found
    method: str


class Ledger:
    """Bounds on the reward: on the worst case of `evaluated` if that is given, and else on the value of the game."""

    def __init__(
        self,
        rules: Rules,
        tolerance: float,
        time_limit: float,
        *,
        exact: bool = False,
        progress: Progress | None = None,
        evaluated: AgentPolicy | None = None,
        objective: Objective | None = None,
    ) -> None:
        self.rules = rules
        self.model = rules.model
        self.question = rules.question
        self.exact = exact  # whether only bounds that are equal will do
        self.rational = exact  # whether the bounds in hand were derived in rationals
        self.progress = progress
        self.evaluated = evaluated
        self.objective = objective or self.model.objective
        self.budget = Budget(tolerance, time_limit, self._note, cancellation_scale(self.model))
        self.allotted = self.budget  # what the solvers get of it
        self.lower: Checked[LowerBound] | None = None
        self.upper: Checked[UpperBound] | None = None
        self.history: list[tuple[float, float, float]] = []
        self.obstacles: list[str] = []  # what ended some stage before its time

    @property
    def closed(self) -> bool:
        if not (self.lower and self.upper):
            return False
        low, high = self.lower.reward, self.upper.reward
        return low == high or (not self.exact and self._within_tolerance(low, high))

    def check(self, found: LowerBound | UpperBound, method: str) -> None:
        """Keep `found` if what the checker derives from it is the best so far."""
        if isinstance(found, LowerBound):
            low = self._lower_bound(found, self.exact)
            if not self.lower or low > self.lower.reward:
                self.lower = Checked(low, found, method)
        else:
            high = self._upper_bound(found, self.exact)
            if not self.upper or high < self.upper.reward:
                self.upper = Checked(high, found, method)

    def adopt(self, known: Iterable[Result]) -> None:
        """Keep what the policies of other questions, or of a model with other numbers, prove for this one."""
        for result in known:
            if self.closed or not _same_names(result.model, self.model) or result.objective != self.objective:
                continue
            # On the same model, a policy proves no more here than it was stated to there.
            low, high = as_rewards(result) if result.model is self.model else (math.inf, -math.inf)
            same_variables = result.model.uncertainty.names == self.model.uncertainty.names
            if not self.lower or low > self.lower.reward:
                agent = replace(result.agent, model=self.model)
                certificates = [result.agent_certificate, DynamicCertificate()]
                if not same_variables:
                    certificates[0] = _without_cuts(result.agent_certificate)
                self._check_first_valid([LowerBound(agent, own, -math.inf) for own in certificates], result.method)
            if same_variables and result.bounds_of == "game" and (not self.upper or high < self.upper.reward):
                nature = replace(result.nature, model=self.model)
                self._check_first_valid([UpperBound(nature, result.nature_certificate, math.inf)], result.method)

    def run(self, stages: Iterable[Stage], required: str | None = None) -> None:
        """Take each stage in turn, until the bounds meet or the time is up.

        The stage `required` is the method that the user named. It is an error if that fails before its first bound.
        """
        if self.closed:
            return
        for name, bounds in stages:
            self._take(bounds, name, name == required)
            if self.closed or (self.budget.expired and self.lower and self.upper) or self.budget.interrupted:
                return

    def check_trivial(self) -> None:
        """Where a side has no bound yet, give it the one that every policy has."""
        if not self.lower:
            certificate = BiasCertificate() if self.objective.is_average else ValueCertificate()
            self.check(LowerBound(self.evaluated or idle_agent(self.model), certificate, -math.inf), "none")
        if not self.upper:
            self.check(UpperBound(constant_nature(self.model, self.rules.base), ValueCertificate(), math.inf), "none")

    def result(self, at_its_limit: str) -> Result:
        """`at_its_limit` is the reason for a gap that the solvers left with time to spare."""
        self.check_trivial()
        assert self.lower and self.upper
        bounds = checker.in_own_units(self.model, self.lower.reward, self.upper.reward)
        seconds = self.budget.elapsed
        history = (*self.history, (seconds, below(bounds[0]), above(bounds[1])))
        on_a_class = isinstance(self.upper.found.certificate, PartitionCertificate | PureCertificate)
        methods = (name for side in (self.lower, self.upper) for name in side.method.split(" + "))
        result = Result(
            model=self.model,
            question=self.question,
            objective=self.objective,
            bounds=bounds,
            rational=self.rational,
            bounds_of="policy" if self.evaluated else "class" if on_a_class else "game",
            tolerance=float(self.budget.tolerance),
            method=" + ".join(dict.fromkeys(methods)),
            seconds=seconds,
            agent=self.lower.found.policy,
            nature=self.upper.found.policy,
            agent_certificate=self.lower.found.certificate,
            nature_certificate=self.upper.found.certificate,
            history=tuple(row for row in history if math.isfinite(row[2] - row[1])),
            interrupted=self.budget.interrupted,
        )
        return replace(result, stopped=self._why_stopped(at_its_limit)) if result.status == "bounded" else result

    def _why_stopped(self, at_its_limit: str) -> str:
        if self.budget.stopped_by:
            return f"It was stopped by {self.budget.stopped_by}."
        if self.allotted.nearly_over:
            return "The time ran out; a longer time limit may narrow the bounds."
        if self.obstacles:
            return f"It stopped early: {self.obstacles[-1]}."
        return f"It stopped early: {at_its_limit}."

    def _take(self, bounds: Iterator[LowerBound | UpperBound], method: str, required: bool) -> None:
        answered = False
        try:
            for found in bounds:
                answered |= self._offer(found, method, required and not answered)
                if self.closed or self._close_in_rationals():
                    return
        except OutOfTimeError:
            return
        except MemoryError:
            self.obstacles.append(f"{method} met {LACK_OF_MEMORY}")
        except SolverError as error:
            if required and not answered:
                raise InputError(f"the method {method!r} failed: {error}") from None
            self.obstacles.append(f"{method} failed, since {error}")
        except TooLargeError as error:
            if required and not answered:
                raise
            self.obstacles.append(f"the question is too large for {method} ({error})")

    def _offer(self, found: LowerBound | UpperBound, method: str, required: bool) -> bool:
        """Whether the checker derived a bound from it."""
        try:
            self.check(found, method)
        except TooLargeError as error:
            if required and self.question.horizon is None:
                raise
            self.obstacles.append(f"an answer of {method} is too large to check ({error})")
        except VerificationError as error:
            warnings.warn(f"the checker rejected a policy from {method}: {error}", RuntimeWarning, stacklevel=1)
            self.obstacles.append(f"the checker rejected an answer of {method}")
        else:
            return True
        return False

    def _check_first_valid(self, candidates: Iterable[LowerBound | UpperBound], method: str) -> None:
        for found in candidates:
            with suppress(VerificationError, TooLargeError):
                self.check(found, method)
                return

    def _close_in_rationals(self) -> bool:
        """With amounts far larger than the value, the margins for rounding can be all that keeps the bounds apart."""
        if self.exact or self.question.horizon is None or not (self.lower and self.upper):
            return False
        lower, upper = self.lower.found, self.upper.found
        edges = len(lower.policy.edges.values) + len(upper.policy.edges.values)
        has_time = self.budget.spent < max(2, self.budget.remaining / 4)
        is_quick = edges * self.question.horizon < SMALL_PROOF and has_time
        tolerance = self.budget.tolerance
        # Beside huge amounts, a solver's own figure can be worse than the checked one.
        likely_lower = max(lower.estimate, below(self.lower.reward))
        likely_upper = min(upper.estimate, above(self.upper.reward))
        if not (is_quick and tolerance and closed(likely_lower, likely_upper, tolerance / 2, self.budget.scale)):
            return False
        with suppress(TooLargeError, VerificationError):  # not every kind of certificate has a check in rationals
            low, high = self._lower_bound(lower, True), self._upper_bound(upper, True)
            if self._within_tolerance(low, high):
                self.lower, self.upper = self.lower._replace(reward=low), self.upper._replace(reward=high)
                self.rational = True
        return self.rational

    def _lower_bound(self, found: LowerBound, exact: bool) -> Bound:
        return checker.lower_bound(self.model, self.question, found.policy, found.certificate, exact)

    def _upper_bound(self, found: UpperBound, exact: bool) -> Bound:
        return checker.upper_bound(self.model, self.question, found.policy, found.certificate, exact, self.evaluated)

    def _within_tolerance(self, low: Bound, high: Bound) -> bool:
        return closed(below(low), above(high), self.budget.tolerance, self.budget.scale)

    def _note(self, seconds: float, lower: float, upper: float) -> None:
        """Record a solver's unchecked bounds on the reward, and pass them on in the model's units."""
        lower = max(lower, float(self.lower.reward)) if self.lower else lower
        upper = min(upper, float(self.upper.reward)) if self.upper else upper
        bounds = (float(lower), float(upper)) if self.model.sign > 0 else (float(-upper), float(-lower))
        if math.isfinite(upper - lower) and (not self.history or seconds > 1.02 * self.history[-1][0]):
            self.history.append((seconds, *bounds))
        if self.progress:
            self.progress(seconds, *bounds)


def as_rewards(result: Result) -> tuple[Bound, Bound]:
    low, high = result.bounds
    return (low, high) if result.model.sign > 0 else (-high, -low)


def _same_names(one: Model, other: Model) -> bool:
    """Whether a policy's numbers for states, actions and labels mean the same in both."""
    return all(
        getattr(one, part) == getattr(other, part) for part in ("states", "actions", "agent", "public", "nature")
    )


def _without_cuts(certificate: object) -> DynamicCertificate | ValueCertificate:
    """What is left of a lower bound's certificate once it may name no variable."""
    return replace(certificate, steps={}) if isinstance(certificate, ValueCertificate) else DynamicCertificate()
