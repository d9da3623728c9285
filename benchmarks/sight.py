"""Gap against time where nature sees less than all, beyond the reach of a tree.

Run it as `python benchmarks/sight.py [SECONDS] [TEXT]`, for the rows whose name holds TEXT.
"""

import sys
import time
from typing import Any

from models import shared_model

import rpomdp

SHARES = (0.15, 0.4)  # of the time limit, at which the solver's own gap is shown

QUESTIONS: list[tuple[str, dict[str, Any]]] = [
    ("shared-two", {"nature_sees": "agent"}),
    ("shared-two", {"nature_sees": "nothing"}),
    ("shared-two", {"horizon": 20, "nature_sees": "agent"}),
    ("shared-two", {"horizon": 20, "nature_sees": "nothing"}),
    ("shared-four", {"nature_sees": "nothing"}),
    ("shared-a", {"horizon": 12}),
    ("shared-a", {"horizon": 20}),
    ("maintenance", {"horizon": 20, "nature_sees": "nothing"}),
    ("shared-b", {"horizon": 12}),
    ("seeded 1", {"horizon": 15, "nature_sees": "state", "order": "nature-first"}),
    ("seeded 2", {"horizon": 15, "nature_sees": "model"}),
]


def main() -> None:
    seconds = float(sys.argv[1]) if len(sys.argv) > 1 else 10.0
    wanted = sys.argv[2] if len(sys.argv) > 2 else ""
    rpomdp.plan("tiger", time_limit=1)  # so that no figure includes loading the compiled loops
    for source, question in QUESTIONS:
        name = " ".join([source, *map(str, question.values())])
        if wanted not in name:
            continue
        model = rpomdp.load_model(shared_model(int(source[-1]), 6) if source.startswith("seeded") else source)
        solver = rpomdp.solve if "horizon" in question else rpomdp.plan
        result = solver(model, **question, time_limit=seconds)
        gaps = [
            min((upper - lower for at, lower, upper in result.history if at <= share * seconds), default=float("inf"))
            for share in SHARES
        ]
        began = time.process_time()
        rpomdp.verify(model, result)
        print(
            f"{name:36}",
            *(f"{gap:7.3f}" for gap in (*gaps, result.upper - result.lower)),
            f" [{result.lower:.4f}, {result.upper:.4f}] in {result.seconds:.1f} s by {result.method};",
            f"verified in {time.process_time() - began:.1f} s",
            flush=True,
        )


if __name__ == "__main__":
    main()
