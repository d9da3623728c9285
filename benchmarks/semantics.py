"""The verbs that solve, under each stickiness, sight and kind of set, on a small and a large queue.

Usage: python benchmarks/semantics.py [TEXT ...] times the rows whose name contains one of the texts, or all.
"""

import contextlib
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from models import queue
from verbs import seconds

import rpomdp

PLACES = (6, 500)
SEARCH = {"tolerance": 0.01, "time_limit": 5}
# By row: the file, the options that shape the model, and those of the question.
ROWS = {
    "Zero stickiness": ("shared.json", {}, {"stickiness": "zero"}),
    "Observation stickiness": ("shared.json", {}, {"stickiness": "observation"}),
    "Full stickiness": ("shared.json", {}, {"stickiness": "full"}),
    "Nature sees nothing": ("shared.json", {}, {"nature_sees": "nothing"}),
    "Intervals": ("plain.json", {"widen": 0.05}, {}),
    "L1": ("plain.json", {"widen_l1": 0.1}, {}),
    "L2": ("plain.json", {"widen_l2": 0.05}, {}),
    "KL": ("plain.json", {"widen_kl": 0.01}, {}),
    "L1 budget": ("plain.json", {"widen_l1": 0.1, "widen_per": "state"}, {"order": "nature-first"}),
}
VERBS = ("solve", "verify", "evaluate", "simulate", "plan")


def calls(model, shaping, question):
    """For each verb, its files and its options. The first saves the result that the next three read."""
    searching = shaping | question | SEARCH
    yield [model], searching | {"horizon": 4, "out": "result.json"}
    yield [model, "result.json"], shaping
    yield [model, "result.json"], searching | {"horizon": 4}
    yield [model, "result.json"], shaping
    yield [model], searching


def measure(verb, files, options):
    """Seconds for the whole command and for the call, starred if the bounds did not meet."""
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    command = [sys.executable, "-m", "rpomdp", verb, *files, *flags]
    whole, _ = seconds(subprocess.run, command, check=True, stdout=subprocess.DEVNULL)
    call, found = seconds(getattr(rpomdp, verb), *files, **options)
    return f"{whole:.1f} ({call:.2f})" + "*" * (getattr(found, "status", None) == "bounded")


def main():
    names = [name for name in ROWS if any(text in name for text in sys.argv[1:] or [""])]
    print("| Command (Python), seconds | States |", " | ".join(f"`{verb}`" for verb in VERBS), "|")
    print("|---|--:|" + "--:|" * len(VERBS))
    for places in PLACES:
        with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
            Path("plain.json").write_text(json.dumps(queue(places)))
            Path("shared.json").write_text(json.dumps(queue(places, shared=True)))
            for name in names:
                cells = [measure(verb, *call) for verb, call in zip(VERBS, calls(*ROWS[name]))]
                print(f"| {name} | {places} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
