"""The page of a comparison, as HTML. It has no script, and refers to nothing outside itself."""

from __future__ import annotations

from dataclasses import asdict
from html import escape
from typing import TYPE_CHECKING

from posg.result import Result
from rpomdp import __version__
from rpomdp.figures import interval
from rpomdp.pictures import Picture, curves, show
from rpomdp.pictures.elements import paragraph, preformatted
from rpomdp.pictures.labels import bounded_quantity, shortened
from rpomdp.policy_text import agent_lines, nature_lines
from rpomdp.report import NOT_UNIQUE, UNMET, proof
from rpomdp.text import as_options

if TYPE_CHECKING:
    from rpomdp.comparing import Comparison

PAGE_LINES = 60  # of each policy
PAGE_VARIABLES = 2  # charts for each policy
CHART_SECONDS = 1.5  # for the points of each
CHART_STEPS = 10
FEW_ROUNDS = 3  # up to here, the bounds over time are not worth a chart
_CONTENT_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1d2733; background: #fff; max-width: 70rem; margin: 2rem auto;
  padding: 0 1rem; }
h1 { font-size: 1.6rem; line-height: 1.25; overflow-wrap: anywhere; }
h2 { font-size: 1.25rem; margin-top: 2.5rem; border-bottom: 1px solid #d5dae0; }
h3 { font-size: 1rem; margin-bottom: 0.3rem; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; }
caption { padding-bottom: 0.4rem; }
th, td { padding: 0.35rem 0.9rem; border-bottom: 1px solid #d5dae0; }
a { color: #1f62ad; }
pre { background: #f5f7f9; padding: 0.7rem; font-size: 0.85rem; }
details { border: 1px solid #d5dae0; border-radius: 6px; padding: 0.5rem 1rem; margin: 0.6rem 0; }
summary { cursor: pointer; font-weight: 600; }
.charts { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(28rem, 100%), 1fr)); }
footer { margin-top: 2rem; color: #55606c; font-size: 0.85rem; }
"""


def page(comparison: Comparison) -> str:
    """A whole document: the table, the model, and the policies under each semantics."""
    model = comparison.model
    name = escape(shortened(model.name, 200) or "A robust POMDP")
    head = [
        '<meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f'<meta http-equiv="Content-Security-Policy" content="{_CONTENT_POLICY}">',
        f"<title>{name}</title>",
        f"<style>{_STYLE}</style>",
    ]
    body = [f"<h1>{name}</h1>"]
    if model.source:
        body.append(paragraph(model.source))
    if model.shaping:
        body.append(paragraph(f"Options: {as_options(model.shaping)}"))
    body += ["<h2>Values</h2>", comparison_table(comparison, linked=True)]
    body += ["<h2>Model</h2>", show(model).html()]
    body += ["<h2>Policies</h2>", paragraph(NOT_UNIQUE)]
    cells = comparison.cells()
    for number, (semantics, result) in enumerate(comparison.results.items()):
        body.append(_section(result, cells[semantics], opened=number == 0))
    body.append(f"<footer>Made by rpomdp {__version__}.</footer>")
    lines = ["<!DOCTYPE html>", '<html lang="en">', "<head>", *head, "</head>", "<body>", *body, "</body>", "</html>"]
    return "\n".join(lines) + "\n"


def comparison_table(comparison: Comparison, linked: bool) -> str:
    cells = comparison.cells()

    def cell(result: Result) -> str:
        text = escape(cells[result.question.stickiness, result.question.order])
        if linked:
            text = f"<a href=#{_anchor(result)}>{text}</a>"
        return f'<td style="text-align:right">{text}</td>'

    def header(scope: str, side: str, text: str) -> str:
        return f'<th scope="{scope}" style="text-align:{side}">{text}</th>'

    orders = header("col", "right", "Agent first") + header("col", "right", "Nature first")
    rows = [header("col", "left", "Stickiness") + orders]
    for stickiness, results in comparison.rows():
        rows.append(header("row", "left", stickiness) + "".join(map(cell, results)))
    caption = f'<caption style="text-align:left">{escape(comparison.caption)}</caption>'
    table = f"<table>{caption}{''.join(f'<tr>{row}</tr>' for row in rows)}</table>"
    if any(result.status != "optimal" for result in comparison.results.values()):
        table += paragraph(UNMET)
    return table


def _anchor(result: Result) -> str:
    return f"{result.question.stickiness}-{result.question.order}"


def both_policies(result: Result, lines: int) -> str:
    """The agent's as a picture, and nature's as text."""
    parts = [show(result).html()]
    if result.model.uncertainty.names:
        title = "Nature's best response" if result.bounds_of == "policy" else "Nature's policy"
        parts.append(f"<p><b>{title}</b></p>")
        parts.append(preformatted(nature_lines(result.nature, result.question, lines)))
    return "".join(parts)


def _section(result: Result, value_text: str, opened: bool) -> str:
    question = result.question
    status = f"{result.status.capitalize()}; {proof(result)}; {result.method}."
    if result.exact is None:
        status = f"{bounded_quantity(result).capitalize()} is in {interval(*result.bounds)}. {status}"
    if result.stopped:
        status += f" Why it stopped: {result.stopped}."
    parts = [f'<p id="{_anchor(result)}">{escape(status)}</p>']
    if question.horizon != 0:
        parts.append(both_policies(result, PAGE_LINES))
        parts.append("<p><b>The agent's policy as text</b></p>")
        parts.append(preformatted(agent_lines(result.agent, PAGE_LINES)))
        charts = "".join(chart.html() for chart in _charts(result))
        parts.append(f'<div class="charts">{charts}</div>')
    name = f"{question.stickiness.capitalize()} stickiness, {question.order.replace('-', ' ')}"
    opening = "<details open>" if opened else "<details>"
    return f"{opening}<summary>{name}: {escape(value_text)}</summary>{''.join(parts)}</details>"


def _charts(result: Result) -> list[Picture]:
    charts = []
    # A chart across a variable evaluates the policy a dozen times, which only a quick question can afford.
    if result.status == "optimal" and result.seconds < CHART_SECONDS:
        named = [variable for variable in curves.varying(result.model) if variable < result.model.uncertainty.declared]
        for variable in named[:PAGE_VARIABLES]:
            points = curves.across(result.agent, variable, asdict(result.question), CHART_SECONDS, CHART_STEPS)
            charts.append(Picture("variable", points=points, variable=variable, result=result))
    if len(result.history) > FEW_ROUNDS:
        charts.append(Picture("bounds", result=result))
    return charts
