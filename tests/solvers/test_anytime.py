"""Every run has a sound answer at any moment, and says why it ended with a gap."""

import itertools
import multiprocessing
import os
import random
import signal
import time
from dataclasses import replace

import pytest

import rpomdp
from solvers import certified, methods, portfolio, watchdog
from solvers.budget import Budget
from tests.random_models import KINDS, random_model


def sparse_intervals(states, discount=0.95):
    rng = random.Random(states)
    names = [f"s{i}" for i in range(states)]
    return rpomdp.load_model(
        {
            "actions": ["a", "b"],
            "discount": discount,
            "initial": "s0",
            "transitions": {s: {a: {t: [0.2, 0.5] for t in rng.sample(names, 3)} for a in "ab"} for s in names},
            "rewards": {s: {a: rng.randint(0, 9) for a in "ab"} for s in names},
            "observations": {"agent": {s: rng.choice("xy") for s in names}},
        }
    )


def never_looks_at_the_clock(rules, budget):
    while True:
        rules.sees(0, 0)
    yield


def runs_out_of_memory(rules, budget, **_):
    raise MemoryError
    yield


@pytest.fixture
def search_by(monkeypatch):
    """Puts a faulty solver in the place of the point-based search, and of all that would follow it."""

    def install(solver):
        for name in ("point-search", "merged-lp", "double-oracle"):
            faulty = replace(methods.METHODS[name], solver=f"{__name__}:{solver.__name__}", takes_exact=False)
            monkeypatch.setitem(methods.METHODS, name, faulty)

    return install


def test_a_solver_that_ignores_the_clock_is_abandoned(search_by, monkeypatch):
    monkeypatch.setattr(watchdog, "OVERTIME_SECONDS", 0.0)
    search_by(never_looks_at_the_clock)
    result = rpomdp.solve("tiger", horizon=4, time_limit=0.05)
    assert result.lower <= 0.4398 <= result.upper
    assert "time ran out" in result.stopped


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
def test_a_forked_process_has_a_watchdog_too(search_by, monkeypatch):
    assert rpomdp.solve("tiger", horizon=1).status == "optimal"
    monkeypatch.setattr(watchdog, "OVERTIME_SECONDS", 0.0)
    search_by(never_looks_at_the_clock)
    child = multiprocessing.get_context("fork").Process(
        target=rpomdp.solve, args=("tiger", 4), kwargs={"time_limit": 0.05}, daemon=True
    )
    child.start()
    child.join(60)
    assert child.exitcode == 0


def test_an_evaluation_that_uses_up_its_share_says_that_the_time_ran_out(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(time, "monotonic", lambda: now[0])

    def ends_in_good_order(ledger, policy, budget):
        now[0] += 0.9 * budget.remaining
        return iter(())

    monkeypatch.setattr(certified, "_evaluation", ends_in_good_order)
    listening = {"nodes": {"only": {"action": "listen", "next": "only"}}, "start": "only"}
    assert "time ran out" in rpomdp.evaluate("tiger", listening, horizon=3).stopped


def test_the_watchdog_ends_a_run_before_the_memory_does(search_by, monkeypatch):
    monkeypatch.setattr(watchdog, "_memory_is_low", lambda: True)
    search_by(never_looks_at_the_clock)
    result = rpomdp.solve("tiger", horizon=4, time_limit=float("inf"))
    assert result.interrupted and "lack of memory" in result.stopped


@pytest.mark.parametrize("discount", [0.95, 1])
def test_a_large_question_keeps_its_cheap_bounds_when_the_search_fails(search_by, monkeypatch, discount):
    model = sparse_intervals(30, discount)
    monkeypatch.setattr(portfolio, "LARGE_RUN", 0)
    search_by(runs_out_of_memory)
    result = rpomdp.solve(model, horizon=20)
    repeating = ({"nodes": {"only": {"action": action, "next": "only"}}, "start": "only"} for action in "ab")
    worst_cases = [rpomdp.evaluate(model, policy, horizon=20, optimum=False).lower for policy in repeating]
    assert result.lower >= max(worst_cases) * 0.98
    assert result.upper < 9 * sum(discount**t for t in range(20)) * 0.95
    assert result.method == "one-action + robust-mdp" and "lack of memory" in result.stopped
    assert rpomdp.verify(model, result).status == "bounded"


def test_steps_beyond_the_tolerance_cost_no_search(search_by):
    search_by(runs_out_of_memory)
    result = rpomdp.solve("tiger", horizon=10_000)
    assert result.value == pytest.approx(8.966838, abs=1e-5)
    assert rpomdp.verify("tiger", result).status == "optimal"


@pytest.mark.parametrize(("number", "name"), [(signal.SIGINT, "Ctrl-C"), (signal.SIGTERM, "SIGTERM")])
def test_a_signal_returns_what_is_known(number, name):
    sent = []

    def stop(*_):
        if not sent:
            sent.append(number)
            signal.raise_signal(number)

    result = rpomdp.solve("shared-a", horizon=4, stickiness="full", progress=stop)
    assert result.interrupted and name in result.stopped
    assert result.lower <= 17.0709079 <= result.upper
    assert signal.getsignal(signal.SIGTERM) is signal.SIG_DFL


def test_a_signal_ends_every_enclosing_budget():
    outer, inner = Budget(), Budget()
    with outer.interruptible(), inner.interruptible():
        signal.raise_signal(signal.SIGTERM)
    assert outer.expired and inner.expired


@pytest.mark.parametrize("semantics", [{"nature_sees": "nothing"}, {"stickiness": "observation"}])
def test_no_guarantee_is_below_the_cautious_one(monkeypatch, semantics):
    monkeypatch.setattr("solvers.sticky.cutting_planes.point_sets", lambda *_: iter(()))
    for name in ("cfr", "double-oracle"):
        faulty = replace(methods.METHODS[name], solver=f"{__name__}:runs_out_of_memory", takes_exact=False)
        monkeypatch.setitem(methods.METHODS, name, faulty)
    assert rpomdp.solve("maintenance", horizon=5, time_limit=6, **semantics).lower >= 27.7519


def scaled(document, factor):
    def times(amount):
        return {t: times(a) for t, a in amount.items()} if isinstance(amount, dict) else f"({amount})*{factor}"

    return document | {"rewards": times(document["rewards"])}


SCALED = [
    (kind, {"horizon": 3, "stickiness": stickiness, "nature_sees": sight})
    for kind, (stickiness, sight) in zip(
        KINDS * 2, itertools.cycle([("zero", "all"), ("full", "all"), ("zero", "nothing"), ("observation", "all")])
    )
] + [
    ("intervals", {"horizon": 25, "stickiness": "zero", "nature_sees": "all", "fully_observed": True}),
    ("intervals", {"stickiness": "zero", "nature_sees": "all"}),
    ("box", {"stickiness": "zero", "nature_sees": "all", "fully_observed": True}),
    ("scenarios", {"stickiness": "full", "order": "nature-first"}),
]


@pytest.mark.parametrize(("seed", "case"), list(enumerate(SCALED)))
def test_scaling_the_rewards_scales_the_bounds_and_keeps_the_status(seed, case):
    kind, question = case
    verb = rpomdp.solve if "horizon" in question else rpomdp.plan
    document = random_model(seed, kind, objective=["reward", "cost"][seed % 2], discount="4/5")
    plain = verb(document, **question)
    assert plain.status == "optimal"
    for factor in ("1e-9", "1e9"):
        result = verb(scaled(document, factor), **question)
        assert result.status == "optimal"
        assert result.value / float(factor) == pytest.approx(plain.value, rel=3e-6, abs=1e-7)
