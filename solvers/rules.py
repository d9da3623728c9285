"""The rules of a question, with or without a horizon."""

from posg.model import Model
from posg.question import Question
from reductions.rules import Rules


def rules_for(model: Model, question: Question) -> Rules:
    if question.horizon is not None:
        return Rules(model, question)
    from solvers.mdp.tables import InfiniteHorizonRules

    return InfiniteHorizonRules(model, question)
