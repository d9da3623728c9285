"""The best memoryless policy, and the checker's bound on that class."""

import json
from dataclasses import replace

import numpy as np
import pytest

import rpomdp
from posg import checker
from posg.errors import InputError, VerificationError
from tests.command import run
from tests.controller_models import SIDES, aliased, corridor, grid_best


def best(model, **options):
    return rpomdp.plan(model, method="memoryless", **options)


@pytest.mark.parametrize("average", [False, True])
@pytest.mark.parametrize("width", [0, 0.15])
@pytest.mark.parametrize("seed", range(4))
def test_it_agrees_with_a_dense_grid(seed, width, average):
    document = aliased(seed, width)
    result, grid = best(document, average=average), grid_best(document, average)
    assert (result.status, result.bounds_of) == ("optimal", "class")
    assert grid - 1e-9 <= result.upper <= grid + 0.01


def test_every_deterministic_policy_is_bad():
    """They earn -1 a step. Going left with probability p earns 5 p (1 - p) - 1."""
    result = best(SIDES, average=True)
    assert result.lower <= 0.25 <= result.upper
    assert result.status == "optimal"
    assert result.agent.moves.probabilities == pytest.approx([0.5, 0.5], abs=1e-3)


def test_costs_are_minimised():
    costs = {side: {a: 2 - amount for a, amount in own.items()} for side, own in SIDES["rewards"].items()}
    assert best(SIDES | {"objective": "cost", "rewards": costs}, average=True).value == pytest.approx(1.75, abs=1e-5)


def test_a_run_may_end_under_a_discount():
    document = corridor(4) | {"discount": 0.8}
    result = best(document, tolerance=1e-3)
    assert result.status == "optimal"
    assert result.lower <= rpomdp.plan(document, method="scp", memory=1, rounds=60).upper <= result.upper + 0.01


@pytest.mark.parametrize("option", ["", "--average"])
def test_a_saved_result_is_verified_and_names_its_class(option, tmp_path):
    model, saved = tmp_path / "model.json", tmp_path / "result.json"
    model.write_text(json.dumps(aliased(1, 0.15)))
    assert "of the best memoryless policy" in run(f"plan --method memoryless {option} --out", saved, model).out
    verified = run("verify --json", model, saved).json
    assert (verified["bounds_of"], verified["class"], verified["average"]) == ("class", "memoryless", bool(option))
    document = json.loads(saved.read_text())
    for change in ({"bounds_of": "game"}, {"average": not option}, {"upper": document["lower"]}):
        saved.write_text(json.dumps(document | change))
        assert run("verify", model, saved).status == 1


@pytest.mark.parametrize("average", [False, True])
def test_a_spoilt_certificate_never_gives_a_wrong_bound(average):
    result, rng = best(aliased(1, 0.15), average=average), np.random.default_rng(0)
    certificate = result.nature_certificate
    for size in (1e-6, 1e-3, 1.0):
        for values in (
            certificate.values + size * rng.normal(size=certificate.values.shape),
            certificate.values * (1 - size),
        ):
            spoilt = replace(certificate, values=values, mixtures=rng.random(len(certificate.mixtures)))
            assert checker.upper_bound(result.model, result.question, result.nature, spoilt, False) >= result.lower
    with pytest.raises(VerificationError, match="for each cell"):
        checker.rederive(replace(result, nature_certificate=replace(certificate, cuts=certificate.cuts[:-1])))


def test_a_policy_with_memory_is_no_lower_bound_for_the_class():
    result = best(SIDES)
    other = rpomdp.plan(result.model, method="controller", rounds=3)
    with pytest.raises(VerificationError, match="not memoryless"):
        checker.rederive(replace(result, agent=other.agent, agent_certificate=other.agent_certificate))


def test_two_recurrent_classes_are_refused():
    apart = SIDES | {"transitions": {side: {"*": side} for side in "lr"}}
    with pytest.raises(InputError, match="depends on where the run starts"):
        best(apart, average=True)


def test_a_gain_that_depends_on_the_start_for_some_policy_is_reported():
    """Staying in `rich` pays, but the run cannot come back once it moves, and `stay` does not lead there."""
    document = {
        "actions": ["stay", "move"],
        "initial": {"rich": 0.5, "poor": 0.5},
        "transitions": {"rich": {"stay": "rich", "move": "poor"}, "poor": {"*": "poor"}},
        "rewards": {"rich": {"stay": 1}},
        "observations": {"agent": "nothing"},
    }
    with pytest.warns(UserWarning, match="depends on the state in which the run starts"):
        result = best(document, average=True, rounds=60)
    assert result.lower <= 0.5 <= result.upper


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (corridor(), {}, "needs a discount below 1"),
        (corridor(), {"average": True}, "a run can end in 'out'"),
        (aliased(0, 0.1), {"stickiness": "full"}, "needs zero stickiness"),
        (aliased(0, states=301), {}, "takes up to 300"),
    ],
)
def test_what_it_does_not_cover_is_refused(model, options, message):
    with pytest.raises(InputError, match=message):
        best(model, **options)
