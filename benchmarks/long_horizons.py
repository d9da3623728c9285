"""The whole commands `solve` and `verify` at long horizons, on shipped examples."""

import json
import tempfile
from pathlib import Path

from large_models import GIGABYTES_PER_UNIT, run

QUESTIONS = (
    "tiger --horizon 100",
    "maintenance --horizon 50",
    "interval-6 --horizon 50",
    "interval-20 --horizon 10 --tolerance 1e-4",
    "shared-a --horizon 8 --tolerance 1e-4 --time-limit 10",
    "shared-a --horizon 10 --stickiness full --order nature-first",
)


def main():
    print("| `rpomdp solve` | Status | Seconds | Peak GB | `verify`, seconds |\n|---|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        result = Path(scratch, "result.json")
        for question in QUESTIONS:
            model, *options = question.split()
            seconds, usage = run("-m", "rpomdp", "solve", model, *options, "--out", result)
            checking, _ = run("-m", "rpomdp", "verify", model, result)
            status = json.loads(result.read_text())["status"]
            gigabytes = usage.ru_maxrss * GIGABYTES_PER_UNIT
            print(f"| `{question}` | {status} | {seconds:.1f} | {gigabytes:.2f} | {checking:.1f} |", flush=True)


if __name__ == "__main__":
    main()
