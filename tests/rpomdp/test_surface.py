"""The verbs and their functions as one product: like options behave alike, and one verb's output feeds the next."""

import inspect
import json
import math
import os
import subprocess
import sys
from contextlib import redirect_stderr
from pathlib import Path

import pytest

import rpomdp
from rpomdp import cli
from rpomdp.asking import SHAPING
from rpomdp.formats.files import write_document
from rpomdp.sweeping import PLAN_OPTIONS, solves
from tests.command import run

# A guess pays 1 if it is right. Blind, "left" is right with probability 0.6. A look is right with probability 0.9.
GUESS = {
    "actions": ["left", "right", "look"],
    "initial": {"l": 0.6, "r": 0.4},
    "terminal": ["end"],
    "discount": 0.9,
    "transitions": {state: {"look": state, "*": "end"} for state in "lr"},
    "rewards": {"l": {"left": 1}, "r": {"right": 1}},
    "observations": {"agent": {"l": {"look": {"L": 0.9, "R": 0.1}}, "r": {"look": {"L": 0.1, "R": 0.9}}}},
}
VERBS = ["solve", "compare", "verify", "evaluate", "check", "refute", "plan", "estimate", "export", "sweep"]
VERBS += ["show", "simulate", "values"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_document("guess.toml", GUESS)


@pytest.mark.parametrize("verb", VERBS)
def test_each_option_is_a_keyword_of_the_function(verb):
    parameters = inspect.signature(getattr(rpomdp, verb)).parameters
    keywords = {*parameters, *(SHAPING if parameters.keys() & {"shaping", "options"} else ())}
    keywords |= {*PLAN_OPTIONS, "average"} if "options" in parameters else set()
    spelt = {"scenario": "scenarios", "variable": "variables", "const": "constants", "class": "classes"}
    spelt |= {"export": {"out": "path"}, "show": {"model": "item"}}.get(verb, {})
    typed = [name.removeprefix("--").removeprefix("no-").replace("-", "_") for name in cli.option_names(verb)]
    assert len(typed) > 3
    options = {spelt.get(name, name) for name in typed} - {"help", "json"}
    assert options - keywords == ({"solver", "corpus"} if verb == "check" else set())  # functions of their own


def test_functions_shape_the_model_and_save():
    widened = 0.9 * 0.85
    assert rpomdp.solve("guess.toml", 2, widen=0.05, seed=3, out="r.json").value == pytest.approx(widened)
    assert rpomdp.verify("guess.toml", "r.json").value == pytest.approx(widened)
    evaluated = rpomdp.evaluate("guess.toml", "r.json", 2, widen=0.1, out="e.json")
    assert evaluated.value == rpomdp.verify("guess.toml", "e.json").value == pytest.approx(0.9 * 0.8)
    rpomdp.compare("guess.toml", 2, widen=0.05, method="double-oracle", out="c.json")
    for result in json.loads(Path("c.json").read_text())["results"]:
        assert result["value"] == pytest.approx(widened) and result["method"] == "double-oracle"
    assert rpomdp.plan("guess.toml", widen=0.4, out="p.json").value == pytest.approx(0.6)
    assert rpomdp.load_result("guess.toml", "p.json").model.shaping == {"widen": 0.4}
    rpomdp.export("guess.toml", "wide.toml", widen=0.05)
    assert rpomdp.solve("wide.toml", 2).value == pytest.approx(widened)
    model = rpomdp.estimate([("l", "look", "l")], "guess.toml", out="estimated.toml")
    assert rpomdp.load_model("estimated.toml").source == model.source
    with pytest.raises(rpomdp.InputError, match="did you mean 'widen'"):
        rpomdp.solve("guess.toml", 2, widn=0.1)


def test_a_saved_evaluation_verifies_with_its_optimum():
    run("solve guess.toml --horizon 1 --out r.json")
    for horizon in (1, 2, "inf"):
        assert run(f"evaluate guess.toml r.json --horizon {horizon} --out e.json --json").json["regret"]
        assert run("verify guess.toml e.json --json").json["value"] == pytest.approx(0.6)


def test_an_output_is_refused_before_anything_is_solved(monkeypatch):
    monkeypatch.setattr("solvers.certified.solve", None)
    for out, message in (("r.toml", "saved as JSON"), ("no/r.json", "no such folder"), ("", "name of a file")):
        done = run("solve guess.toml --horizon 2 --out", out)
        assert (done.status, done.out) == (2, "") and message in done.err
        with pytest.raises(rpomdp.InputError, match=message):
            rpomdp.solve("guess.toml", 2, out=out)
    write_document("other.json", GUESS)
    with pytest.raises(rpomdp.InputError, match="overwrite an input"):
        rpomdp.solve("guess.toml", 2, scenarios=["other.json"], out="other.json")


def test_every_verb_can_show_the_agent_the_state():
    assert run("solve guess.toml --horizon 2 --fully-observed --exact --out r.json --json").json["exact"] == "1"
    assert run("verify guess.toml r.json --json").json["fully_observed"]
    assert "fully observed" in run("compare guess.toml --horizon 1 --fully-observed").out
    assert run("export guess.toml --fully-observed --out seen.toml").status == 0
    assert rpomdp.solve("seen.toml", 1).value == pytest.approx(1)
    for line in (
        "evaluate guess.toml r.json --horizon 2",
        "simulate guess.toml r.json --runs 10",
        "show guess.toml r.json --out policy.dot",
        "sweep guess.toml --policy r.json --horizon 2 --workers 0",
    ):
        assert run(line).err == "rpomdp: r.json: it was made for an agent that sees the state; add --fully-observed\n"
        assert run(line, "--fully-observed").status == 0
    assert run("simulate guess.toml r.json --runs 10 --fully-observed --json").json["mean"] == 1


def test_verify_takes_the_options_that_a_referee_expects():
    run("solve guess.toml --horizon 2 --widen 0.05 --out r.json")
    assert "--widen 0.05" in run("verify guess.toml r.json").out
    assert run("verify guess.toml r.json --widen 1/20").status == 0
    assert run("verify guess.toml r.json --widen 0.1").status == 1
    assert run("verify guess.toml r.json --widen-relative 0.05").status == 1
    with pytest.raises(rpomdp.VerificationError, match="another model"):
        rpomdp.verify("guess.toml", rpomdp.solve("guess.toml", 2), widen=0.1)


def test_a_result_that_was_only_read_says_so():
    run("solve guess.toml --horizon 2 --exact --out r.json")
    honest = rpomdp.load_result("guess.toml", "r.json")
    write_document("r.json", json.loads(Path("r.json").read_text()) | {"rational_bounds": ["5", "5"]})
    forged = rpomdp.load_result("guess.toml", "r.json")
    for text in (str(forged), repr(forged), forged._repr_html_()):
        assert "not verified" in text and "proved" not in text and "checked" not in text
    assert run("show guess.toml r.json --picture bounds --out b.svg").status == 1
    with pytest.raises(rpomdp.VerificationError):
        rpomdp.show(forged, "bounds")
    assert not honest.verified and "proved in rationals" in str(rpomdp.verify("guess.toml", honest))


def test_options_that_made_a_policy_and_are_left_out_are_named():
    run("solve guess.toml --horizon 2 --stickiness full --widen 0.05 --out r.json")
    assert "made with --widen 0.05 --horizon 2 --stickiness full," in run("evaluate guess.toml r.json --no-optimum").err
    assert "made with --widen 0.05," in run("simulate guess.toml r.json --runs 10").err
    assert not run("evaluate guess.toml r.json --horizon 1 --stickiness zero --widen 0.1").err


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="it needs a named pipe")
def test_a_question_is_not_lost_in_a_pipe():
    os.mkfifo("piped.json")
    assert "cannot be a pipe" in run("simulate guess.toml piped.json").err


def test_no_horizon_is_spelt_alike():
    run("solve guess.toml --horizon 2 --out r.json")
    for line in ("plan guess.toml", "evaluate guess.toml r.json --no-optimum", "simulate guess.toml r.json --runs 1e1"):
        assert run(f"{line} --horizon inf --json").json["question"]["horizon"] is None
    assert rpomdp.evaluate("guess.toml", "r.json", math.inf, optimum=False).question.horizon is None
    with pytest.raises(rpomdp.InputError, match="needs a horizon"):
        rpomdp.reduce("guess.toml", None)


def test_a_sweep_passes_on_the_options_of_plan(monkeypatch):
    seen, plan = [], solves.plan
    monkeypatch.setattr(solves, "plan", lambda model, **given: seen.append(given) or plan(model))
    line = "sweep guess.toml --horizon 1,inf --workers 0 --out t.csv --rounds 2 --json --seed"
    assert [run(line, seed).json["solved"] for seed in (7, 7, 8)] == [2, 0, 1]
    assert [(given["seed"], given["rounds"]) for given in seen] == [(7, 2), (8, 2)]


def test_a_sweep_says_when_there_is_nothing_to_widen():
    run("export guess.toml --widen 0.05 --out wide.toml")
    for model, idle in (("wide.toml", True), ("guess.toml", False)):
        assert ("changes nothing" in run(f"sweep {model} --horizon 1 --widen 0.1 --workers 0").out) == idle


def test_negative_figures_and_percentages_are_values():
    run("solve guess.toml --horizon 1 --out r.json")
    for claim in ("-1/3", "-1e-3", "-.5"):
        assert run(f"evaluate guess.toml r.json --horizon 1 --json --claim {claim}").json["verdict"] == "refuted"
    assert run("simulate guess.toml r.json --confidence 99% --json").json["confidence"] == 0.99


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("plan tiger --exact", "plan has no option --exact; it is for solve, compare, evaluate, sweep"),
        ("solve tiger --horizon 2.5", "expected a whole number, found '2.5'"),
        ("solve tiger --horizon 1e999999999", "expected a whole number"),
        ("solve tiger --horizon inf", "use plan"),
        ("solve tiger --horizon 2 --time-limit 1m", "expected a number"),
        ("solve tiger --horizon 2 --seed -1", "the seed must be a whole number"),
        ("solve tiger --horizon 2 --out -", "expected the name of a file"),
        ("plan tiger --method cfr", "'hsvi'"),
        ("--json solve tiger", "a verb must come before --json"),
        ("evaluate guess.toml guess.toml", "rpomdp: guess.toml: it is a model, not a policy"),
        ("show tiger --out x.pdf", "rpomdp: x.pdf: the name must end in"),
        ("sweep tiger --horizon 2 --memory 2", "needs the horizon inf"),
        ("solve r.json --horizon 1", "it is a saved result, not a model"),
        ("solve minus.toml --horizon 1", "write the minus sign as -"),
        ("solve bare.toml --horizon 1", "write an expression in quotes"),
        ("check guess.toml --discount 1", "for ever"),
        ("check --widen 0.1", "needs a model"),
    ],
)
def test_a_slip_gets_its_own_message(line, message):
    for name, text in {"r.json": '{"kind": "result"}', "minus.toml": "a = −1", "bare.toml": "a = 1 - p"}.items():
        Path(name).write_text(text, encoding="utf-8")
    done = run(line)
    assert (done.status, done.out, done.err.count("\n")) == (2, "", 1) and message in done.err


def test_messages_name_values_as_they_were_typed():
    Path("short.toml").write_text(Path("guess.toml").read_text() + "[variables]\np = [0.6]\n")
    assert "found [0.6]" in run("solve short.toml --horizon 1").err
    result = rpomdp.solve("maintenance", 1)
    with pytest.raises(rpomdp.InputError, match="found <Result optimal"):
        rpomdp.solve(result, 1)
    with pytest.raises(rpomdp.InputError, match=r"needs a value for '[TO]\(.*\)' and \d+ more$"):
        rpomdp.simulate("maintenance", result, nature={})
    with pytest.raises(rpomdp.InputError, match=r"\{'miss': 0\.9\} is outside"):
        rpomdp.reduce("tiger", 1, points=[{"miss": 0.9}])


def test_help_lists_the_examples():
    assert all(name in run("--help").out for name in rpomdp.examples())
    assert run("help solve").out.startswith("usage: rpomdp solve MODEL --horizon H [options]")


def test_a_policy_as_text_has_the_edges_that_all_nodes_share():
    text = " ".join(str(rpomdp.plan("guess.toml", fully_observed=True).agent).split())
    assert text.count("l -> n") == 2 and "any node" in text
    ring = {s: {"go": str((int(s) + 1) % 10)} for s in "0123456789"}
    model = {"actions": ["go"], "initial": dict.fromkeys(ring, 0.1), "transitions": ring}
    policy = {"start": dict.fromkeys(ring, "n"), "nodes": {"n": {"action": "go"}}}
    assert "(4 more)" in str(rpomdp.load_policy(model | {"observations": {"agent": "state"}}, policy))


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="it needs a device that is always full")
def test_output_that_cannot_be_written_loses_neither_the_file_nor_the_status():
    run("solve guess.toml --horizon 1 --out r.json")
    line = [sys.executable, "-m", "rpomdp", "evaluate", "guess.toml", "r.json", "--horizon", "1", "--claim", "9"]
    read, write = os.pipe()
    os.close(read)
    with open(write, "w") as closed, open("/dev/full", "w") as full:
        left, failed = (
            subprocess.run([*line, "--out", out], stdout=file, stderr=subprocess.PIPE, text=True)
            for out, file in (("a.json", closed), ("b.json", full))
        )
    assert (left.returncode, left.stderr) == (1, "")
    assert (failed.returncode, failed.stderr) == (2, "rpomdp: cannot write the output: No space left on device\n")
    assert rpomdp.verify("guess.toml", "a.json").value == rpomdp.verify("guess.toml", "b.json").value


@pytest.mark.parametrize("is_closed", [False, True])
def test_a_lost_standard_error_loses_neither_the_run_nor_the_status(monkeypatch, capsys, is_closed):
    monkeypatch.setattr(cli.output, "LOG_SECONDS", -1)
    for line, status in (("plan guess.toml --out r.json", 0), ("plan missing.toml", 2)):
        read, write = os.pipe()
        os.close(read)
        with open(write, "w", buffering=1) as unread, redirect_stderr(None if is_closed else unread):
            assert cli.main(line.split()) == status
    assert "rpomdp:" not in capsys.readouterr().out
    assert rpomdp.verify("guess.toml", "r.json").status == "optimal"


def test_a_widening_that_is_left_out_is_named_beside_other_options():
    run("solve guess.toml --horizon 2 --discount 0.8 --widen 0.05 --out r.json")
    line = "evaluate guess.toml r.json --horizon 2 --discount 0.8"
    assert "was made with --widen 0.05, which" in run(line).err
    assert not run(line, "--widen-l1", 0.1).err


def test_a_nature_that_infers_the_state_chooses_by_it():
    moves = {"a": {"go": {"a": "p", "b": "1 - p"}}, "b": {"go": {"b": "p", "a": "1 - p"}}}
    model = {"actions": ["go"], "initial": "a", "discount": 0.5, "variables": {"p": [0.2, 0.8]}, "transitions": moves}
    model |= {"rewards": {"a": {"go": 1}}}
    for agent in ("nothing", "state"):
        seen = model | {"observations": {"agent": agent, "nature": "state"}}
        assert rpomdp.verify(seen, rpomdp.plan(seen)).value == pytest.approx(1.2)


def test_a_gap_where_nature_infers_the_state_points_to_the_same_game():
    # Nature's best play is to balance the blind agent's belief, which the robust MDP does not suggest.
    row = {"a": [0.1, 0.6], "b": [0.4, 0.9]}
    model = {"actions": ["say-a", "say-b"], "initial": "a", "discount": 0.5}
    model |= {
        "transitions": {"a": {"*": row}, "b": {"*": row}},
        "observations": {"agent": "nothing", "nature": "state"},
    }
    model |= {"rewards": {"a": {"say-a": 1}, "b": {"say-b": 1}}}
    assert "--nature-sees all is the same game" in rpomdp.plan(model).stopped
    assert rpomdp.plan(model, nature_sees="all").value == pytest.approx(1.5)
