"""A ball in relative entropy (Iyengar 2005; Nilim and El Ghaoui 2005)."""

from dataclasses import dataclass
from functools import lru_cache
from math import log1p, sqrt

import gmpy2
import numpy as np

from posg.arrays import Array, sum_by
from posg.numbers import ONE, ZERO, Q
from posg.sets.ball import Ball, BallRows, Minimisers
from posg.sets.block import Point, Ranges
from posg.sets.cut_balls import Cell, Penalty, normalised

MAX_ITERATIONS = 100
MAX_EXPONENT = 40.0  # e⁻⁴⁰ is below the rounding of 1


def _divergence(point: Array, centre: Array) -> Array:
    return np.where(point > 0, point * np.log(point / centre), 0.0)


def _penalised(cell: Cell, centre: Array, cost: Array, multiplier: Array) -> tuple[Array, Array]:
    """The tilted centre, scaled and clipped to the bounds."""
    point = normalised(cell, np.zeros(len(cost)), centre * np.exp(-np.minimum(cost / multiplier, 600.0)))
    return point, multiplier * np.minimum(-np.log(point / centre), MAX_EXPONENT)


@dataclass(frozen=True, eq=False, slots=True)
class KLBall(Ball):
    """d(p, q) = Σ_i p_i ln(p_i / q_i). No entry of q is 0."""

    kind = "kl"
    keeps_zeros = True
    penalty = Penalty(_divergence, _penalised)

    def distance(self, row: int, values: Point) -> Q:
        with gmpy2.context(precision=100, round=gmpy2.RoundUp):
            return Q(gmpy2.fsum([p * gmpy2.log(p / q) for p, q in zip(values, self.centres[row]) if p]))

    def row_box(self, row: int) -> Ranges:
        centre = self.centres[row]
        return tuple([_ends(q, self.radius, len(centre) == 2) for q in centre])

    def nearest_on_face(self, row: int, values: Point) -> Point:
        """The centre, conditioned on the face."""
        kept = [q if p else ZERO for p, q in zip(values, self.centres[row])]
        mass = sum(kept)
        return tuple(q / mass for q in kept)

    @staticmethod
    def minimise_scaled(rows: BallRows, cost: Array) -> Minimisers:
        """Tilt the centre: p ∝ q exp(−β cost), with the β = 1 / λ at which the distances sum to the radius.

        That sum K rises with β, at the rate β Var_p(cost). Newton's method runs on √K, which is nearly linear, inside
        a bracket. If the radius allows it, all goes to the cheapest entries, and λ = 0.
        """
        count = len(rows.ball)
        balls = len(rows.radius)
        ball = rows.entry_ball

        def tilted(tilt: Array) -> tuple[Array, Array, Array, Array]:
            """p, the logarithm of its normaliser by row, and K and the variance by ball."""
            weight = rows.centre * np.exp(-tilt[ball] * cost)
            total = sum_by(rows.row, weight, count)
            point = weight / total[rows.row]
            mean = sum_by(rows.row, point * cost, count)
            spent = sum_by(rows.ball, -tilt[rows.ball] * mean - np.log(total), balls)
            return point, np.log(total), spent, sum_by(ball, point * (cost - mean[rows.row]) ** 2, balls)

        cheapest = rows.centre * (cost == 0)
        cheapest_mass = sum_by(rows.row, cheapest, count)
        variance = tilted(np.zeros(balls))[3]
        is_ample = (sum_by(rows.ball, -np.log(cheapest_mass), balls) <= rows.radius * (1 + 1e-15)) | ~(variance > 0)
        tilt = np.where(is_ample, 1.0, np.minimum(np.sqrt(2 * rows.radius / variance), 1e300))
        low = np.zeros(balls)
        high = np.full(balls, 1e300)
        for iteration in range(MAX_ITERATIONS + 1):
            point, log_total, spent, variance = tilted(tilt)
            noise = 1e-14 * rows.radius + 1e-15 * sum_by(rows.ball, 1 - log_total, balls)
            is_done = is_ample | (np.abs(spent - rows.radius) <= noise) | (high <= low * (1 + 1e-15))
            if is_done.all() or iteration == MAX_ITERATIONS:
                break
            low = np.where(spent < rows.radius, tilt, low)
            high = np.where(spent < rows.radius, high, tilt)
            newton = tilt + 2 * (np.sqrt(spent * rows.radius) - spent) / (tilt * variance)
            halved = np.where(low > 0, np.sqrt(low) * np.sqrt(high), high / 16)
            is_inside = (low < newton) & (newton < high) & (iteration % 8 < 7)
            tilt = np.where(is_done, tilt, np.where(is_inside, newton, halved))

        multiplier = np.where(is_ample, 0.0, 1 / tilt)
        # The price is −λ ln(p / q). Past some size it makes no difference to the ball's term.
        price = np.minimum(cost + multiplier[ball] * log_total[rows.row], MAX_EXPONENT * multiplier[ball])
        return Minimisers(np.where(is_ample[ball], cheapest / cheapest_mass[rows.row], point), price, multiplier)


@lru_cache(maxsize=2**16)
def _ends(nominal: Q, radius: Q, tight: bool) -> tuple[Q, Q]:
    """Merging outcomes only lowers the divergence, so an entry keeps to the ball of the row (q, 1 − q)."""
    chance = float(nominal)
    rest = float(1 - nominal)
    low = nominal - Q(_rise(rest, chance, float(radius), tight))
    high = nominal + Q(_rise(chance, rest, float(radius), tight))
    return max(low, ZERO), min(high, ONE)


def _rise(chance: float, rest: float, radius: float, tight: bool) -> float:
    """At least the δ at which the divergence of (chance + δ, rest − δ) from (chance, rest) is the radius.

    That divergence is at least 2 δ², δ² / (2 rest) and δ² / (2 (chance + δ)). It is convex, so from beyond the root
    Newton's steps stay beyond it. The last line covers their rounding.
    """
    rise = min(sqrt(radius / 2), sqrt(2 * radius * rest), radius + sqrt(radius * (radius + 2 * chance)))
    inside = rest * (1 - 1e-13)
    for _ in range(MAX_ITERATIONS if tight and min(chance, rest) > 1e-200 else 0):
        at = min(rise, inside)
        gained = log1p(at / chance)
        lost = log1p(-at / rest)
        excess = (chance + at) * gained + (rest - at) * lost - radius
        if excess <= 1e-14 * at * (gained - lost):
            break
        rise = at - excess / (gained - lost)
    return rise * (1 + 1e-13) + 1e-14 * min(chance, rest) + 1e-150
