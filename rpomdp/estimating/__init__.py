"""From observed transitions to an uncertainty set."""

from posg.errors import InputError, at, brief, unknown
from posg.model import Model
from posg.numbers import rational
from rpomdp.asking import confidence_level
from rpomdp.estimating.counts import Data, Tally
from rpomdp.estimating.skeleton import Draft, load_skeleton
from rpomdp.formats.files import PathLike
from rpomdp.formats.models import MODEL_SUFFIXES, ModelLike
from rpomdp.saving import check_out, saved

METHODS = ("intervals", "sigma-points")
DEFAULT_CONFIDENCE, DEFAULT_BETA, DEFAULT_PRIOR = 0.95, 3.0, 1.0


def estimate(
    data: Data,
    model: ModelLike,
    *,
    method: str | None = None,
    confidence: float | str | None = None,
    beta: float | str | None = None,
    prior: float | str | None = None,
    out: PathLike | None = None,
) -> Model:
    """The skeleton `model`, with each transition row replaced by a set that is estimated from `data`.

    `data` is a CSV file with the columns state, action, next_state and optionally count, a dict from such triples to
    counts, or a list of triples. The method "intervals" holds the true rows with probability `confidence` (0.95).
    "sigma-points" reaches `beta` (3) standard deviations from the mean of the counts plus `prior` (1), and is the
    default if either is given. A pair without data may go to any successor that the skeleton allows.
    """
    check_out(out, data, model, suffixes=MODEL_SUFFIXES)
    tally = Tally(load_skeleton(model))
    tally.read(data)
    return saved(from_tally(tally, method, confidence, beta, prior), out)


def from_tally(tally: Tally, method: str | None, confidence: object, beta: object, prior: object) -> Model:
    bayesian = beta is not None or prior is not None
    method = method or METHODS[bayesian]
    if method not in METHODS:
        raise unknown("method", method, METHODS)
    if bayesian if method == "intervals" else confidence is not None:
        raise InputError("a confidence is for intervals, and beta and a prior are for sigma points; give one kind")
    if method == "intervals":
        level = confidence_level(DEFAULT_CONFIDENCE if confidence is None else confidence)
        return Draft(tally.skeleton, tally.counts).intervals(level)
    caution = amount("beta", DEFAULT_BETA if beta is None else beta)
    return Draft(tally.skeleton, tally.counts).hulls(
        caution, amount("prior", DEFAULT_PRIOR if prior is None else prior)
    )


def amount(name: str, value: object) -> float:
    with at(name):
        if (number := rational(value)) < 0:
            raise InputError(f"it cannot be negative, found {brief(value)}")
    return float(number)
