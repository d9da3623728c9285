"""A first guess at the worst model."""

from dataclasses import replace

import numpy as np

from posg.policy import AgentPolicy
from reductions.rules import Rules
from reductions.steps import Steps
from solvers.best_response.nature.dynamic import DynamicRelaxation
from solvers.best_response.nature.product import UnrolledProduct
from solvers.budget import Budget
from solvers.mdp import natures
from solvers.mdp.evaluation import robust_values
from solvers.mdp.tables import InfiniteHorizonRules
from solvers.rounding import exact_point
from solvers.sticky.coordinates import Point


def mean_response(rules: Rules, agent: AgentPolicy, budget: Budget) -> Point:
    """The mean of what nature plays against the controller where nothing sticks."""
    dynamic = type(rules)(rules.model, replace(rules.question, stickiness="zero", nature_sees="all"))
    if isinstance(dynamic, InfiniteHorizonRules):
        game = robust_values(dynamic, agent)
        return natures.mean_point(game.tables, natures.plays_of(game, game.visits()))
    mean = DynamicRelaxation(UnrolledProduct(Steps(dynamic), agent, budget), budget).mean_points()[0]
    near = np.where(np.isnan(mean), np.array(rules.base, dtype=float), mean)
    return exact_point(rules.model.uncertainty, near, 1e-4)
