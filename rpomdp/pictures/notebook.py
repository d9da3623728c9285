"""HTML for Jupyter. It has no script, and refers to nothing outside itself."""

from html import escape

from posg.model import Model
from posg.policy import AgentPolicy
from posg.result import Result
from rpomdp.comparing import Comparison
from rpomdp.pictures import show
from rpomdp.pictures.elements import preformatted
from rpomdp.pictures.page import both_policies, comparison_table
from rpomdp.report import describe
from rpomdp.text import printable

NOTEBOOK_LINES = 16  # of each policy


def html(item: object) -> str:
    """What Jupyter shows. Nothing is solved for it."""
    if isinstance(item, Model | AgentPolicy):
        body = show(item).html()
    elif isinstance(item, Comparison):
        body = f"<b>{escape(printable(item.model.name))}</b>{comparison_table(item, linked=False)}"
    elif isinstance(item, Result):
        body = preformatted([describe(item, 0)])
        if item.question.horizon != 0:
            body += both_policies(item, NOTEBOOK_LINES)
    else:
        body = preformatted([str(item)])
    # These classes keep MathJax from reading a name between dollar signs as a formula.
    return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'
