"""Results as text for people, in the model's own names."""

import math
from decimal import Decimal

from posg.model import Model
from posg.numbers import Q, plain
from posg.policy import AgentPolicy, NaturePolicy
from posg.result import DEFAULT_TOLERANCE, Result
from rpomdp.policy_text import agent_lines, nature_lines
from rpomdp.text import as_options, columns, title

MEANING = {
    "reward": "expected reward",
    "cost": "expected cost",
    "reach": "probability of reaching the goal",
    "avoid": "probability of reaching the goal, which the agent avoids",
}
EXPLANATION = {"bounded": ": the bounds hold, but did not meet", "infinite": ": nature can keep the run from ending"}
UNMET = "A pair in brackets is a lower and an upper bound that did not meet."
NOT_UNIQUE = "An equilibrium need not be unique: other policies may have the same value."
MAX_LINES = 16  # of each policy in a report


def _decimal(scaled: int, places: int) -> str:
    text = f"{Decimal(f'{scaled}e{-places}'):f}"
    return text.rstrip("0").rstrip(".") if "." in text else text


def certain_digits(low: Q, high: Q) -> str | None:
    """The most decimals, up to ten digits, to which every number in [low, high] rounds alike."""
    whole_digits = len(str(int(max(abs(low), abs(high)))))
    for places in range(max(0, 10 - whole_digits), min(0, 4 - whole_digits) - 1, -1):
        scale = Q(10) ** places
        if (scaled := round(low * scale)) == round(high * scale):
            if places < 0:
                return f"{Decimal(int(scaled)).scaleb(-places):e}"
            # Zeros that were cut would read as certain, unless the bounds are as tight as all ten digits.
            return _decimal(scaled, places) if places >= 10 - whole_digits else f"{Decimal(f'{scaled}e{-places}'):f}"
    return None


def interval(low: Q | float, high: Q | float) -> str:
    """Both ends, rounded outwards to about three digits of the gap."""
    if not (math.isfinite(low) and math.isfinite(high)):
        ends = [
            _decimal(rounded(Q(end) * 10**6), 6) if math.isfinite(end) else str(float(end))
            for rounded, end in ((math.floor, low), (math.ceil, high))
        ]
        return f"[{ends[0]}, {ends[1]}]"
    places = min(12, max(0, 2 - math.floor(math.log10(max(float(high - low), 1e-12)))))
    return f"[{_decimal(math.floor(Q(low) * 10**places), places)}, {_decimal(math.ceil(Q(high) * 10**places), places)}]"


def outcome(result: Result) -> str:
    """The value, with only the digits that the bounds certify, or else the bounds."""
    if result.status == "infinite":
        return "infinite"
    if result.exact is not None:
        digits = certain_digits(*result.bounds) or ""
        return (
            digits
            if result.exact.denominator == 1
            else f"{result.exact} {'=' if Q(digits) == result.exact else '~'} {digits}"
        )
    return (result.status == "optimal" and certain_digits(*result.bounds)) or interval(*result.bounds)


def proof(result: Result) -> str:
    """What the bounds rest on."""
    if not result.verified:
        return "as the file claims, not verified"
    return "proved in rationals" if result.rational else "checked with outward rounding"


def describe(item: Model | Result | AgentPolicy | NaturePolicy, lines: int | None = MAX_LINES) -> str:
    """A result or a policy as the command prints it. `lines=None` shows policies whole."""
    if isinstance(item, Model):
        return repr(item)
    if not isinstance(item, Result | AgentPolicy | NaturePolicy):  # a comparison, say, which has a text of its own
        return str(item)
    if isinstance(item, AgentPolicy):
        return "\n".join(agent_lines(item, lines))
    if isinstance(item, NaturePolicy):
        return "\n".join(nature_lines(item, None, lines))
    evaluated = item.bounds_of == "policy"
    meaning = f"long-run average {item.model.objective} per step" if item.average else MEANING[item.model.objective]
    meaning += " of the best memoryless policy" * (item.bounds_of == "class")
    rows = [["Question", str(item.question) + ", fully observed" * item.fully_observed]]
    if item.model.shaping:
        rows.append(["Options", as_options(item.model.shaping)])
    if item.status != "bounded":
        rows.append(["Worst case" if evaluated else "Value", f"{outcome(item)}  ({meaning})"])
    if item.exact is None and item.status != "infinite":
        rows.append(["Bounds", interval(*item.bounds) + ("" if item.status == "optimal" else f"  ({meaning})")])
    if item.optimum and item.regret:
        rows.append(["Optimum", interval(*item.optimum)])
        rows.append(["Shortfall", interval(*item.regret)])
    if item.claim is not None:
        digits = f", read as give or take {item.claim_slack:g}" if item.claim_slack else ""
        rows.append(["Claim", f"{plain(item.claim)} is {item.verdict}{digits}"])
    status = item.status + (EXPLANATION.get(item.status, "") if item.verified else "")
    if item.tolerance != DEFAULT_TOLERANCE and item.exact is None and item.status != "infinite":
        status += f" within the tolerance {item.tolerance:g}"
    rows.append(["Status", f"{status}; {proof(item)}; {item.method}, {item.seconds:.2f} s"])
    text = [*title(item.model), *columns(rows)]
    if item.question.horizon != 0 and lines != 0:
        if not evaluated:
            text += ["", "The agent's policy", describe(item.agent, lines)]
        if item.model.uncertainty.names:
            nature = nature_lines(item.nature, item.question, lines)
            text += ["", "Nature's worst reply" if evaluated else "Nature's policy", *nature]
        if item.bounds_of == "game" and item.status == "optimal":
            text += ["", NOT_UNIQUE]
    return "\n".join(text)
