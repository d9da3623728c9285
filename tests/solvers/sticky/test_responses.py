"""A controller's worst case by affine values and on a few points, after fixed numbers of refinements."""

import json
from itertools import product

import pytest

import rpomdp
from posg import checker
from posg.errors import VerificationError
from posg.question import ask
from solvers import certified
from solvers.budget import Budget
from solvers.ledger import Ledger
from solvers.rounding import exact_point
from solvers.rules import rules_for
from solvers.sticky import responses
from solvers.sticky.coordinates import tracked_variables
from solvers.sticky.partial_response import PartialResponse
from solvers.sticky.point_lists import PointLists
from solvers.sticky.race import Race
from solvers.sticky.static_response import StaticResponse
from tests.random_models import KINDS, ORDERS, random_model
from tests.sticky_oracle import GridResponse, grid, random_controller

ACCURACY = 1e-3


def explored(rules, agent):
    response = StaticResponse(rules, agent, tracked_variables(rules), ACCURACY, Budget())
    response.explore([rules.base], searches=2)
    return response


def static_bounds(rules, agent, rounds=12):
    response = explored(rules, agent)
    for _ in range(rounds):
        if not response.improve(ACCURACY):
            break
    return response.lower_bound(), responses.static_upper_bound(rules, response, Budget(1e-7))


def partial_bounds(rules, agent, rounds=3):
    static = explored(rules, agent)
    response = PartialResponse(rules, static)
    for _ in range(rounds):
        response.evaluate(temperature=ACCURACY)
        response.refine()
    response.evaluate(temperature=ACCURACY)
    lists = PointLists(rules, [exact_point(rules.model.uncertainty, own.point, 1e-4) for own in static.worst()])
    lists.grow(response.runs, static, len(lists) + 3)
    return response.lower_bound(), next(responses._responses_on_points(rules, agent, lists, Budget(1e-7)))


def checked(agent, question):
    """A result that holds both bounds. The checker must find the lower one as the solver did."""
    rules = rules_for(agent.model, question)
    lower, upper = (static_bounds if question.stickiness == "full" else partial_bounds)(rules, agent)
    ledger = Ledger(rules, 1e-6, 1e6, evaluated=agent)
    ledger.check(lower, "affine-response")
    ledger.check(upper, "affine-response")
    assert ledger.lower.reward >= lower.estimate - ACCURACY
    return ledger.result("the refinements were counted")


def as_rewards(result):
    return sorted(float(result.model.sign * bound) for bound in result.bounds)


@pytest.mark.parametrize(
    ("seed", "case"),
    list(enumerate(product(["box", "coupled", "scenarios"], ["full", "observation", "model"], ORDERS))),
)
def test_both_bounds_enclose_the_exact_worst_case(seed, case):
    kind, stickiness, order = case
    model = rpomdp.load_model(random_model(seed, kind, objective=("reward", "cost", "reach")[seed // 2 % 3]))
    question = ask(model, 5 if stickiness == "full" else 3, stickiness, order, "all")
    agent = random_controller(model, seed, memory=1)
    lower, upper = as_rewards(checked(agent, question))
    on_the_tree = certified.evaluate(agent, question, tolerance=1e-4, optimum=False)
    assert not type(on_the_tree.agent_certificate).__name__.startswith("Affine")
    exact_lower, exact_upper = as_rewards(on_the_tree)
    assert lower <= exact_upper and exact_lower <= upper
    assert upper - lower <= 0.1 * max(1, abs(upper))


@pytest.mark.parametrize("horizon", [12, None])
@pytest.mark.parametrize(("seed", "case"), list(enumerate(product(KINDS, ["full", "observation"]))))
def test_no_point_of_a_grid_beats_a_refined_bound(seed, case, horizon):
    kind, stickiness = case
    model = rpomdp.load_model(random_model(seed, kind, states=2, objective="reward", discount="2/3", seen="labels"))
    question = ask(model, horizon, stickiness, ORDERS[(seed // 2 + bool(horizon)) % 2], "all")
    agent = random_controller(model, seed)
    lower, upper = as_rewards(checked(agent, question))
    assert lower <= GridResponse(agent, question, grid(model.uncertainty)).worst() + 1e-10
    if stickiness == "full":
        assert upper - lower <= 2 * ACCURACY


@pytest.mark.parametrize(("seed", "objective"), [(3, "cost"), (0, "reach"), (1, "avoid")])
def test_the_static_worst_case_closes_without_a_discount(seed, objective):
    document = random_model(seed, "box", objective=objective, discount=1, seen="labels")
    model = rpomdp.load_model(document | {"variables": {"p": [0.2, 0.8], "q": [0.3, 0.7]}})
    question = ask(model, None, "full", "nature-first")
    agent = random_controller(model, seed)
    lower, upper = as_rewards(checked(agent, question))
    assert upper - 2 * ACCURACY <= lower <= GridResponse(agent, question, grid(model.uncertainty)).worst() + 1e-10


@pytest.mark.parametrize("horizon", [6, None])
@pytest.mark.parametrize(("stickiness", "order"), list(product(["full", "observation"], ORDERS)))
def test_a_saved_result_verifies(tmp_path, stickiness, order, horizon):
    model = rpomdp.load_model(random_model(2, "box", objective="cost", discount="2/3", seen="sensors"))
    result = checked(random_controller(model, 2), ask(model, horizon, stickiness, order, "all"))
    rpomdp.save(result, tmp_path / "result.json")
    assert rpomdp.verify(model, tmp_path / "result.json").bounds == pytest.approx(result.bounds, rel=1e-12)


def parts_of(document, path=()):
    """The path to each part of a document, but only to the first two of a list."""
    entries = document.items() if isinstance(document, dict) else enumerate(document[:2])
    for key, part in entries:
        yield (*path, key)
        if isinstance(part, dict | list) and len(path) < 4:
            yield from parts_of(part, (*path, key))


def find(document, kind):
    """The certificate of this kind, wherever it is."""
    if not isinstance(document, dict):
        return None
    if document.get("kind") == kind:
        return document
    return next(filter(None, (find(part, kind) for part in document.values())), None)


@pytest.mark.parametrize("kind", ["affine", "points"])
def test_a_file_with_any_part_changed_is_refused_or_still_proves_the_truth(tmp_path, kind):
    model = rpomdp.load_model(random_model(2, "box", states=2, objective="reward", discount="1/2", seen="labels"))
    question = ask(model, 3, "observation", "nature-first", "all")
    result = checked(random_controller(model, 2, memory=1), question)
    file = tmp_path / "result.json"
    rpomdp.save(result, file)
    text = file.read_text()
    refused = 0
    for (*path, last), forgery in product(parts_of(find(json.loads(text), kind)), [None, [], "q", "1/7", 2]):
        document = json.loads(text)
        part = find(document, kind)
        for key in path:
            part = part[key]
        part[last] = forgery
        file.write_text(json.dumps(document))
        try:
            lower, upper = checker.rederive(rpomdp.verify(model, file))
        except (VerificationError, rpomdp.InputError):
            refused += 1
        else:
            assert lower <= result.bounds[1] and result.bounds[0] <= upper
    assert refused > 40


def test_a_race_that_nobody_has_entered_has_no_answer():
    assert not list(Race().heat(Budget(), ACCURACY))
