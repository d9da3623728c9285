"""Which variables a controller's values are kept affine in, and how closely they are computed."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from posg.certificate import AffineCertificate
from posg.checker.affine.chart import MAX_COORDINATES, equalities, solve_for
from posg.checker.affine.lower import MAX_SWEEPS
from posg.checker.trivial import step_rewards
from posg.errors import TooLargeError
from posg.numbers import Q
from reductions.rules import Rules

Point = Sequence[Q]  # of U, with a value for every variable

LEAST_SLACK = 1e-13  # of the largest total, since floats resolve no less
STEPS_TO_END = 1_000  # a guess at the length of a run that has neither a horizon nor a discount


def tracked_variables(rules: Rules, worst: Mapping[int, Q] | None = None) -> frozenset[int]:
    """The scenario variables that can stick, and coordinates for each continuous block that can.

    Equalities are solved for the entries that are furthest inside their bounds at the point `worst`, or else for the
    widest. The others then span a box with a corner near that point, and corners are where the bound is exact.
    """
    uncertainty = rules.model.uncertainty
    if len(rules.stickable) > 100 * MAX_COORDINATES and not any(block.is_finite for block in uncertainty.blocks):
        raise TooLargeError(f"over {MAX_COORDINATES} free variables can stick")
    used = {variable for polynomial in rules.model.flat.polynomials for variable in polynomial.variables}

    def room(variable: int) -> tuple[Q, Q]:
        low, high = uncertainty.bounds[variable]
        inside = min(worst[variable] - low, high - worst[variable]) if worst and variable in worst else Q(0)
        return inside, high - low

    tracked: set[int] = set()
    coordinates = 0
    for number in uncertainty.blocks_of(rules.stickable & used):
        block = uncertainty.blocks[number]
        if block.is_finite:
            tracked.update(block.variables)
            continue
        stick_last = sorted(block.variables, key=lambda v: (v not in rules.stickable, *room(v)), reverse=True)
        free = set(block.variables) - solve_for(equalities(uncertainty, block), stick_last).keys()
        tracked |= free
        coordinates += len(free)
        if coordinates > MAX_COORDINATES:
            raise TooLargeError(f"over {MAX_COORDINATES} free variables can stick")
    return frozenset(tracked)


def uncut_certificate(rules: Rules, variables: frozenset[int], accuracy: float) -> AffineCertificate:
    """With a slack and a number of sweeps that together lose a small part of `accuracy`."""
    rewards = step_rewards(rules.model)
    discount = float(rules.model.discount)
    steps = 1 / (1 - discount) if discount < 1 else STEPS_TO_END
    largest_amount = float(max(rewards.greatest, -rewards.least)) or 1.0
    slack = max(accuracy / (6 * steps), LEAST_SLACK * largest_amount * min(steps, STEPS_TO_END / 100))
    if discount == 1:
        return AffineCertificate(variables, slack, MAX_SWEEPS)
    sweeps = math.log(slack / (4 * largest_amount * steps)) / math.log(discount)
    return AffineCertificate(variables, slack, int(np.clip(sweeps, 10, MAX_SWEEPS)))
