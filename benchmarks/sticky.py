"""Bounds under each stickiness at a short horizon, at a long one and without one.

Run it as `python benchmarks/sticky.py [SECONDS] [TEXT]`, for the rows whose name holds TEXT.
"""

import sys
import time

from models import shared_model

import rpomdp

MODELS = ("shared-two", "shared-four", "maintenance", "seeded 11", "seeded 12")
SEMANTICS = (("zero", "agent-first"), ("observation", "agent-first"), ("full", "nature-first"))
HORIZONS = (5, 20, None)


def load(source):
    if source.startswith("seeded"):
        return rpomdp.load_model(shared_model(int(source.split()[1]), 5), discount=0.9)
    return rpomdp.load_model(source)


def main() -> None:
    seconds = float(sys.argv[1]) if len(sys.argv) > 1 else 5.0
    wanted = sys.argv[2] if len(sys.argv) > 2 else ""
    rpomdp.plan("tiger", time_limit=1)  # so that no figure includes loading the compiled loops
    for source in MODELS:
        for stickiness, order in SEMANTICS:
            if wanted not in f"{source} {stickiness}":
                continue
            model = load(source)
            options = {"stickiness": stickiness, "order": order, "nature_sees": "all", "time_limit": seconds}
            cells = []
            longest_check = 0.0
            for horizon in HORIZONS:
                result = rpomdp.solve(model, horizon, **options) if horizon else rpomdp.plan(model, **options)
                began = time.monotonic()
                rpomdp.verify(model, result)
                longest_check = max(longest_check, time.monotonic() - began)
                cells.append("closed" if result.status == "optimal" else f"[{result.lower:.4f}, {result.upper:.4f}]")
            print(f"{source:12} {stickiness:12}", *(f"{cell:22}" for cell in cells), f"{longest_check:.1f}", flush=True)


if __name__ == "__main__":
    main()
