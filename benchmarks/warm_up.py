"""Compile what the other benchmarks run, so that none of their figures includes that wait."""

from models import queue

import rpomdp


def main():
    brief = {"time_limit": 2}
    rpomdp.solve("tiger", 100, **brief)
    rpomdp.solve("shared-a", 3, method="cfr", **brief)
    rpomdp.plan("tiger", method="controller", rounds=1)
    rpomdp.plan("shared-two", nature_sees="nothing", **brief)
    rpomdp.plan("shared-two", stickiness="observation", **brief)
    for ball in ("widen_l1", "widen_l2", "widen_kl"):
        rpomdp.plan(queue(6), **{ball: 0.05}, **brief)
    rpomdp.plan(queue(6), widen_l1=0.1, widen_per="state", order="nature-first", **brief)


if __name__ == "__main__":
    main()
