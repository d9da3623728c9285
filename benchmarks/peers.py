"""Run rpomdp and the general game solvers side by side, each solve in a fresh process.

A time covers solving alone: for the peers, from the loaded game to the value, so without our export or their parsing.
Memory is the peak resident size above what the process held before it loaded the game or the model.
"""

import argparse
import importlib.util
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from models import interval_model, shared_model

MEMORY_LIMIT = 12 * 2**30
CFR_TOLERANCE = 1e-4  # the others must reach 1e-6
SHIPPED = ("tiger", "maintenance", "interval-6", "interval-20", "shared-a")


def prepare_rpomdp(method):
    import rpomdp

    rpomdp.solve("tiger", 2, method=method)  # imports, as the peers' are, stay outside the time
    if method == "auto":
        for compiled in ("point-search", "cfr"):
            rpomdp.solve("tiger", 2, method=compiled)

    def load(model, horizon, limit, _):
        loaded = rpomdp.load_model(model)
        return lambda: rpomdp.solve(loaded, horizon, method=method, time_limit=limit).value

    return load


def prepare_openspiel_lp():
    import pyspiel
    from open_spiel.python.algorithms import sequence_form_lp

    def load(_, __, ___, efg):
        game = pyspiel.load_efg_game(Path(efg).read_text())
        return lambda: sequence_form_lp.solve_zero_sum_game(game)[0]

    return load


def prepare_cfr():
    import pyspiel

    def load(_, __, limit, efg):
        game = pyspiel.load_efg_game(Path(efg).read_text())

        def solve():
            solver, rounds, end = pyspiel.CFRPlusSolver(game), 8, time.monotonic() + limit
            while time.monotonic() < end:
                for _ in range(rounds // 4):
                    solver.evaluate_and_update_policy()
                rounds += rounds // 4
                policy = solver.average_policy()
                value = pyspiel.expected_returns(game.new_initial_state(), policy, -1, True)[0]
                if pyspiel.nash_conv(game, policy) <= CFR_TOLERANCE * max(1, abs(value)):
                    return value
            return None

        return solve

    return load


def prepare_gambit():
    import pygambit

    def load(_, __, ___, efg):
        game = pygambit.read_efg(efg)
        return lambda: float(pygambit.nash.lp_solve(game, rational=False).equilibria[0].payoff("agent"))

    return load


SOLVERS = {
    "rpomdp": (lambda: prepare_rpomdp("auto"), "rpomdp"),
    "sequence-form": (lambda: prepare_rpomdp("sequence-form"), "rpomdp"),
    "OpenSpiel LP": (prepare_openspiel_lp, "pyspiel"),
    "OpenSpiel CFR+": (prepare_cfr, "pyspiel"),
    "Gambit LP": (prepare_gambit, "pygambit"),
}


def kilobytes(field):
    return next(int(line.split()[1]) for line in Path("/proc/self/status").read_text().splitlines() if field in line)


def child(name, model, horizon, limit, efg):
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_LIMIT, MEMORY_LIMIT))
    load = SOLVERS[name][0]()
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = kilobytes("VmRSS")
    solve = load(model, int(horizon), float(limit), efg)
    began = time.perf_counter()
    value = solve()
    seconds = time.perf_counter() - began
    print(json.dumps({"value": value, "seconds": seconds, "megabytes": max(kilobytes("VmHWM") - before, 100) / 1024}))


def measure(name, model, horizon, limit, folder):
    """The figures of one solve, or why there are none."""
    import rpomdp

    efg = folder / f"{Path(model).stem}-{horizon}.efg"
    if SOLVERS[name][1] != "rpomdp" and not efg.exists():
        try:
            rpomdp.export(model, efg, horizon)
        except rpomdp.TooLargeError:
            return "too large to export"
    command = [sys.executable, __file__, "--child", name, model, str(horizon), str(limit), str(efg)]
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=1.1 * limit + 8)
    except subprocess.TimeoutExpired:
        return "time"
    if done.returncode:
        return "memory" if "Memory" in done.stderr else "refused" if "TooLarge" in done.stderr else "failed"
    found = json.loads(done.stdout.splitlines()[-1])
    return found if found["value"] is not None and found["seconds"] <= limit else "time"


def climb(name, model, horizons, limit, folder):
    """Solve at each horizon until one fails, or the growth so far says that the next will take twice the limit."""
    found, times = {}, []
    for horizon in horizons:
        if len(times) > 1 and times[-1] > 0.5 and times[-1] ** 2 / times[-2] > 2 * limit:
            return found, "projected time"
        if isinstance(figures := measure(name, model, horizon, limit, folder), str):
            return found, figures
        found[horizon] = figures
        times.append(figures["seconds"])
    return found, "not tried further"


def compare(model, args, folder):
    """Print one model's rows. Returns whether all values agree."""
    agree, rows = True, []
    ours, reason = climb("rpomdp", model, [*range(2, 11), 20, 50, 100, 200], args.limit, folder)
    rows.append(("rpomdp", ours, reason))
    for name, (_, module) in list(SOLVERS.items())[1:]:
        if importlib.util.find_spec(module):
            rows.append((name, *climb(name, model, range(2, 11), args.limit, folder)))
    confirmed = next((found for name, found, _ in rows if name == "OpenSpiel LP"), {})
    for name, found, reason in rows:
        for horizon in sorted(found.keys() & ours.keys()):
            theirs, mine = found[horizon]["value"], ours[horizon]["value"]
            if abs(theirs - mine) > (2 * CFR_TOLERANCE if "CFR" in name else 1e-5) * max(1, abs(mine)):
                # Gambit's pivoting in floats can go astray. That is its fault if OpenSpiel confirms our value.
                agree &= name == "Gambit LP" and horizon in confirmed
                found, reason = {h: figures for h, figures in found.items() if h != horizon}, "wrong value"
                print(f"DISAGREEMENT on {model} at horizon {horizon}: {name} gives {theirs}, rpomdp {mine}")
        cells = ["none", reason, "", "", "", ""]
        if found:
            figures, mine = found[max(found)], ours.get(max(found)) if name != "rpomdp" else None
            cells = [str(max(found)), reason, f"{figures['seconds']:.3g}", f"{figures['megabytes']:.0f}"]
            cells += [f"{figures[key] / mine[key]:.3g}" if mine else "" for key in ("seconds", "megabytes")]
        print("| " + " | ".join([Path(model).stem, name, *cells]) + " |", flush=True)
    return agree


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help="files or examples; by default five examples and two seeded models")
    parser.add_argument("--limit", type=float, default=10, help="seconds for each solve")
    parser.add_argument("--seed", type=int, default=int(time.time()) % 100_000)
    args = parser.parse_args()
    prepare_rpomdp("auto")  # compile once, before any clock runs
    with tempfile.TemporaryDirectory() as scratch:
        fresh = {"intervals": interval_model(args.seed, 5), "shared": shared_model(args.seed)}
        models = []
        for name in args.models or [*SHIPPED, *fresh]:
            models.append(str(Path(scratch, f"{name}-seed-{args.seed}.json")) if name in fresh else name)
            if name in fresh:
                Path(models[-1]).write_text(json.dumps(fresh[name]))
        print("| Model | Solver | Largest horizon | Then | Seconds | MB | Time over ours | Memory over ours |")
        print("|---|---|--:|---|--:|--:|--:|--:|")
        agreed = [compare(model, args, Path(scratch)) for model in models]
    print("Our values are confirmed." if all(agreed) else "Some values disagree.")
    return 0 if all(agreed) else 1


if __name__ == "__main__":
    sys.exit(child(*sys.argv[2:]) if sys.argv[1:2] == ["--child"] else main())
