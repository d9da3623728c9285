"""Solve a linear program with HiGHS, directly or through Pyomo. No other solver module talks to either."""

import math
from typing import Any, NamedTuple

import numpy as np

from posg.arrays import Array, pointers_of
from posg.errors import InputError
from reductions.program import LinearProgram
from solvers.budget import Budget, OutOfTimeError

OPTIONS = {
    "output_flag": False,
    "primal_feasibility_tolerance": 1e-9,
    "dual_feasibility_tolerance": 1e-9,
    "small_matrix_value": 1e-12,
    "large_matrix_value": 1e100,
}
LOWER, BASIC, UPPER = range(3)  # HiGHS's numbers for the status of a column or a row


class SolverError(RuntimeError):
    """An LP solver ended without an optimal solution."""


class Solution(NamedTuple):
    objective: float
    primal: Array
    dual: Array  # by row: the objective's derivative in the right-hand side


class Basis(NamedTuple):
    columns: Array  # a status for each
    rows: Array


def load(
    program: LinearProgram,
    *,
    lower: Array | float = 0.0,
    upper: Array | float = np.inf,
    basis: Basis | None = None,
    **options: Any,
) -> Any:
    """A `highspy.Highs` that holds the program, with other bounds on the columns that are not free, or a start."""
    import highspy

    highs = highspy.Highs()
    for name, value in (OPTIONS | options).items():
        highs.setOptionValue(name, value)
    columns, rhs = len(program.cost), program.rhs.astype(float)
    order = program.column.argsort(kind="stable")
    highs.passModel(
        columns,
        len(rhs),
        len(order),
        1,  # column-wise
        1,  # minimise
        0.0,
        program.cost.astype(float),
        np.where(program.free, -np.inf, lower),
        np.where(program.free, np.inf, upper),
        np.where(program.equal, rhs, -np.inf),
        rhs,
        pointers_of(program.column[order], columns).astype(np.int32),
        program.row[order].astype(np.int32),
        program.value[order].astype(float),
        np.zeros(columns, np.int32),
    )
    if basis:
        start, names = highspy.HighsBasis(), np.array([highspy.HighsBasisStatus(k) for k in range(5)], dtype=object)
        start.col_status, start.row_status = names[basis.columns].tolist(), names[basis.rows].tolist()
        start.alien = False
        highs.setBasis(start)
    return highs


def run(highs: Any, budget: Budget) -> Solution:
    budget.check()
    highs.setOptionValue("time_limit", highs.getRunTime() + budget.remaining)
    if highs.getNumNz() > 50_000:  # calling back lets Python see Ctrl-C
        for event in (highs.cbSimplexInterrupt, highs.cbIpmInterrupt):
            event.subscribe(lambda e: e.interrupt(budget.expired))
    for retry in (
        {},
        {"presolve": "off", "solver": "simplex"},
        {"solver": "ipm", "primal_feasibility_tolerance": 1e-7},
    ):
        for name, value in retry.items():
            highs.clearSolver()
            highs.setOptionValue(name, value)
        highs.run()
        status = highs.getModelStatus().name
        if status == "kOptimal":
            solution = highs.getSolution()
            return Solution(highs.getObjectiveValue(), np.array(solution.col_value), np.array(solution.row_dual))
        if status in ("kTimeLimit", "kInterrupt"):
            raise OutOfTimeError
    raise SolverError(f"HiGHS ended with the status {status[1:]}")


def solve(program: LinearProgram, budget: Budget, **settings: Any) -> Solution:
    """The settings are those of `load`."""
    return run(load(program, **settings), budget)


def optimal_basis(program: LinearProgram, budget: Budget, **settings: Any) -> Basis:
    highs = load(program, **settings)
    run(highs, budget)
    found = highs.getBasis()
    return Basis(*(np.array([status.value for status in part]) for part in (found.col_status, found.row_status)))


def solve_with_pyomo(program: LinearProgram, budget: Budget, solver: str) -> Solution:
    import logging

    import pyomo.environ as pyo
    from pyomo.common.log import LoggingIntercept
    from pyomo.core.expr import LinearExpression

    with LoggingIntercept(module="pyomo", level=logging.CRITICAL):
        engine = pyo.SolverFactory(solver)
        if not engine.available(exception_flag=False):
            raise InputError(f"Pyomo cannot find the solver {solver!r}")
    with budget.abrupt():
        lp = pyo.ConcreteModel()
        free = program.free.tolist()
        lp.x = pyo.Var(range(len(free)), bounds=lambda _, j: (None if free[j] else 0, None))
        x, order = list(lp.x.values()), program.row.argsort(kind="stable")
        pointers = pointers_of(program.row[order], len(program.rhs)).tolist()
        columns, values = program.column[order].tolist(), program.value[order].tolist()

        def constraint(_: object, i: int) -> Any:
            budget.check()
            own, rhs = slice(pointers[i], pointers[i + 1]), float(program.rhs[i])
            body = LinearExpression(linear_coefs=values[own], linear_vars=[x[j] for j in columns[own]])
            return body == rhs if program.equal[i] else body <= rhs

        with LoggingIntercept(module="pyomo", level=logging.CRITICAL):
            lp.rows = pyo.Constraint(range(len(program.rhs)), rule=constraint)
        lp.objective = pyo.Objective(expr=sum(float(program.cost[j]) * x[j] for j in np.flatnonzero(program.cost)))
        lp.dual = pyo.Suffix(direction=pyo.Suffix.IMPORT)
        settings: dict[str, Any] = {"options": OPTIONS} if "highs" in solver else {}
        if math.isfinite(budget.remaining):
            settings["timelimit"] = math.ceil(budget.remaining)
        results = engine.solve(lp, load_solutions=False, **settings)
    if not pyo.check_optimal_termination(results):
        budget.check()
        raise SolverError(f"{solver} ended with the status {results.solver.termination_condition}")
    lp.solutions.load_from(results)
    if not len(lp.dual):
        raise InputError(f"the solver {solver!r} returns no dual values, which are nature's policy")
    dual = np.array([lp.dual.get(row, 0.0) for row in lp.rows.values()])
    return Solution(pyo.value(lp.objective), np.array([v.value or 0.0 for v in x]), dual)
