"""Nature's best response as a POMDP, late information, and what has stuck along runs of any length."""

import json
import random
from dataclasses import replace
from itertools import pairwise, product

import numpy as np
import pytest

import rpomdp
from posg import checker
from posg.certificate import BeliefCertificate, DelayCertificate, ResponseCertificate, ValueCertificate
from posg.errors import VerificationError
from posg.numbers import Q
from posg.policy import ANY, AgentPolicy, NaturePolicy, Table, constant_nature, idle_agent
from posg.question import ask
from reductions.rules import Rules
from solvers import certified
from solvers.best_response.pomdps import NatureResponse
from solvers.best_response.provers import SearchProver
from solvers.budget import Budget
from solvers.rules import rules_for
from tests.random_models import ORDERS, SIGHTS, random_model

# Nature picks p for a reward of 1 - 2 p (1 - p) in every two steps, which is least in the middle.
TWICE = {
    "actions": ["go"],
    "initial": "first",
    "discount": "1/2",
    "variables": {"p": [0, 1]},
    "sticks": [{"variables": ["p"]}],
    "transitions": {
        "first": {"go": {"heads": "p", "tails": "1 - p"}},
        "heads": {"go": "first"},
        "tails": {"go": "first"},
    },
    "rewards": {"heads": {"go": "2*p"}, "tails": {"go": "2 - 2*p"}},
    "observations": {"agent": "nothing"},
}


def random_controller(model, seed, nodes=3):
    """It draws its actions and its nodes."""
    rng = random.Random(seed)

    def lottery(key, values):
        return [(key, value, Q(rng.randint(1, 9))) for value in rng.sample(list(values), 2)]

    readings = range(len(model.agent.names))
    actions = range(len(model.actions))
    moves = [row for node in range(nodes) for row in lottery((node,), actions)]
    keys = product(range(nodes), actions, [ANY], readings)
    edges = [row for key in keys for row in lottery(key, range(nodes))]
    start = lottery((ANY, ANY), range(nodes))
    return AgentPolicy(model, nodes, Table.of(2, start), Table.of(1, moves), Table.of(4, edges))


def exact_response(question, cuts=None):
    return ResponseCertificate(question.order, question.nature_sees, DelayCertificate(question.horizon), cuts or {})


def searched(model, question, agent):
    rules = rules_for(model, question)
    response = NatureResponse(rules, agent, {}, Budget())
    prover = SearchProver(response.pomdp.model, response.pomdp.question, Budget())
    prover.search.run(Budget(1e-7))
    return response, prover


@pytest.mark.parametrize(("seed", "case"), list(enumerate(product(SIGHTS, ORDERS))))
def test_the_pomdp_has_the_value_of_natures_tree(seed, case):
    kind = ("box", "intervals", "scenarios", "sensors", "coupled")[seed % 5]
    objective = ("reward", "cost", "reach")[seed % 3]
    model = rpomdp.load_model(random_model(seed, kind, objective=objective, seen=("labels", "sensors")[seed % 4 == 3]))
    question = ask(model, 3, "zero", case[1], case[0])
    agent = random_controller(model, seed)
    on_the_tree = certified.evaluate(agent, question, exact=True, optimum=False)
    assert on_the_tree.status == "optimal"
    value = float(model.sign * on_the_tree.bounds[0])

    response, prover = searched(model, question, agent)
    for certificate, exact in ((exact_response(question), False), (response.bound(prover).certificate, True)):
        lower = checker.lower_bound(model, question, agent, certificate, exact)
        assert lower <= model.sign * on_the_tree.bounds[0]
        assert float(lower) == pytest.approx(value, abs=1e-5)
    attained = checker.upper_bound(model, question, response.policy(prover), None, False, against=agent)
    assert float(attained) == pytest.approx(value, abs=1e-5)


@pytest.mark.parametrize(("horizon", "sight"), [(None, "all"), (None, "nothing"), (60, "agent")])
def test_evaluate_closes_for_a_policy_that_draws_its_nodes(horizon, sight):
    """A node plays its own action, and is kept with probability 3/4. Nature bets on the last action coming again."""
    pennies = {
        "actions": ["heads", "tails"],
        "initial": "s",
        "discount": "4/5",
        "variables": {"p": [0, 1]},
        "transitions": {"s": {"*": "s"}},
        "rewards": {"s": {"heads": "p", "tails": "1 - p"}},
        "observations": {"agent": "nothing"},
    }
    model = rpomdp.load_model(pennies)
    start = Table.of(2, [((ANY, ANY), node, Q(1)) for node in (0, 1)])
    moves = Table.of(1, [((node,), node, Q(1)) for node in (0, 1)])
    edges = Table.of(4, [((n, ANY, ANY, ANY), m, Q(3 if n == m else 1)) for n, m in product((0, 1), repeat=2)])
    question = ask(model, horizon, "zero", "nature-first", sight)
    result = certified.evaluate(AgentPolicy(model, 2, start, moves, edges), question, optimum=False)
    assert result.status == "optimal"
    assert float(result.bounds[0]) == pytest.approx(1 / 2 + 4 / 4, abs=1e-5)  # a nature that saw the node would get 0


def test_cells_bound_a_variable_that_sticks_and_no_other():
    model = rpomdp.load_model(TWICE)
    sticky = ask(model, 2, "model", None, "state")

    def lower(question, cuts):
        return checker.lower_bound(model, question, idle_agent(model), exact_response(question, {0: cuts}), False)

    bounds = [lower(sticky, [Q(k, cells) for k in range(cells)]) for cells in (1, 4, 16)]
    assert [float(bound) for bound in bounds] == pytest.approx([0, 3 / 8, 15 / 32])
    assert lower(sticky, [Q(3, 4), Q(7), Q(1, 4), Q(1, 2), Q(-1), Q(1, 2)]) == bounds[1]  # no order leaves a hole
    assert lower(replace(sticky, stickiness="zero"), [Q(1, 2)]) == 0


def test_a_control_point_that_is_no_distribution_is_refused():
    rows = {"heads": "(1 - 2*p)^2", "tails": "4*p*(1 - p)"}
    model = rpomdp.load_model(TWICE | {"transitions": TWICE["transitions"] | {"first": {"go": rows}}})
    question = ask(model, 2, "zero", None, "nothing")
    with pytest.raises(rpomdp.InputError, match="negative probability"):
        checker.lower_bound(model, question, idle_agent(model), exact_response(question), False)


@pytest.mark.parametrize("horizon", [4, None])
def test_a_tampered_response_proves_no_more(horizon):
    model = rpomdp.load_model(random_model(4, "box", objective="reward", discount="1/2", seen="labels"))
    question = ask(model, horizon, "zero", "agent-first", "agent")
    agent = random_controller(model, 0)
    response, prover = searched(model, question, agent)
    honest = response.bound(prover).certificate
    worst_case, _ = response.values(prover)

    def lower(**changes):
        return checker.lower_bound(model, question, agent, replace(honest, **changes), False)

    def with_levels(change):
        if horizon:
            return BeliefCertificate([change(level) for level in honest.beliefs.levels])
        return replace(honest.beliefs, beliefs=change(honest.beliefs.beliefs))

    assert worst_case - 1e-5 < lower() <= worst_case
    assert lower(beliefs=with_levels(lambda level: level._replace(shares=0.9 * level.shares))) <= worst_case
    assert lower(beliefs=with_levels(lambda level: level._replace(masses=level.masses**2))) <= worst_case
    if not horizon:
        assert lower(beliefs=with_levels(lambda graph: graph._replace(values=graph.values - 1))) <= worst_case
    outside = with_levels(lambda level: level._replace(entries=level.entries + np.array([0, 10**6, 0])))
    for changes, message in [
        ({"nature_sees": "nothing"}, "sees less"),
        ({"nature_sees": "state"}, "sees less"),
        ({"order": "nature-first"}, "does not see the action"),
        ({"cuts": {9: ()}}, "does not have"),
        ({"beliefs": outside}, "does not have"),
    ]:
        with pytest.raises(VerificationError, match=message):
            lower(**changes)
    weaker = replace(question, nature_sees="nothing", order="nature-first")
    assert checker.lower_bound(model, weaker, agent, honest, False) == lower()


@pytest.mark.parametrize("seed", range(8))
def test_later_information_falls_to_the_exact_best_response(seed):
    model = rpomdp.load_model(random_model(seed, "box", states=4, actions=3))
    question = ask(model, 5, "zero", None, "state")
    nature = constant_nature(model, Rules(model, question).base)
    exact = checker.upper_bound(model, question, nature, None, True)
    bounds = [checker.upper_bound(model, question, nature, DelayCertificate(k), False) for k in (1, 2, 3, 5, 99)]
    assert all(later <= earlier + 1e-9 for earlier, later in pairwise(bounds))
    assert min(bounds) >= exact
    assert float(bounds[-1]) == pytest.approx(float(exact), abs=1e-9)


def test_a_delay_is_saved_and_a_shorter_one_does_not_prove_the_claim(tmp_path):
    result = rpomdp.solve("tiger", horizon=4)
    result = replace(result, nature_certificate=DelayCertificate(4))
    result = replace(result, bounds=checker.rederive(result))
    rpomdp.save(result, tmp_path / "result.json")
    assert rpomdp.verify("tiger", tmp_path / "result.json").bounds == result.bounds
    text = json.dumps(json.loads((tmp_path / "result.json").read_text()))
    for delay, error in (
        (1, VerificationError),
        (0, VerificationError),
        ('"4"', (rpomdp.InputError, VerificationError)),
    ):
        (tmp_path / "forged.json").write_text(text.replace('"delay": 4', f'"delay": {delay}'))
        with pytest.raises(error):
            rpomdp.verify("tiger", tmp_path / "forged.json")


def test_too_long_a_delay_is_refused_at_once():
    result = rpomdp.solve("tiger", horizon=2)
    question = replace(result.question, horizon=60)
    with pytest.raises(rpomdp.InputError, match="too many windows"):
        checker.upper_bound(result.model, question, result.nature, DelayCertificate(40), False)


@pytest.mark.parametrize(("last_move", "is_legal"), [(1, True), (0, False)])
def test_without_a_horizon_nature_must_keep_what_has_stuck(last_move, is_legal):
    """Its nodes count up to 5, and only the last may change p."""
    model = rpomdp.load_model(TWICE)
    moves = [((node, ANY, ANY), 1 if node < 5 else last_move, Q(1)) for node in range(6)]
    edges = [((node, *[ANY] * 6), min(node + 1, 5), Q(1)) for node in range(6)]
    start = Table.of(4, [((ANY,) * 4, 0, Q(1))])
    nature = NaturePolicy(model, 6, (Q(0),), ({}, {0: Q(1, 2)}), start, Table.of(3, moves), Table.of(7, edges))
    question = ask(model, None, "model", None, "nothing")
    if is_legal:
        assert checker.upper_bound(model, question, nature, ValueCertificate(), False) == 4
    else:
        with pytest.raises(VerificationError, match="changes p after it has stuck"):
            checker.upper_bound(model, question, nature, ValueCertificate(), False)
