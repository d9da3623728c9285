"""What the pictures say, that nothing in them overlaps, and that names stay text."""

import base64
import json
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from html.parser import HTMLParser
from itertools import combinations
from xml.etree import ElementTree

import pytest

import rpomdp
from rpomdp.cli import main
from rpomdp.formats.markup import latex
from rpomdp.pictures import charts, graphviz
from rpomdp.pictures.curves import worst_point
from tests.random_models import random_model

NAMES = ['<b>"x"', "$a_1$", r"$\frac{$", "&amp;é\\", "%#{~^"]
ESCAPES = [r"\N", r"a\nb\l", r"\G\\E", "]]>--", "&#65;", "</td>'", "|{x}"]  # each means something to Graphviz or XML


@pytest.fixture(scope="module")
def odd():
    left, right, look, guess, hint = NAMES
    return rpomdp.load_model(
        {
            "name": "</title><script>alert(1)</script> $x^$",
            "source": "<img src=x>",
            "actions": [look, guess],
            "initial": {left: 0.5, right: 0.5},
            "variables": {"p": [0.1, 0.2]},
            "transitions": {left: {look: left, guess: right}, right: {look: right, guess: left}},
            "rewards": {left: {guess: 1}, right: {guess: -3}},
            "observations": {"agent": {left: {"*": {hint: "1 - p", "no": "p"}}, right: {"*": "no"}}},
        }
    )


def svg_text(svg):
    root = ElementTree.fromstring(svg)
    assert not [e for e in root.iter() if e.tag.rpartition("}")[2] in ("b", "script", "img")]
    return "\n".join("".join(e.itertext()) for e in root.iter("{http://www.w3.org/2000/svg}text"))


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text, self.images, self.links = [], "", [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        found = dict(attributes)
        self.tags.append(tag)
        self.links += [found[key] for key in ("src", "href") if key in found]
        if tag == "img":
            self.images.append(base64.b64decode(found["src"].partition(",")[2]).decode())

    def handle_data(self, data):
        self.text += data


@pytest.mark.parametrize("picture", ["model", "controller", "tree", "belief", "variable", "bounds"])
def test_names_stay_text_in_svg_and_png(odd, picture):
    drawn = rpomdp.show(odd, picture, horizon=2)
    text = svg_text(drawn.svg())
    expected = {"model": NAMES, "tree": NAMES, "controller": NAMES[2:], "belief": NAMES[:4]}.get(picture, [])
    assert all(name in text for name in ["$x^$", *expected])
    assert drawn.png().startswith(b"\x89PNG")  # as a formula, one of the names would not parse


def test_names_stay_text_in_dot_tikz_and_efg(odd, tmp_path):
    drawn = rpomdp.show(odd)
    assert '&lt;b&gt;"x"' in drawn.dot() and "&amp;amp;é\\\\" in drawn.dot()
    assert r"\$a\_1\$" in drawn.tikz() and r"\%\#\{\textasciitilde{}\textasciicircum{}" in drawn.tikz()
    rpomdp.export(odd, tmp_path / "g.efg", 1)
    moves = re.search(r'"agent \d+" \{ (.*) \} 0', (tmp_path / "g.efg").read_text())[1]
    assert moves == '"$%5Cfrac%7B$" "&amp;%C3%A9%5C"'


def test_graphviz_reads_no_escape_in_a_name():
    rows = {name: {r"\T": following} for name, following in zip(ESCAPES, ESCAPES[1:] + ESCAPES[:1])}
    document = {"name": r"\G", "actions": [r"\T"], "initial": ESCAPES[0], "transitions": rows}
    drawn = rpomdp.show(document | {"observations": {"agent": "nothing"}})
    assert {*ESCAPES, r"\T: 1", r"\G: the model"} <= set(svg_text(drawn.svg()).splitlines())
    assert all(f"{{{latex(name)}}};" in drawn.tikz() for name in ESCAPES[:5])


def test_a_layout_that_takes_too_long_is_refused(monkeypatch, tmp_path):
    before = rpomdp.show("tiger").svg()
    with monkeypatch.context() as patch, pytest.raises(rpomdp.TooLargeError, match="lower the limit"):
        patch.setattr(graphviz, "MAX_SECONDS", 0.001)
        rpomdp.show(random_model(0, "intervals", states=200), limit=80, out=tmp_path / "model.svg")
    assert not list(tmp_path.iterdir())
    assert rpomdp.show("tiger").svg() == before


def test_a_picture_does_not_depend_on_those_before_it_or_beside_it():
    models = ["tiger", "maintenance", "shared-a"]
    alone = [rpomdp.show(model).svg() for model in models]
    with ThreadPoolExecutor(3) as threads:
        assert list(threads.map(lambda model: rpomdp.show(model).svg(), models[::-1])) == alone[::-1]


def test_a_large_model_is_drawn():
    drawn = rpomdp.show(random_model(0, "intervals", states=200), limit=80)
    assert len(drawn.graph.edges) > 150
    assert {node.lines[0] for node in drawn.graph.nodes} <= set(svg_text(drawn.svg()).splitlines())


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
def test_latex_takes_the_tikz(odd, tmp_path):
    rpomdp.show(odd, "tree", horizon=2, out=tmp_path / "tree.tex")
    document = r"\documentclass{article}\usepackage{tikz}\begin{document}\input{tree}\end{document}"
    subprocess.run(["pdflatex", "-halt-on-error", document], cwd=tmp_path, capture_output=True, check=True)


def test_the_page_is_self_contained_and_names_stay_text(odd, tmp_path):
    table = rpomdp.compare(odd, 2)
    rpomdp.save(table, tmp_path / "report.html")
    page = Page((tmp_path / "report.html").read_text(encoding="utf-8"))
    assert "script" not in page.tags and page.tags.count("details") == 6
    assert all(link.startswith(("data:", "#")) for link in page.links)
    assert all(text in page.text for text in (odd.name, odd.source, NAMES[2]))
    assert NAMES[0] in svg_text(page.images[0])
    result = table["zero", "agent-first"]
    for item in (odd, table, result, result.agent, result.nature):
        assert "script" not in Page(item._repr_html_()).tags


@pytest.mark.parametrize("name", rpomdp.examples())
def test_no_two_boxes_overlap(name):
    for picture in ("model", "tree"):
        try:
            graph = rpomdp.show(name, picture, horizon=2).graph
        except rpomdp.TooLargeError:
            assert picture == "tree"
            continue
        boxes = [
            (*map(float, box["pos"].split(",")), 72 * float(box["width"]), 72 * float(box["height"]))
            for box in json.loads(graphviz.drawn(graph, "json"))["objects"]
        ]
        assert len(boxes) >= len(graph.nodes)
        for (x, y, width, height), (other_x, other_y, other_width, other_height) in combinations(boxes, 2):
            assert 2 * abs(x - other_x) >= width + other_width or 2 * abs(y - other_y) >= height + other_height


def test_a_model_shows_its_intervals_and_says_when_it_is_cut():
    text = svg_text(rpomdp.show("maintenance").svg())
    assert "run: [0.15, 0.4]" in text and "fine [0.45, 0.65]" in text and "overhaul earns -20" in text
    cut = rpomdp.show("heaven-and-hell", limit=5).graph
    assert len(cut.nodes) == 5 and "Only 5 of the 18 states" in cut.notes[-1]


def test_a_controller_shows_only_what_can_happen():
    graph = rpomdp.show(rpomdp.solve("tiger", 3)).graph
    assert sorted(node.lines[0] for node in graph.nodes if node.depth == 3) == ["listen", "open-left", "open-right"]
    assert {line for edge in graph.edges for line in edge.lines} == {"hear-left", "hear-right"}


def test_the_tree_shows_what_nature_cannot_tell_apart():
    def nature_sets(**question):
        graph = rpomdp.show("tiger", "tree", horizon=2, **question).graph
        return [len(nodes) for nodes in graph.information_sets if graph.nodes[nodes[0]].lines[0].startswith("N")]

    assert nature_sets() == [] and nature_sets(nature_sees="nothing") == [2]


def test_the_charts_have_the_right_values():
    line = rpomdp.show("tiger", "belief", horizon=1).points
    for belief, result in line.items():
        assert result.value == pytest.approx(max(-1, 10 - 110 * float(min(belief, 1 - belief))))
    curve = rpomdp.show("coin-irrational", across="p", horizon=5, stickiness="full").points
    for p, result in curve.items():
        assert result.value == pytest.approx(float(1 - p + p**3))
    assert float(worst_point(curve)) == pytest.approx(3**-0.5, abs=1e-3)


def test_a_chart_of_small_values_is_not_flattened():
    tiny = {
        "actions": ["a", "b"],
        "initial": "s",
        "transitions": {"s": {"*": "s"}, "t": {"*": "t"}},
        "rewards": {"s": {"a": 1e-9}, "t": {"b": 2e-9}},
        "observations": {"agent": "nothing"},
    }
    line = rpomdp.show(tiny, "belief", horizon=1).points
    assert min(result.value for result in line.values()) == pytest.approx(2e-9 / 3, rel=1e-3, abs=0)
    bottom, top = charts.belief_figure(line).axes[0].get_ylim()
    assert 0 < bottom < top < 3e-9


def test_a_chart_says_whose_bounds_it_shows():
    solved = rpomdp.solve("tiger", 2)
    assert "the game's value" in svg_text(rpomdp.show(solved, "bounds").svg())
    assert "one policy's worst case" in svg_text(rpomdp.show(solved.agent, "bounds", horizon=2).svg())


def test_the_command(tmp_path, capsys):
    result, out = str(tmp_path / "r.json"), tmp_path / "p.svg"
    rpomdp.save(rpomdp.solve("tiger", 3), result)
    assert main(["show", "tiger", result, "--picture", "bounds", "--out", str(out), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["picture"] == "bounds"
    assert "Horizon 3" in svg_text(out.read_text())
    saved = rpomdp.load_result("tiger", result)
    assert rpomdp.show("tiger", "bounds", policy=result).result.history == saved.history
    before = out.read_bytes()
    for options, cause in (
        (["--picture", "tree", "--horizon", "5"], "limit of 200 nodes"),
        (["--picture", "controller"], "needs a horizon"),
        (["--picture", "beleif"], "did you mean 'belief'"),
        (["--across", "mis", "--horizon", "1"], "did you mean 'miss'"),
    ):
        assert main(["show", "tiger", "--out", str(out), *options]) == 2
        assert cause in capsys.readouterr().err
    assert out.read_bytes() == before


def test_dot_needs_no_matplotlib():
    code = "import rpomdp, sys; rpomdp.show('tiger').dot(); sys.exit('matplotlib' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_notebook(tmp_path):
    nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")
    cells = [
        "import rpomdp; rpomdp.load_model('tiger')",
        "rpomdp.solve('tiger', 3)",
        "rpomdp.compare('order-small', 2)",
    ]
    cells.append("rpomdp.show('order-small', 'tree', horizon=2)")
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in cells])
    nbclient.execute(notebook, cwd=tmp_path, timeout=300)
    assert [len(cell.outputs) for cell in notebook.cells] == [1] * 4
    model, result, table, tree = (Page(cell.outputs[0].data["text/html"]) for cell in notebook.cells)
    assert "miss in [0.1, 0.2]" in svg_text(model.images[0])
    assert "optimal" in result.text and "open-left" in svg_text(result.images[0])
    assert table.tags.count("td") == 6
    assert "N1" in svg_text(tree.images[0])
