"""How the default methods share their time."""

import pytest

from solvers.budget import Budget
from solvers.portfolio import _while_it_gains


@pytest.mark.parametrize("lower, keeps_the_time", [(-30.0, True), (-3000.0, False)])
def test_a_search_whose_gap_halves_keeps_the_time_only_if_it_is_near(lower, keeps_the_time):
    part = _while_it_gains(Budget(time_limit=1000))
    part.progress(0.0, 3 * lower, -18.0)
    part.progress(0.0, lower, -18.0)
    assert (part.remaining > 750) == keeps_the_time
