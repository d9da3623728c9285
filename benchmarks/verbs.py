"""Every verb and its Python function, on a small input and on one ten times the usual size.

Usage: python benchmarks/verbs.py [TEXT ...] times the rows whose command contains one of the texts, or all.
"""

import contextlib
import json
import random
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from models import inventory

import rpomdp

# Stock levels, and logged transitions. The usual sizes are taken to be 100 and 100,000.
SIZES = {"small": (6, 1_000), "large": (1_000, 1_000_000)}
MAX_REPEATS = 5
REPEAT_SECONDS = 2
LOOSE = "--tolerance 0.01"
# The default samples change whenever a kind of model is added. These stay the same from one version to the next.
PLAIN = "no-balls,known-start,no-final-rewards,separate-rows"
FIRST_TEN = "1,2,3,4,5,6,7,8,9,10"
ROWS = [
    ("solve shop.json --horizon 3", lambda n: rpomdp.solve("shop.json", 3)),
    ("solve busy.json --horizon 3 --stickiness full", lambda n: rpomdp.solve("busy.json", 3, stickiness="full")),
    ("compare busy.json --horizon 2", lambda n: rpomdp.compare("busy.json", 2)),
    ("verify shop.json result.json", lambda n: rpomdp.verify("shop.json", "result.json")),
    (
        "evaluate shop.json result.json --horizon 3",
        lambda n: rpomdp.evaluate("shop.json", "result.json", 3),
    ),
    ("plan shop.json --fully-observed", lambda n: rpomdp.plan("shop.json", fully_observed=True)),
    (f"plan shop.json {LOOSE}", lambda n: rpomdp.plan("shop.json", tolerance=0.01)),
    ("simulate shop.json result.json", lambda n: rpomdp.simulate("shop.json", "result.json")),
    ("show shop.json --out model.svg", lambda n: rpomdp.show("shop.json", out="model.svg")),
    ("show shop.json result.json --out a.svg", lambda n: rpomdp.show("shop.json", policy="result.json", out="a.svg")),
    ("export busy.json --horizon 2 --out game.efg", lambda n: rpomdp.export("busy.json", "game.efg", 2)),
    ("export shop.json --out shop.toml", lambda n: rpomdp.export("shop.json", "shop.toml")),
    (
        "estimate log.csv --model shop.json --out fit.toml",
        lambda n: rpomdp.save(rpomdp.estimate("log.csv", "shop.json"), "fit.toml"),
    ),
    (
        "sweep shop.json --horizon 1,2 --widen 0,0.05,0.1",
        lambda n: rpomdp.sweep("shop.json", [1, 2], widen=[0, 0.05, 0.1]),
    ),
    (
        f"check --samples {{levels}} --class {PLAIN} --theorems {FIRST_TEN}",
        lambda n: rpomdp.check(samples=n, classes=PLAIN, theorems=FIRST_TEN),
    ),
    ("check --samples {levels}", lambda n: rpomdp.check(samples=n)),
    (
        "refute 'zero/agent-first <= full/agent-first' --samples {levels}",
        lambda n: rpomdp.refute("zero/agent-first <= full/agent-first", samples=n),
    ),
]


def prepare(levels, logged):
    shop, rng = inventory(levels), random.Random(levels)
    Path("shop.json").write_text(json.dumps(shop))
    Path("busy.json").write_text(json.dumps(inventory(levels, shared=True)))
    moves = [f"{s},{a},{t}" for s, rows in shop["transitions"].items() for a, row in rows.items() for t in row]
    Path("log.csv").write_text("\n".join(["state,action,next_state", *rng.choices(moves, k=logged)]))
    rpomdp.save(rpomdp.solve("shop.json", 3), "result.json")


def seconds(action, *arguments, **options):
    """The least time of a few runs, and the answer. A long run is not repeated."""
    times = []
    while len(times) < MAX_REPEATS and sum(times) < REPEAT_SECONDS:
        began = time.perf_counter()
        found = action(*arguments, **options)
        times.append(time.perf_counter() - began)
    return min(times), found


def measure(command, function, levels):
    """Seconds for the whole command and for the call, starred if the bounds did not meet."""
    words = [sys.executable, "-m", "rpomdp", *shlex.split(command.format(levels=levels))]
    whole, _ = seconds(subprocess.run, words, check=True, stdout=subprocess.DEVNULL)
    call, found = seconds(function, levels)
    star = "*" * (getattr(found, "status", None) == "bounded")
    return f"{whole:.2f}{star} | {call:.3f}{star}"


def main():
    rows = [row for row in ROWS if any(text in row[0] for text in sys.argv[1:] or [""])]
    rpomdp.solve("tiger", 2, method="point-search")  # compile once
    rpomdp.plan("tiger", tolerance=0.1)
    rpomdp.plan("tiger", fully_observed=True)
    cells = {command: [] for command, _ in rows}
    for size, (levels, logged) in SIZES.items():
        with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
            prepare(levels, logged)
            for command, function in rows:
                cells[command].append(measure(command, function, levels))
                print(size, command, cells[command][-1], file=sys.stderr)
    print("| `rpomdp` | Small: command | Python | Large: command | Python |\n|---|--:|--:|--:|--:|")
    for command, figures in cells.items():
        print(f"| `{command.format(levels='N')}` | {' | '.join(figures)} |")


if __name__ == "__main__":
    main()
