"""The line of progress in a terminal and in a notebook."""

import io
import json
import sys
import time
import types

import pytest

import rpomdp
from rpomdp import progress
from rpomdp.cli import main
from solvers import certified


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def slow_solver(monkeypatch):
    """It reports bounds, and goes on once they are shown or a while has passed."""
    monkeypatch.setattr(progress, "DELAY_SECONDS", 0.0)
    monkeypatch.setattr(progress, "TICK_SECONDS", 0.01)
    solve = certified.solve

    def slowly(*args, **keywords):
        if keywords["progress"]:
            keywords["progress"](0.0, 1.25, 2.5)
        deadline = time.monotonic() + 30
        while progress._Line.is_shown and "not yet" not in sys.stderr.getvalue() and time.monotonic() < deadline:
            time.sleep(0.01)
        return solve(*args, **keywords)

    monkeypatch.setattr(certified, "solve", slowly)


def test_a_terminal_shows_bounds_and_json_stays_alone(slow_solver, monkeypatch, capsys):
    monkeypatch.setattr(sys, "stderr", Terminal())
    assert main(["solve", "tiger", "--horizon", "2", "--time-limit", "50", "--json"]) == 0
    assert "limit 50 s, unchecked [1.25, 2.5" in sys.stderr.getvalue()
    assert not sys.stderr.getvalue().rstrip("\r").rpartition("\r")[2].strip()  # the line is wiped at the end
    assert json.loads(capsys.readouterr().out)["status"] == "optimal"


def test_a_notebook_shows_bounds(slow_solver, monkeypatch):
    monkeypatch.setattr(sys, "stderr", io.StringIO())
    monkeypatch.setitem(sys.modules, "ipykernel", types.ModuleType("ipykernel"))
    monkeypatch.setattr(progress, "find_spec", lambda _: None)
    rpomdp.solve("tiger", 2)
    assert "[1.25, 2.5" in sys.stderr.getvalue()


def test_a_script_and_a_caller_with_its_own_callback_get_no_line(slow_solver, monkeypatch):
    model = rpomdp.load_model("tiger")
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    monkeypatch.setattr(sys, "stderr", io.StringIO())
    rpomdp.solve(model, 2)
    assert not sys.stderr.getvalue()

    monkeypatch.setattr(sys, "stderr", Terminal())
    reports = []
    rpomdp.solve(model, 2, progress=lambda *report: reports.append(report))
    assert reports[0] == (0.0, 1.25, 2.5)
    assert "not yet" not in sys.stderr.getvalue()
