"""How the default methods share their time."""

from dataclasses import replace

import pytest

import rpomdp
from reductions.rules import Rules
from solvers.budget import Budget
from solvers.portfolio import _while_it_gains, with_horizon


@pytest.mark.parametrize("lower, keeps_the_time", [(-30.0, True), (-3000.0, False)])
def test_a_search_whose_gap_halves_keeps_the_time_only_if_it_is_near(lower, keeps_the_time):
    part = _while_it_gains(Budget(time_limit=1000))
    part.progress(0.0, 3 * lower, -18.0)
    part.progress(0.0, lower, -18.0)
    assert (part.remaining > 750) == keeps_the_time


@pytest.mark.parametrize("horizon, first_to_answer", [(4, "cfr"), (5, "cautious")])
def test_the_cautious_guarantee_comes_before_cfr_on_a_large_tree_of_nature(horizon, first_to_answer):
    """Nature has 200,000 sequences at horizon 4 and 15 million at 5, though the agent has few histories."""
    short = rpomdp.solve("maintenance", horizon=1, nature_sees="nothing")
    rules = Rules(short.model, replace(short.question, horizon=horizon))
    stages = (stage for stage in with_horizon(rules, Budget(), False) if stage[0] != "double-oracle")
    assert next(name for name, bounds in stages if next(bounds, None)) == first_to_answer
