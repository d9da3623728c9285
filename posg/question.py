"""A question: everything besides the model that the value depends on."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

from posg.errors import InputError, TooLargeError, brief, unknown
from posg.model import Model
from posg.positivity import negative_point

STICKINESSES = ("zero", "observation", "model", "full")
ORDERS = ("agent-first", "nature-first")
SIGHTS = ("all", "state", "agent", "model", "nothing")
MAX_HORIZON = 10_000


@dataclass(frozen=True)
class Question:
    """Everything besides the model that a value depends on. Each result states its own, as `result.question`.

    Attributes:
        horizon: The number of decisions, or None if a run goes on until a terminal state.
        stickiness: Which of nature's choices bind it later: "zero", "observation", "model" or "full".
        order: "agent-first" if nature sees the action before it chooses, else "nature-first".
        nature_sees: "all", "state", "agent", "model" or "nothing".

    Examples:
        >>> import rpomdp
        >>> print(rpomdp.solve("tiger", horizon=2, stickiness="full").question)
        horizon 2, full stickiness, agent first, nature sees all
    """

    horizon: int | Any  # None if there is none. `Any` spares the finite-horizon code a test at every use.
    stickiness: str
    order: str
    nature_sees: str

    @property
    def agent_first(self) -> bool:
        return self.order == "agent-first"

    def __str__(self) -> str:
        order = self.order.replace("-", " ")
        length = "no horizon" if self.horizon is None else f"horizon {self.horizon}"
        return f"{length}, {self.stickiness} stickiness, {order}, nature sees {self.nature_sees}"


def ask(
    model: Model,
    horizon: int | None,
    stickiness: str | None = None,
    order: str | None = None,
    nature_sees: str | None = None,
) -> Question:
    """The question on `model`, with the model's defaults for what is left out."""
    if horizon is None and model.final:
        raise InputError("final: these amounts are paid at the horizon, so the question needs one")
    if horizon is None:
        _check_costs(model)
    elif isinstance(horizon, bool) or not isinstance(horizon, Integral) or horizon < 0:
        raise InputError(f"the horizon must be a whole number of decisions, 0 or more, not {brief(horizon)}")
    elif horizon > MAX_HORIZON:
        raise TooLargeError(f"the horizon is limited to {MAX_HORIZON:,}")
    stickiness = stickiness or ("zero" if model.sticks is None else "model")
    order = order or "agent-first"
    nature_sees = nature_sees or ("all" if model.nature is None else "model")
    for kind, value, known in (
        ("stickiness", stickiness, STICKINESSES),
        ("order", order, ORDERS),
        ("sight of nature", nature_sees, SIGHTS),
    ):
        if value not in known:
            raise unknown(kind, value, known)
    if stickiness == "model" and model.sticks is None:
        raise InputError("stickiness 'model' needs the key 'sticks' in the model")
    if nature_sees == "model" and model.nature is None:
        raise InputError("nature sees 'model' needs the key 'observations.nature' in the model")
    return Question(None if horizon is None else int(horizon), stickiness, order, nature_sees)


def is_standard(model: Model, question: Question) -> bool:
    """Whether the solvers and the checker can take the question as it is. `posg.standard_form` restates any other."""
    hides_readings = model.copy_of and question.nature_sees == "state"
    return not (model.start or model.final or model.nature_helps or hides_readings)


def require_standard(model: Model, question: Question | None = None, purpose: str = "this") -> None:
    """`purpose` is what cannot do without the standard form."""
    if model.start is not None:
        raise InputError(f"{purpose} takes no model with an uncertain start")
    if model.final:
        raise InputError(f"{purpose} takes no model with final rewards")
    if question and model.nature_helps:
        raise InputError(f"{purpose} is for the worst case, but the best case is asked for")
    if question and not is_standard(model, question):
        raise InputError(f"{purpose} takes no model with joint rows where nature sees just the state")


def _check_costs(model: Model) -> None:
    """An undiscounted total that runs on until a terminal state has no meaning if a cycle can pay."""
    if not model.objective.infinite_if_never_ending or model.discount < 1:
        return
    if all(negative_point(model.uncertainty, amount) is None for amount in model.distinct_amounts):
        return
    for state, by_action in enumerate(model.rewards):  # to name the place
        for action, amounts in by_action.items():
            for amount in amounts.values() if isinstance(amounts, dict) else (amounts,):
                if negative_point(model.uncertainty, amount) is not None:
                    raise InputError(
                        f"the cost of {model.actions[action]!r} in {model.states[state]!r} can be negative, "
                        "which needs a horizon or a discount below 1"
                    )
