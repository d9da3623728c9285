"""What the further cores give: to a search over beliefs, and to `refute`."""

import os
import time

from models import interval_model

import rpomdp

SECONDS = 10
CLAIM = "zero/agent-first <= full/agent-first"
SAMPLES = 400


def gap_of_search(workers):
    """On a seeded POMDP that is far from closing in the time."""
    result = rpomdp.plan(interval_model(1, 60, labels=4), time_limit=SECONDS, workers=workers)
    return f"{result.upper - result.lower:.4f}"


def seconds_to_refute(workers):
    began = time.perf_counter()
    rpomdp.refute(CLAIM, samples=SAMPLES, workers=workers)
    return f"{time.perf_counter() - began:.1f}"


def main():
    rpomdp.plan("maintenance", time_limit=1)  # loads what numba has compiled
    print(f"| Work | One core | All {os.cpu_count()} |\n|---|--:|--:|")
    print(f"| The gap of `plan` after {SECONDS} s | {gap_of_search(1)} | {gap_of_search(None)} |", flush=True)
    print(f"| Seconds for `refute` on {SAMPLES} models | {seconds_to_refute(0)} | {seconds_to_refute(None)} |")


if __name__ == "__main__":
    main()
