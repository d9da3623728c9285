"""One solve of a sweep, as a worker runs it. A job carries its model, so a cluster needs no shared files."""

import hashlib
import json
import pickle
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict
from functools import lru_cache
from typing import Any, NamedTuple

from posg.errors import InputError
from posg.model import Model
from posg.numbers import Q, plain
from posg.question import Question
from posg.result import Result, finite
from rpomdp import __version__
from rpomdp.asking import model_for
from rpomdp.jobs import Failure
from rpomdp.planning import plan
from rpomdp.report import outcome
from rpomdp.solving import evaluate, solve

Row = dict[str, Any]
ANSWER = ("status", "lower", "upper", "value", "exact", "objective", "bounds_of", "method", "seconds", "error")
FAILED = ("too large", "failed")


class Effort(NamedTuple):
    """What all solves of a sweep have in common."""

    widening: str | None
    threshold: Q | None
    fully_observed: bool
    method: str
    exact: bool
    tolerance: float
    time_limit: float
    planning: Mapping[str, Any]  # further keywords of `plan`


class Case(NamedTuple):
    """A model and a question, at any width."""

    model: bytes  # pickled once, rather than with every job
    policy: Mapping[str, Any] | None
    question: Question
    digest: str  # of the model's and the policy's meaning
    uncertain: bool  # before any widening
    fixed: bool  # whether some probability is a number strictly between 0 and 1, which a widening can move


class Job(NamedTuple):
    key: str
    case: Case
    width: Q | None
    effort: Effort


def job_for(case: Case, width: Q | None, effort: Effort) -> Job:
    """The key names the answer. A row says for itself how much time it had."""
    asked = effort._asdict() | asdict(case.question) | {"width": width, "digest": case.digest, "time_limit": None}
    if case.policy is not None or case.question.horizon is not None or not effort.planning:
        del asked["planning"]
    asked["version"] = __version__  # a later one may have mended a mistake
    return Job(hashlib.sha256(json.dumps(asked, sort_keys=True, default=str).encode()).hexdigest(), case, width, effort)


@lru_cache(maxsize=1)
def _model(packed: bytes, widening: str | None, width: Q | None, fully_observed: bool) -> Model:
    model: Model = pickle.loads(packed)  # our own bytes, never a file's
    return model_for(model, fully_observed, {widening: plain(width)} if widening and width is not None else {})


def _solved(job: Job, exact: bool) -> Result:
    case, effort = job.case, job.effort
    model = _model(case.model, effort.widening, job.width, effort.fully_observed)
    options: dict[str, Any] = {**asdict(case.question), "tolerance": effort.tolerance, "time_limit": effort.time_limit}
    if case.policy is not None:
        result = evaluate(model, case.policy, **options, exact=exact, optimum=False)
    elif case.question.horizon is not None:
        result = solve(model, **options, exact=exact, method=effort.method)
    else:
        del options["horizon"]
        result = plan(model, **options, **effort.planning, method=effort.method)
    if result.interrupted:  # such bounds must not be kept as a finished row
        raise KeyboardInterrupt
    return result


def _holds(result: Result, threshold: Q) -> bool | None:
    """Whether the value is proved to be as good as the threshold, or proved to be worse."""
    low, high = result.bounds
    kept, lost = (low >= threshold, high < threshold) if result.model.sign > 0 else (high <= threshold, low > threshold)
    return bool(kept) if kept or lost else None


def answer(job: Job) -> Row:
    threshold, holds = job.effort.threshold, None
    result = _solved(job, job.effort.exact)
    if threshold is not None:
        holds = _holds(result, threshold)
        if holds is None and result.status == "optimal" and not result.rational and result.question.horizon is not None:
            with suppress(InputError):  # only rationals can settle a tie
                if (holds := _holds(exact := _solved(job, True), threshold)) is not None:
                    result = exact
    summary = result.summary()
    more = {"holds": holds, "text": outcome(result), "time_limit": finite(job.effort.time_limit)}
    return {name: summary.get(name) for name in ANSWER} | more


def failed(failure: Failure) -> Row:
    status = FAILED[not failure.too_large]
    return dict.fromkeys((*ANSWER, "holds", "time_limit")) | {
        "status": status,
        "error": failure.message,
        "text": status,
    }
