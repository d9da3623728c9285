"""Solve a linear program in rationals: HiGHS proposes a basis, and exact arithmetic tests it.

A basis that fails is improved by iterative refinement (Gleixner, Steffy and Wolter 2016).
"""

import heapq

import numpy as np

from posg.arrays import Array, sum_by
from posg.numbers import ONE, ZERO, Q
from reductions.program import LinearProgram
from solvers import lp
from solvers.budget import Budget

ROUNDS = 30
CAP = 10**7  # refined bounds and costs beyond this are as good as infinite


def solve_exactly(program: LinearProgram, budget: Budget) -> lp.Solution:
    """An optimal solution with rational entries, or SolverError."""
    rows, columns = len(program.rhs), len(program.cost)
    slack = np.flatnonzero(~program.equal)
    a = LinearProgram(  # with slack columns, so that A x = b
        np.array([Q(c) for c in program.cost] + [ZERO] * len(slack), dtype=object),
        np.r_[program.free, np.zeros(len(slack), bool)],
        np.r_[program.row, slack],
        np.r_[program.column, columns + np.arange(len(slack))],
        np.array([Q(v) for v in program.value] + [ONE] * len(slack), dtype=object),
        np.array([Q(b) for b in program.rhs], dtype=object),
        np.ones(rows, bool),
    )
    basis = lp.optimal_basis(a, budget)
    for _ in range(ROUNDS):
        basic, tight = basis.columns == lp.BASIC, basis.rows != lp.BASIC
        inside = basic[a.column] & tight[a.row]
        x = _solve(a.row[inside], a.column[inside], a.value[inside], a.rhs, len(a.cost), budget)
        y = _solve(a.column[inside], a.row[inside], a.value[inside], a.cost, rows, budget)
        residual = a.rhs - sum_by(a.row, a.value * x[a.column], rows)
        reduced = a.cost - sum_by(a.column, a.value * y[a.row], len(x))
        primal_error = max(*np.abs(residual), *-x[~a.free], ZERO)
        dual_error = max(*np.abs(reduced[a.free]), *-reduced, ZERO)
        if not primal_error and not dual_error:
            return lp.Solution(float(a.cost @ x), x[:columns], y)
        # Zoom in on the errors, so that floats can see them.
        primal_zoom, dual_zoom = (1 / Q(error) if error else Q(CAP) for error in (primal_error, dual_error))
        shifted = a._replace(cost=np.clip(reduced * dual_zoom, -CAP, CAP), rhs=residual * primal_zoom)
        lower = np.clip(-x * primal_zoom, -CAP, CAP).astype(float)
        basis = lp.optimal_basis(shifted, budget, lower=lower, basis=basis)
    raise lp.SolverError(f"{ROUNDS} rounds of refinement found no exactly optimal basis")


def _solve(row: Array, column: Array, value: Array, rhs: Array, size: int, budget: Budget) -> Array:
    """Sparse Gaussian elimination, shortest equation first. Unknowns without a pivot are 0."""
    equations: dict[int, dict[int, Q]] = {}
    users: dict[int, set[int]] = {}
    for i, j, v in zip(row.tolist(), column.tolist(), value):
        equations.setdefault(i, {})[j] = v
        users.setdefault(j, set()).add(i)
    right, pivots = list(rhs), []
    queue = sorted((len(equation), i) for i, equation in equations.items())
    while queue:
        length, i = heapq.heappop(queue)
        if not length or len(equations.get(i, ())) != length:
            continue
        budget.check()
        equation = equations.pop(i)
        for j in equation:
            users[j].discard(i)
        j = min(equation, key=lambda j: len(users[j]))
        pivot = equation.pop(j)
        pivots.append((i, j, pivot, equation))
        for k in users.pop(j):
            other = equations[k]
            factor = other.pop(j) / pivot
            right[k] -= factor * right[i]
            for m, v in equation.items():
                other[m] = other.get(m, ZERO) - factor * v
                users[m].add(k)
                if not other[m]:
                    del other[m]
                    users[m].discard(k)
            heapq.heappush(queue, (len(other), k))
    x = np.full(size, ZERO, dtype=object)
    for i, j, pivot, equation in reversed(pivots):
        x[j] = (right[i] - sum(v * x[m] for m, v in equation.items())) / pivot
    return x
