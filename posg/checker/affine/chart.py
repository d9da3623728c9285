"""Coordinates for U. In a row that sums to 1, one entry is written in the others, so that their errors cancel."""

from collections.abc import Collection, Iterable
from itertools import islice

from posg.certificate import Stuck
from posg.errors import TooLargeError, VerificationError
from posg.polynomial import UNIT, Polynomial
from posg.sets import Ball, Block, IntervalRow
from posg.uncertainty import UncertaintySet

MAX_COORDINATES = 24


class Chart:
    """The tracked variables of a certificate. Those of continuous blocks are its coordinates."""

    def __init__(self, uncertainty: UncertaintySet, tracked: Collection[int]) -> None:
        if not all(0 <= variable < len(uncertainty.names) for variable in tracked):
            raise VerificationError("the certificate has a variable that the model lacks")
        self.uncertainty = uncertainty
        self.tracked = frozenset(tracked)
        self.coordinates = frozenset(v for v in tracked if not uncertainty.blocks[uncertainty.block_of[v]].is_finite)
        if len(self.coordinates) > MAX_COORDINATES:
            raise TooLargeError(f"values can be affine in at most {MAX_COORDINATES} variables")

        self.determined: dict[int, Polynomial] = {}  # the other variables of their blocks, in the coordinates
        for number in uncertainty.blocks_of(self.coordinates):
            block = uncertainty.blocks[number]
            others = [variable for variable in block.variables if variable not in self.tracked]
            solved = solve_for(equalities(uncertainty, block), others)
            if len(solved) < len(others):
                raise VerificationError("the certificate's variables do not determine the rest of their block")
            self.determined |= solved

    def rewritten(self, polynomial: Polynomial) -> Polynomial:
        """The same function on U, without the variables that the coordinates determine."""
        return polynomial.substitute(self.determined)

    def held_by(self, sticking: Stuck) -> Stuck:
        """The tracked variables that can no longer change once `sticking` have stuck."""
        held = set(sticking & self.tracked)
        for number in self.uncertainty.blocks_of(self.coordinates - sticking):
            block = self.uncertainty.blocks[number]
            loose = [variable for variable in block.variables if variable not in sticking]
            solved = solve_for(equalities(self.uncertainty, block), loose)
            held.update(variable for variable, value in solved.items() if value.variables <= sticking)
        return frozenset(held) & self.tracked


def equalities(uncertainty: UncertaintySet, block: Block) -> list[Polynomial]:
    """Affine functions that are 0 on the whole block."""
    found = []
    for variable in block.variables:
        low, high = uncertainty.bounds[variable]
        if low == high:
            found.append(Polynomial.variable(variable) - Polynomial.constant(low))
    found += [excess for excess, is_equality in block.constraints if is_equality]
    if isinstance(block, IntervalRow):
        entries = Polynomial.sum(map(Polynomial.variable, block.variables))
        found.append(entries - Polynomial.constant(block.total))
    if isinstance(block, Ball):
        variables = iter(block.variables)
        for centre in block.centres:
            entries = Polynomial.sum(map(Polynomial.variable, islice(variables, len(centre))))
            found.append(entries - UNIT)
    return found


def solve_for(equations: Iterable[Polynomial], unknowns: list[int]) -> dict[int, Polynomial]:
    """Gauss-Jordan elimination: as many of the `unknowns` as the equations allow, earlier ones first, in the rest."""
    solved: dict[int, Polynomial] = {}
    for equation in equations:
        equation = equation.substitute(solved)
        pivot = next((variable for variable in unknowns if (variable,) in equation.terms), None)
        if pivot is not None:
            value = Polynomial.variable(pivot) - equation.scaled(1 / equation.terms[(pivot,)])
            solved = {variable: earlier.substitute({pivot: value}) for variable, earlier in solved.items()}
            solved[pivot] = value
    return solved
