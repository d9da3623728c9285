"""Which points the cutting planes list, and which controller they prove next."""

from types import SimpleNamespace

import numpy as np
import pytest

import rpomdp
from posg.numbers import Q
from posg.question import ask
from solvers.budget import Budget
from solvers.rules import rules_for
from solvers.sticky.coordinates import tracked_variables
from solvers.sticky.point_lists import PointLists
from solvers.sticky.static_phases import StaticPhases
from solvers.sticky.static_response import StaticResponse
from solvers.sticky.tracing import Runs
from tests.random_models import random_model
from tests.sticky_oracle import random_controller

CENTRE = (Q(1, 2), Q(1, 2))


@pytest.fixture
def rules():
    document = random_model(2, "box", objective="reward", discount="2/3", seen="labels")
    model = rpomdp.load_model(document | {"variables": {"p": [0.2, 0.8], "q": [0.3, 0.7]}})
    return rules_for(model, ask(model, None, "observation", "agent-first", "all"))


def listed(lists):
    return set(lists.factors()[0].points)


def test_neighbours_differ_in_one_block_at_a_vertex(rules):
    lists = PointLists(rules, [CENTRE])
    lists.include_neighbours([CENTRE], most=8)
    assert listed(lists) - {CENTRE} == {
        (Q(1, 5), Q(1, 2)),
        (Q(4, 5), Q(1, 2)),
        (Q(1, 2), Q(3, 10)),
        (Q(1, 2), Q(7, 10)),
    }


def test_a_full_list_takes_in_a_new_point(rules):
    static = StaticResponse(rules, random_controller(rules.model, 2), tracked_variables(rules), 1e-3, Budget())
    static.explore([rules.base], searches=1)
    runs = Runs({}, points=np.array([[0.3]]), weights=np.ones((1, 1)))  # only q matters to this controller
    lists = PointLists(rules, [CENTRE])
    lists.grow(runs, static, most=1)
    lists.trim(1)
    assert listed(lists) == {(Q(1, 2), Q(3, 10))}


@pytest.mark.parametrize(("lower", "decisions"), [(0.0, 300), (8.0, 3_000), (9.4, 30_000)])
def test_the_smallest_controller_with_most_of_the_gain_is_proved_next(rules, lower, decisions):
    ladder = [(30, 2.0), (300, 8.0), (3_000, 9.5), (30_000, 10.0)]
    responses = [SimpleNamespace(decisions=size, upper=worst_case) for size, worst_case in ladder]
    standings = SimpleNamespace(static=SimpleNamespace(rules=rules, responses=responses), lower=lower)
    assert StaticPhases(standings, proves=True)._next_to_prove(seconds=10).decisions == decisions
