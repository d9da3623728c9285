"""The ceiling over beliefs does not depend on how many of them the checker takes at once."""

import pytest

import rpomdp
from theory_checks import checker
from theory_checks.checker import beliefs


@pytest.mark.parametrize("witnessed", [True, False])
@pytest.mark.parametrize(("name", "horizon"), [("tiger", 6), ("interval-6", 3)])
def test_chunks_leave_the_exact_ceiling_alone(monkeypatch, name, horizon, witnessed):
    result = rpomdp.solve(name, horizon, method="point-search")
    given = result.model, result.question, result.nature, result.nature_witness if witnessed else None
    whole = checker.ceiling(*given, True)
    assert float(whole) == pytest.approx(result.value, abs=1e-4)
    for size in (1, 50):
        monkeypatch.setattr(beliefs, "CHUNK", size)
        assert checker.ceiling(*given, True) == whole
        assert whole <= checker.ceiling(*given, False) <= whole + 1e-9


@pytest.mark.parametrize("witnessed", [True, False])
@pytest.mark.parametrize(("name", "horizon"), [("tiger", 6), ("interval-6", 3), ("maintenance", 4)])
def test_the_matrix_product_gives_the_exact_ceiling_rounded_up(monkeypatch, name, horizon, witnessed):
    result = rpomdp.solve(name, horizon, method="point-search")
    given = result.model, result.question, result.nature, result.nature_witness if witnessed else None
    whole = checker.ceiling(*given, True)
    monkeypatch.setattr(beliefs, "MANY_PRODUCTS", 0)
    for size in (1, 10**6):
        monkeypatch.setattr(beliefs, "CHUNK", size)
        assert whole <= checker.ceiling(*given, False) <= whole + 1e-9
