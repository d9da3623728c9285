"""Run `plan` without a discount, beside the published figures of HSVI-RP.

    python benchmarks/reachability.py FOLDER [--seconds 30]

FOLDER holds reachability/NAME.prism, which are examples/models/NAME/sketch.templ of
https://github.com/aria-systems-group/HSVI-RP, and controllers/{aircraft,avoid,evade,intercept}.prism.
Missing files are skipped. Our times include reading the file and checking both bounds.
"""

import argparse
import time
from pathlib import Path
from typing import NamedTuple

from planning import PROPERTY, RANGES

import rpomdp

TOLERANCE = 1e-3
SAFELY = 'Pmax=? ["notbad" U "goal"]'
ON_THE_GRID = 'Pmax=? [!"bad" U "goal"]'


class Published(NamedTuple):
    """The last line of a log in original_results/ours of that repository (Ho et al., UAI 2024)."""

    lower: float
    upper: float
    seconds: float  # on its authors' machine


REACHABILITY = {
    "crypt4": ("Pmax=? [F correct=1]", Published(0.33333, 0.33334, 15.6)),
    "refuel06": (SAFELY, Published(0.67206, 0.67219, 1.4)),
    "refuel08": (SAFELY, Published(0.44585, 0.44632, 20.0)),
    "refuel20": (SAFELY, Published(0.32826, 0.99967, 7363)),
    "grid-10": (ON_THE_GRID, Published(0.77279, 0.77382, 8.2)),
    "grid-20": (ON_THE_GRID, Published(0.78248, 0.78283, 33.3)),
    "drone41": (SAFELY, Published(0.88783, 0.95635, 7438)),
    "drone42": (SAFELY, Published(0.96450, 0.97641, 7224)),
}


def row(path, seconds, **shaping):
    began = time.perf_counter()
    result = rpomdp.plan(path, tolerance=TOLERANCE, time_limit=seconds, **shaping)
    return f"{path.stem:10} {result.lower:10.5f} {result.upper:10.5f} {time.perf_counter() - began:7.1f}"


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--seconds", type=float, default=30, help="for each model")
    args = parser.parse_args(arguments)
    if not args.folder:
        print("The models without a discount are skipped: no folder was given.")
        return
    header = f"{'lower':>10} {'upper':>10} {'seconds':>7}"
    print(f"{'reach':10} {header}   HSVI-RP, as published and not measured here")
    for name, (query, peer) in REACHABILITY.items():
        if (path := args.folder / "reachability" / f"{name}.prism").exists():
            ours = row(path, args.seconds, property=query)
            print(f"{ours}   {peer.lower:.5f} {peer.upper:.5f} {peer.seconds:7.1f} s", flush=True)
    print(f"{'cost':10} {header}")
    for name, variables in RANGES.items():
        if (path := args.folder / "controllers" / f"{name}.prism").exists():
            print(row(path, args.seconds, property=PROPERTY, variables=variables), flush=True)


if __name__ == "__main__":
    main()
