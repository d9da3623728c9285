"""HTML for Jupyter, and the page of a comparison. It has no script, and refers to nothing outside itself."""

from base64 import b64encode
from collections.abc import Iterable
from dataclasses import asdict
from html import escape

from posg.model import Model
from posg.policy import AgentPolicy
from posg.result import Result
from rpomdp import __version__
from rpomdp.comparing import Comparison
from rpomdp.pictures import Picture, curves, show
from rpomdp.pictures.graph import short
from rpomdp.policy_text import agent_lines, nature_lines
from rpomdp.report import NOT_UNIQUE, UNMET, describe, interval, outcome, proof
from rpomdp.text import as_options, printable

PAGE_LINES = 60  # of each policy
PAGE_VARIABLES = 2  # charts for each policy
CHART_SECONDS = 1.5  # for the points of each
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


def image(picture: Picture) -> str:
    """An SVG of its own, so that its styles and ids meet no others. A wide graph scrolls before it gets illegible."""
    svg, graph = picture.svg(), picture.graph
    width = float(svg.partition(' width="')[2].partition("pt")[0])
    size = f"max-width:100%;min-width:{0.7 * width if graph else 0:.0f}pt"
    described = escape(graph.title if graph else f"A chart of the {picture.kind}")
    data = "data:image/svg+xml;base64," + b64encode(svg.encode()).decode()
    return f'<div style="overflow-x:auto"><img style="{size}" alt="{described}" src="{data}"></div>'


def _pre(lines: Iterable[str]) -> str:
    text = escape("\n".join(lines))
    return f'<pre style="overflow:auto;max-height:24em;white-space:pre">{text}</pre>'


def _table(comparison: Comparison, linked: bool) -> str:
    def cell(result: Result) -> str:
        text = escape(outcome(result))
        return f'<td style="text-align:right">{f"<a href=#{_anchor(result)}>{text}</a>" if linked else text}</td>'

    head = "".join(f'<th scope="col" style="text-align:right">{name}</th>' for name in ("Agent first", "Nature first"))
    rows = [
        f'<tr><th scope="row" style="text-align:left">{stickiness}</th>{"".join(map(cell, found))}</tr>'
        for stickiness, found in comparison.rows()
    ]
    undecided = any(result.status != "optimal" for result in comparison.results.values())
    return (
        f'<table><caption style="text-align:left">{escape(comparison.caption)}</caption>'
        f'<tr><th scope="col" style="text-align:left">Stickiness</th>{head}</tr>{"".join(rows)}</table>'
        + f"<p>{UNMET}</p>"
        * undecided
    )


def _anchor(result: Result) -> str:
    return f"{result.question.stickiness}-{result.question.order}"


def html(item: object) -> str:
    """What Jupyter shows. Nothing is solved for it."""
    if isinstance(item, Model | AgentPolicy):
        body = image(show(item))
    elif isinstance(item, Comparison):
        body = f"<b>{escape(printable(item.model.name))}</b>{_table(item, linked=False)}"
    elif isinstance(item, Result):
        body = _pre([describe(item, 0)]) + (_policies(item, 16) if item.question.horizon != 0 else "")
    else:
        body = _pre([str(item)])
    # These classes keep MathJax from reading a name between dollar signs as a formula.
    return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'


def _policies(result: Result, lines: int) -> str:
    parts = [image(show(result))]
    if result.model.uncertainty.names:
        parts += ["<p><b>Nature's policy</b></p>", _pre(nature_lines(result.nature, result.question, lines))]
    return "".join(parts)


def _section(result: Result, opened: bool) -> str:
    question, model = result.question, result.model
    name = f"{question.stickiness.capitalize()} stickiness, {question.order.replace('-', ' ')}"
    bounds = "" if result.exact is not None else f"The value is in {interval(*result.bounds)}. "
    status = f"{bounds}{result.status.capitalize()}; {proof(result)}; {result.method}."
    parts = [f'<p id="{_anchor(result)}">{escape(status)}</p>']
    if question.horizon:
        parts += [_policies(result, PAGE_LINES), "<p><b>The agent's policy as text</b></p>"]
        parts.append(_pre(agent_lines(result.agent, PAGE_LINES)))
        # A chart across a variable evaluates the policy a dozen times, which only a quick question can afford.
        named = [v for v in curves.varying(model) if v < model.uncertainty.declared and result.seconds < CHART_SECONDS]
        charts = [
            Picture("variable", None, curves.across(result.agent, v, asdict(question), CHART_SECONDS, 10), v, result)
            for v in named[: PAGE_VARIABLES * (result.status == "optimal")]
        ]
        charts += [Picture("bounds", result=result)] * (len(result.history) > 3)
        parts.append(f'<div class="charts">{"".join(map(image, charts))}</div>')
    summary = f"<summary>{name}: {escape(outcome(result))}</summary>"
    return f"<details{' open' * opened}>{summary}{''.join(parts)}</details>"


def page(comparison: Comparison) -> str:
    model, results = comparison.model, comparison.results.values()
    name = escape(short(model.name, 200) or "A robust POMDP")
    options = as_options(model.shaping)
    return "\n".join(
        [
            '<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            '<meta http-equiv="Content-Security-Policy" content="default-src \'none\'; img-src data:; '
            "style-src 'unsafe-inline'\">",
            f"<title>{name}</title>\n<style>{_STYLE}</style>\n</head>\n<body>\n<h1>{name}</h1>",
            *(
                f"<p>{escape(printable(text))}</p>"
                for text in (model.source, options and f"Options: {options}")
                if text
            ),
            f"<h2>Values</h2>\n{_table(comparison, linked=True)}",
            f"<h2>Model</h2>\n{image(show(model))}",
            f"<h2>Policies</h2>\n<p>{NOT_UNIQUE}</p>",
            *(_section(result, opened=i == 0) for i, result in enumerate(results)),
            f"<footer>Made by rpomdp {__version__}.</footer>\n</body>\n</html>\n",
        ]
    )
