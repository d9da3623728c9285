"""A result as a document: a certificate that `verify` can check. docs/certificates.md has the format."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from posg.documents import known_keys, read_text_value, sequence, table
from posg.errors import InputError, at, brief
from posg.memoryless import BiasCertificate
from posg.model import Model
from posg.numbers import Q, rational
from posg.observed import fully_observed
from posg.policy import AgentPolicy, idle_agent
from posg.question import Question, ask
from posg.result import Bound, Result
from posg.standard_form import StandardForm, relaxed_form, standard_form, standard_result
from posg.standard_form.best_case import choice_chain
from posg.writing import digest
from rpomdp.formats.certificates import read_certificate, write_certificate
from rpomdp.formats.certificates.names import Policies
from rpomdp.formats.columns import read_real
from rpomdp.formats.policies import FORMAT, read_agent, read_nature, write_agent, write_nature
from rpomdp.formats.query import with_best_case

PROOF_KEYS = ("agent", "nature", "agent_witness", "nature_witness", "standard_agent", "commits_early")
GAME_KEYS = ("lower", "upper", "rational_bounds", "tolerance", "method", "seconds")  # besides its proof
FILE_KEYS = ("format", "kind", "model", "tolerance_rule", "history", "game", *PROOF_KEYS)  # besides the summary's
MAX_RATIONAL_BOUND = 10**300

Part = TypeVar("Part")


def write_result(result: Result) -> dict[str, Any]:
    """The summary, with all that is needed to check it."""
    model = result.model
    document = {
        "format": FORMAT,
        "kind": "result",
        "model": {"name": model.name, "sha256": digest(model), "options": dict(model.shaping)},
        **result.summary(),
        "tolerance_rule": "relative",
        "history": result.history,
        **_write_proof(result),
    }
    if result.game is None:  # the file must not claim what it cannot prove
        return {name: value for name, value in document.items() if name not in ("optimum", "regret")}
    game = result.game.summary()
    return document | {"game": {name: game[name] for name in GAME_KEYS} | _write_proof(result.game)}


def _write_proof(result: Result) -> dict[str, Any]:
    standard = standard_result(result)
    policies = Policies(standard.agent, standard.nature)
    certified, _ = _subject_of_agent_witness(result.model, result.question, result.bounds_of, policies)
    return {
        **_write_agents(result),
        "nature": write_nature(standard.nature),
        "agent_witness": write_certificate(certified, result.agent_certificate),
        "nature_witness": write_certificate(policies, result.nature_certificate),
    }


def _subject_of_agent_witness(
    model: Model, question: Question, bounds_of: str, policies: Policies
) -> tuple[Policies, Question]:
    """In the best case of the game, that certificate is for the chain in which nature picks the actions too."""
    if not model.nature_helps or bounds_of == "policy":
        return policies, question
    relaxed = relaxed_form(model, question)
    chain = choice_chain(relaxed.model)
    return policies._replace(agent=idle_agent(chain.model)), chain.question(relaxed.question.horizon)


def _write_agents(result: Result) -> dict[str, Any]:
    """With a start step, "agent" is derived from "standard_agent" just as a reader will derive it."""
    early = {"commits_early": True} if result.commits_early else {}
    if result.standard_agent is None:
        return {"agent": write_agent(result.agent)} | early
    form = standard_form(result.model, result.question, result.average, result.commits_early)
    standard_agent = write_agent(replace(result.standard_agent, model=form.model))
    agent = form.given_agent(read_agent(form.model, standard_agent))
    return {"agent": write_agent(agent), "standard_agent": standard_agent} | early


def _read_agents(form: StandardForm, document: Mapping[str, Any]) -> tuple[AgentPolicy, AgentPolicy | None]:
    """The fields `agent` and `standard_agent` of a result."""
    if "standard_agent" not in document:
        return _part(document, "agent", partial(read_agent, form.given)), None
    if not form.has_start_step:
        raise InputError("standard_agent: it belongs to a model with an uncertain start")
    standard_agent = _part(document, "standard_agent", partial(read_agent, form.model))
    agent = form.given_agent(standard_agent)
    if write_agent(agent) != document.get("agent"):
        raise InputError("agent: it is not the policy that the certificate is for")
    return agent, standard_agent


def model_of(model: Model, document: Mapping[str, Any]) -> Model | None:
    """The model, or its fully observed version if the document says so. None if the document is about another."""
    if document.get("fully_observed") is True:
        model = fully_observed(model)
    if document.get("best_case") is True and not model.nature_helps:
        model = with_best_case(model)
    return model if _part(document, "model", table).get("sha256") == digest(model) else None


def read_result(model: Model, document: Mapping[str, Any]) -> Result:
    """What the document claims, about the model that `model_of` gave. Nothing here checks the bounds."""
    question = _part(document, "question", partial(_read_question, model))
    bounds_of = document.get("bounds_of")
    if bounds_of not in ("game", "policy", "class"):
        raise InputError(f"bounds_of: expected 'game', 'policy' or 'class', found {brief(bounds_of)}")
    if document.get("tolerance_rule", "relative") != "relative":
        raise InputError(f"tolerance_rule: expected 'relative', found {brief(document['tolerance_rule'])}")

    further: dict[str, Any] = {"bounds_of": bounds_of, "fully_observed": document.get("fully_observed") is True}
    further["history"] = _part(document, "history", _read_history)
    if document.get("stopped") is not None:
        further["stopped"] = _part(document, "stopped", read_text_value)
    if "claim" in document:
        further["claim"] = _part(document, "claim", rational)
        further["claim_slack"] = _part(document, "claim_slack", _read_size)
    if bounds_of == "policy" and "optimum" in document:
        further["optimum"] = _part(document, "optimum", _read_optimum)
    if "game" in document:
        if "optimum" not in further:
            raise InputError("game: it belongs beside the optimum of an evaluated policy")
        with at("game"):
            game = known_keys(document["game"], (*GAME_KEYS, *PROOF_KEYS))
            further["game"] = _read_proof(model, question, game, bounds_of="game")
    return _read_proof(model, question, document, **further)


def _read_proof(model: Model, question: Question, document: Mapping[str, Any], **further: Any) -> Result:
    """The bounds, the policies and the certificates. `further` has the result's other fields."""
    bounds = _read_bounds(document)
    form = standard_form(model, question, document.get("average") is True, "commits_early" in document)
    if document.get("commits_early", False) is not form.commits_early:
        raise InputError("commits_early: it is true or absent, and only for full stickiness with an uncertain start")
    agent, standard_agent = _read_agents(form, document)
    nature = _part(document, "nature", partial(read_nature, form.model))
    policies = Policies(standard_agent or form.standard_agent(agent), nature)
    read = partial(read_certificate, policies, form.question)
    subject = _subject_of_agent_witness(model, question, further["bounds_of"], policies)
    agent_certificate = _part(document, "agent_witness", partial(read_certificate, *subject, "agent"))
    is_average = isinstance(agent_certificate, BiasCertificate)  # `verify` holds the key "average" to this
    return Result(
        model=model,
        question=question,
        objective=model.objective.averaged() if is_average else model.objective,
        bounds=bounds,
        rational=document.get("rational_bounds") is not None,
        tolerance=_part(document, "tolerance", _read_size),
        method=str(document.get("method")),
        seconds=_part(document, "seconds", read_real),
        agent=agent,
        nature=nature,
        agent_certificate=agent_certificate,
        nature_certificate=_part(document, "nature_witness", partial(read, "nature")),
        standard_agent=standard_agent,
        commits_early=form.commits_early,
        verified=False,
        **further,
    )


def _part(document: Mapping[str, Any], name: str, read: Callable[[object], Part]) -> Part:
    with at(name):
        return read(document.get(name))


def _read_question(model: Model, value: object) -> Question:
    """No part may be left to a default."""
    semantics = ("stickiness", "order", "nature_sees")
    asked = known_keys(value, ("horizon", *semantics))
    if "horizon" not in asked or not all(isinstance(asked.get(name), str) and asked[name] for name in semantics):
        raise InputError("it is incomplete")
    return ask(model, **asked)


def _read_bounds(document: Mapping[str, Any]) -> tuple[Bound, Bound]:
    if document.get("rational_bounds") is not None:
        return _part(document, "rational_bounds", _read_fractions)
    lower_if_null = math.inf if document.get("status") == "infinite" else -math.inf
    lower = _part(document, "lower", partial(_read_bound, lower_if_null))
    upper = _part(document, "upper", partial(_read_bound, math.inf))
    return lower, upper


def _read_bound(if_null: float, value: object) -> Bound:
    return if_null if value is None else Q(read_real(value))


def _read_fractions(value: object) -> tuple[Q, Q]:
    ends = sequence(value)
    try:  # an exponent could make a number of any length
        low, high = (Q(end) for end in ends if isinstance(end, str) and "e" not in end.lower())
    except (ValueError, ZeroDivisionError):
        raise InputError("expected two fractions in quotes") from None
    if max(abs(low), abs(high)) > MAX_RATIONAL_BOUND:
        raise InputError("a bound is out of range")
    return low, high


def _read_optimum(value: object) -> tuple[float, float]:
    ends = sequence(value)
    if len(ends) != 2:
        raise InputError("expected 2 numbers")
    return float(_read_bound(-math.inf, ends[0])), float(_read_bound(math.inf, ends[1]))


def _read_size(value: object) -> float:
    size = read_real(value)
    if size < 0:
        raise InputError("it cannot be negative")
    return size


def _read_history(value: object) -> tuple[tuple[float, ...], ...]:
    rows = tuple(tuple(map(read_real, sequence(row))) for row in sequence(value or ()))
    if any(len(row) != 3 for row in rows):
        raise InputError("expected 3 numbers in each row")
    return rows
