"""Balls at the front door: the builders, the options, and every verb."""

from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

import rpomdp
from posg.writing import digest, write_model
from rpomdp import Ball, InputError

SAVED = Path(__file__).parents[1] / "saved" / "format-1"
MODEL = SAVED / "l1.toml"
ROWS = np.array([[[0.5, 0.25, 0.25], [0, 0.5, 0.5]], [[0.2, 0.3, 0.5], [1, 0, 0]], [[0.1, 0, 0.9], [0.3, 0.3, 0.4]]])


def test_the_builders_make_what_the_option_does():
    expected = digest(rpomdp.load_model(rpomdp.from_arrays(ROWS, initial=0), widen_kl=0.1, widen_per="state"))
    by_action = [sparse.csr_array(ROWS[:, action]) for action in range(2)]
    for centre in (ROWS, by_action):
        assert digest(rpomdp.from_arrays(Ball(centre, kl=0.1, per="state"), initial=0)) == expected

    def successors(state, action):
        return Ball(dict(enumerate(ROWS[state, action])), kl=0.1, per="state")

    assert digest(rpomdp.from_function(successors, 0, [0, 1])) == expected


def test_radii_by_row_zero_entries_and_a_metric():
    radii = np.array([[0.1, 0.2], [0.3, 0.4], [0.5, 0.6]])
    metric = np.abs(np.arange(3) - np.arange(3)[:, None])
    model = rpomdp.from_arrays(Ball(ROWS, wasserstein=radii, distances=metric, support="all"), initial=0)
    assert write_model(model)["transitions"]["1"]["1"] == {
        "around": {"0": 1, "1": 0, "2": 0},
        "wasserstein": 0.4,
        "distances": {"0": {"1": 1, "2": 2}, "1": {"2": 1}},
    }

    def successors(state, action):
        centre = dict(enumerate(ROWS[state, action]))
        return Ball(centre, wasserstein=radii[state, action], distances=lambda one, other: abs(one - other))

    assert digest(rpomdp.from_function(successors, 0, [0, 1])) == digest(model)


def test_balls_around_the_start_and_the_sensors():
    rewards = np.array([[1, 0], [0, 1], [0, 0]])
    model = rpomdp.from_arrays(ROWS, Ball(ROWS, l2=0.1), rewards, Ball([0.5, 0.25, 0.25], l1=0.2))
    assert len(model.uncertainty.blocks) == 6
    assert rpomdp.solve(model, 1, exact=True).exact == Fraction(2, 5)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Ball(ROWS), "exactly one of the radii"),
        (lambda: Ball(ROWS, wasserstein=1), "needs 'distances'"),
        (lambda: rpomdp.from_arrays(Ball((ROWS / 2, ROWS * 2), l1=0.1)), "known numbers"),
        (lambda: rpomdp.from_arrays(Ball(ROWS, l1=[0.1, 0.2])), "an array by"),
        (
            lambda: rpomdp.from_arrays(Ball(ROWS, wasserstein=1, distances=[[0, 1], [1, 0]])),
            "there is none from 0 to 2",
        ),
        (lambda: rpomdp.from_arrays(ROWS, Ball(ROWS, l1=0.1, per="state")), "only the transition rows"),
        (lambda: rpomdp.load_model(MODEL, widen=0.1, widen_per="state"), "it needs one of widen_l1"),
        (lambda: rpomdp.load_model(MODEL, widen_l2=0.1, widen_per="action"), "expected 'row' or 'state'"),
    ],
)
def test_bad_input_is_named(build, message):
    with pytest.raises(InputError, match=message):
        build()


def test_intervals_leave_a_ball_as_it_is():
    document = write_model(rpomdp.load_model(MODEL, widen_l2=0.1))
    assert digest(rpomdp.load_model(document, widen=0.05)) == digest(rpomdp.load_model(document))


def test_a_result_that_0_2_0_saved_with_an_l1_ball_verifies():
    for model in (MODEL, rpomdp.load_model(MODEL, widen_l1=0.2)):
        result = rpomdp.verify(model, SAVED / "l1.json")
        assert result.verified
        assert result.exact == rpomdp.solve(MODEL, 2, widen_l1=0.2, exact=True).exact
    with pytest.raises(rpomdp.VerificationError, match="another model"):
        rpomdp.verify(MODEL, SAVED / "l1.json", widen_l1=0.3)


def test_every_verb_takes_a_budget(tmp_path):
    options = {"widen_kl": 0.1, "widen_per": "state", "order": "nature-first"}
    result = rpomdp.solve(MODEL, 3, out=tmp_path / "result.json", **options)
    assert result.status == "optimal"
    assert rpomdp.verify(MODEL, tmp_path / "result.json").bounds == result.bounds
    assert "T(a, go) = (a 0.1" in rpomdp.describe(result)
    assert rpomdp.evaluate(MODEL, result, 3, **options).value == pytest.approx(result.value, rel=1e-5)

    worst, random = (
        rpomdp.simulate(MODEL, result, 3, nature=nature, runs=20_000, confidence=0.999, **options)
        for nature in ("worst", "random")
    )
    assert worst.interval[0] <= result.value <= worst.interval[1] < random.interval[0]

    table = rpomdp.sweep(MODEL, 3, workers=0, **options | {"widen_kl": [0, 0.1]})
    assert table.rows[0]["value"] > table.rows[1]["value"] == pytest.approx(result.value, rel=1e-5)
    rpomdp.show(result.model, out=tmp_path / "model.dot")
    assert "KL budget 0.1" in (tmp_path / "model.dot").read_text()


def test_a_budget_is_split_among_three_actions_that_tie():
    ball = {"around": {"won": 0.5, "lost": 0.2, "on": 0.3}, "l1": 0.3, "per": "state"}
    model = {"actions": ["a", "b", "c"], "initial": "on", "terminal": ["won", "lost"], "objective": "reach"}
    model |= {"goal": ["won"], "transitions": {"on": {"*": ball}}, "observations": {"agent": "state"}}
    assert rpomdp.plan(model, order="nature-first").value == pytest.approx(9 / 14)
