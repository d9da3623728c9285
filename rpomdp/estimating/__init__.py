"""From observed transitions to an uncertainty set."""

from posg.documents import without_collection
from posg.errors import InputError, at, brief, unknown
from posg.model import Model
from posg.numbers import rational
from rpomdp.asking import confidence_level
from rpomdp.estimating.counts import Data, TransitionCounter
from rpomdp.estimating.skeleton import ModelDraft, load_skeleton
from rpomdp.formats.files import PathLike
from rpomdp.formats.models import MODEL_SUFFIXES, ModelLike
from rpomdp.saving import check_out, saved

METHODS = ("intervals", "l1", "kl", "sigma-points")
DEFAULT_CONFIDENCE = 0.95
DEFAULT_BETA = 3.0
DEFAULT_PRIOR = 1.0


def estimate(
    data: Data,
    model: ModelLike,
    *,
    method: str | None = None,
    confidence: float | str | None = None,
    beta: float | str | None = None,
    prior: float | str | None = None,
    count_column: str | None = None,
    out: PathLike | None = None,
) -> Model:
    """A robust model whose transition rows are sets that are estimated from observed transitions.

    Args:
        data: A CSV file with the columns state, action, next_state and optionally count; a dict from such triples to
            counts; or a list of triples.
        model: The skeleton: a model whose transition rows say only which successors are possible. A row may be a
            plain list of them.
        method: "intervals" (Clopper-Pearson), "l1" or "kl" for a ball around each row, or "sigma-points"
            (Bertuccelli, Bethke and How 2012). The last is the default if `beta` or `prior` is given.
        confidence: The probability with which all intervals or balls hold together. The default is 0.95.
        beta: How many standard deviations the sigma points lie from the mean. The default is 3.
        prior: For sigma points, what is added to each successor's count. The default is 1.
        count_column: The heading of the file's counts, or "none" if each row is one transition. It is needed only
            where the file leaves that in doubt.
        out: A file in which to save the model.

    Returns:
        The skeleton with its transition rows replaced. A pair without data may go to any of its successors.

    Raises:
        InputError: The data are malformed or ambiguous, or hold a transition that the skeleton does not allow.

    Example:
        >>> import rpomdp
        >>> skeleton = {
        ...     "actions": ["flip"],
        ...     "initial": "start",
        ...     "terminal": ["heads", "tails"],
        ...     "transitions": {"start": {"flip": ["heads", "tails"]}},
        ...     "observations": {"agent": "state"},
        ... }
        >>> model = rpomdp.estimate({("start", "flip", "heads"): 60, ("start", "flip", "tails"): 40}, skeleton)
        >>> [round(float(end), 3) for end in model.uncertainty.bounds[0]]
        [0.497, 0.697]
    """
    check_out(out, data, model, suffixes=MODEL_SUFFIXES)
    counter = TransitionCounter(load_skeleton(model))
    counter.read(data, count_column)
    return saved(fitted_model(counter, method, confidence, beta, prior), out)


@without_collection()
def fitted_model(
    counter: TransitionCounter, method: str | None, confidence: object, beta: object, prior: object
) -> Model:
    """The model for counts that have been read. The other arguments are those of `estimate`."""
    has_sigma_options = beta is not None or prior is not None
    method = method or ("sigma-points" if has_sigma_options else "intervals")
    if method not in METHODS:
        raise unknown("method", method, METHODS)
    has_foreign_options = confidence is not None if method == "sigma-points" else has_sigma_options
    if has_foreign_options:
        raise InputError(
            "a confidence is for intervals and balls, and beta and a prior for sigma points; give one kind"
        )
    draft = ModelDraft(counter.skeleton, counter.counts)
    if method != "sigma-points":
        level = confidence_level(DEFAULT_CONFIDENCE if confidence is None else confidence)
        return draft.with_intervals(level) if method == "intervals" else draft.with_balls(method, level)
    return draft.with_sigma_points(
        beta=non_negative("beta", DEFAULT_BETA if beta is None else beta),
        prior=non_negative("prior", DEFAULT_PRIOR if prior is None else prior),
    )


def non_negative(name: str, value: object) -> float:
    """The value of the option `name`."""
    with at(name):
        number = rational(value)
        if number < 0:
            raise InputError(f"it cannot be negative, found {brief(value)}")
    return float(number)
