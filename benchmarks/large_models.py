"""Large seeded models, each in a process of its own: from a file or from arrays to the checked result.

python benchmarks/large_models.py [--only horizon|arrays|dense] [--states N]
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from models import dense_pomdp_text, interval_arrays, interval_model

import rpomdp

GIGABYTES_PER_UNIT = 2**-30 if sys.platform == "darwin" else 2**-20  # of `ru_maxrss`


def row(title, seconds, usage):
    gigabytes = usage.ru_maxrss * GIGABYTES_PER_UNIT
    print(f"| {title} | {seconds:.1f} | {usage.ru_utime + usage.ru_stime:.1f} | {gigabytes:.1f} |", flush=True)


def run(*arguments):
    """The seconds and the resources that Python takes with these arguments."""
    began = time.perf_counter()
    process = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return time.perf_counter() - began, usage


def measure(title, *arguments):
    row(title, *run(*arguments))


def with_horizon(folder):
    model = folder / "model.json"
    result = folder / "result.json"
    model.write_text(json.dumps(interval_model(0, 10_000)))
    options = ["--horizon", 20, "--fully-observed", "--out", result]
    measure("`solve --fully-observed --horizon 20 --out`, 10,000 states", "-m", "rpomdp", "solve", model, *options)
    assert json.loads(result.read_text())["status"] == "optimal"
    measure("`verify` of that", "-m", "rpomdp", "verify", model, result)


def dense_file(folder):
    path = folder / "dense.pomdp"
    path.write_text(dense_pomdp_text(0, 2_000))
    loading = "import sys, rpomdp; rpomdp.load_model(sys.argv[1])"
    measure(f"Loading a dense .pomdp file of 2,000 states, {path.stat().st_size / 1e6:.0f} MB", "-c", loading, path)


def from_arrays(states):
    """In this process, so it comes last."""
    rpomdp.plan("tiger", fully_observed=True)  # loads what numba has compiled
    transitions, rewards = interval_arrays(0, states)
    began = time.perf_counter()
    result = rpomdp.plan(rpomdp.from_arrays(transitions, rewards=rewards, initial=0, discount=0.95), time_limit=600)
    assert result.status == "optimal"
    usage = resource.getrusage(resource.RUSAGE_SELF)
    row(f"`from_arrays` and `plan`, {states:,} sparse interval states", time.perf_counter() - began, usage)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", choices=("horizon", "arrays", "dense"))
    parser.add_argument("--states", type=int, default=1_000_000, help="of the model from arrays")
    args = parser.parse_args()
    print("| Work | Seconds | Of CPU | Peak GB |\n|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        if args.only in (None, "horizon"):
            with_horizon(Path(scratch))
        if args.only in (None, "dense"):
            dense_file(Path(scratch))
    if args.only in (None, "arrays"):
        from_arrays(args.states)


if __name__ == "__main__":
    main()
