"""Run `plan` beside Storm's solver for interval MDPs and, if `pomdpsol` is on PATH, beside SARSOP.

    python benchmarks/planning.py [FOLDER]

FOLDER holds controllers/{aircraft,avoid,evade,intercept}.prism, pomdp/*.pomdp and multi-environment/*.json.
Missing files are skipped. Without it, two shipped examples stand in for the POMDPs.
"""

import argparse
import importlib.util
import re
import shutil
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path

import rpomdp
from posg.observed import fully_observed
from posg.question import ask
from solvers.mdp import robust as mdp
from solvers.mdp.product import product
from solvers.mdp.tables import InfiniteHorizonRules, tabulate

PRECISION = 1e-6
PROPERTY = 'Rmin=? [F "goal"]'
DRIFTS = ("hdotdot_gauss", "hdotdot_gauss2", "hdotdot_acc_nominal")
RANGES = {"aircraft": {name: ["0.6", "0.8"] for name in DRIFTS}} | {
    name: {"sl": ["0.1", "0.4"]} for name in ("avoid", "evade", "intercept")
}
POMDPS = ("network", "query.s2", "learning.c2", "hallway", "hallway2", "tagavoid")
MULTI_ENVIRONMENT = {
    "birds-mepomdp-s3-n5-a3-r6": 6.9,
    "birds-mepomdp-s4-n3-a3-r21": 28.6,
    "birds-pomemdp-s3-n5-a3-r6": 10.7,
    "rocksample-mepomdp-n3-g2-k4-r72": 11.6,
}


def fastest(job, repeats):
    """The job's answer, and its least CPU time."""
    times = []
    for _ in range(repeats):
        began = time.process_time()
        answer = job()
        times.append(time.process_time() - began)
    return answer, min(times)


def interval_mdp(tables):
    """The model in Storm's DRN format, with each probability's range over nature's options as its interval."""
    layout, options, model = tables.steps.layout, tables.options, tables.steps.model
    lines = []
    for state in range(len(model.states)):
        lines.append(f"state {state}" + " init" * (state in model.initial) + " goal" * (state in model.terminal))
        if layout.by_state[state] == layout.by_state[state + 1]:
            lines += ["\taction 0 [0]", f"\t\t{state} : [1, 1]"]
        for step in range(*layout.by_state[state : state + 2]):
            own = slice(*options.by_step[step : step + 2])
            lines.append(f"\taction {layout.action[step]} [{-options.fixed[own].min()}]")
            for target, b in sorted(
                (t, b) for b, t in enumerate(layout.target[slice(*layout.by_step[step : step + 2])])
            ):
                chances = options.mass[options.first_branch[own] + b]
                lines.append(f"\t\t{target} : [{chances.min()}, {chances.max()}]")
    header = ["@type: MDP", "@parameters", "", "@reward_models", "cost", "@nr_states", str(len(model.states))]
    choices = sum(line.startswith("\taction") for line in lines)
    return "\n".join([*header, "@nr_choices", str(choices), "@model", *lines, ""])


def storm_job(tables):
    import stormpy
    from stormpy import developer

    developer.set_log_level(developer.LogLevel.ERR)  # it warns at each run that its result is no sound bound
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "model.drn").write_text(interval_mdp(tables), encoding="utf-8")
        model = stormpy.build_model_from_drn[stormpy.Interval](str(Path(folder, "model.drn")))
    formula, robust = stormpy.parse_property(PROPERTY), stormpy.UncertaintyResolutionMode.ROBUST
    environment = stormpy.environments.default(model)
    environment.solver().min_max().precision = stormpy.Rational(PRECISION)
    environment.solver().min_max().method = stormpy.environments.MinMaxMethod.VALUE_ITERATION  # its one for intervals

    def job():
        result = stormpy.model_checking(model, formula, uncertainty_resolution_mode=robust, environment=environment)
        return result.get_value(model.initial_states[0])

    return job


def iterated(graph, tables):
    """What Storm does too: the analysis of the graph, and value iteration."""
    game = mdp.new_game(graph.rules, tables, graph=graph)
    game.iterate_values(mdp.PRECISION, 10_000)
    return -game.value


def robust_mdps(folder, repeats):
    """CPU times. All but `plan` start from sparse arrays in memory. Errors are relative to the checked value."""
    print("             values by iteration, ms (error)                       ours, exact     ours, the whole")
    print("robust MDP   Storm            ours             ratio   value       policies, ms    of plan, ms (over Storm)")
    for name, variables in RANGES.items():
        if not (path := folder / "controllers" / f"{name}.prism").exists():
            continue
        model = fully_observed(rpomdp.load_model(path, variables=variables, property=PROPERTY))
        # Each run gets a copy of the model, for which nothing has been worked out yet.
        result, whole = fastest(lambda model=model: rpomdp.plan(fully_observed(model), tolerance=PRECISION), repeats)
        rules = InfiniteHorizonRules(model, ask(model, None))
        tables, graph = tabulate(rules), product(rules)
        runs = [fastest(job, repeats) for job in (storm_job(tables), partial(iterated, graph, tables))]
        exact = fastest(partial(mdp.solved, rules, tables, graph=graph), repeats)[1]
        cells = "".join(f"{1000 * seconds:5.1f} ({abs(value / result.value - 1):.0e})    " for value, seconds in runs)
        ratio = runs[0][1] / runs[1][1]
        checked = f"{1000 * whole:.0f} ({whole / runs[0][1]:.1f})"
        print(f"{name:12} {cells}{ratio:<7.1f} {result.value:<11.6f} {1000 * exact:<15.0f} {checked}", flush=True)


def sarsop(path, seconds):
    """The bounds in the last row of its table of progress."""
    with tempfile.TemporaryDirectory() as folder:
        command = ["pomdpsol", "--timeout", str(seconds), "--precision", str(PRECISION), str(path.resolve())]
        printed = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False).stdout
    rows = re.findall(r"^\s*[\d.]+\s+\d+\s+\d+\s+(\S+)\s+(\S+)\s+\S+\s+\d+\s+\d+\s*$", printed, re.MULTILINE)
    return tuple(map(float, rows[-1])) if rows else None


def own_pomdps(folder):
    """Shipped examples with their variables fixed, as files that SARSOP reads."""
    for name, variables in (("tiger", {"miss": 0.15}), ("heaven-and-hell", {"error": 0.1})):
        rpomdp.save(rpomdp.load_model(name, variables=variables), folder / f"{name}.pomdp")
        yield folder / f"{name}.pomdp"


def plain_pomdps(paths, seconds):
    peer = shutil.which("pomdpsol")
    print(f"{'POMDP':11} {'lower':>11} {'upper':>11} {'gap':>9} {'s':>5}" + f" {'SARSOP gap':>11}" * bool(peer))
    for path in paths:
        name, result = path.stem, rpomdp.plan(path, time_limit=seconds)
        gap = result.upper - result.lower
        row = f"{name:11} {result.lower:11.6f} {result.upper:11.6f} {gap:9.3g} {result.seconds:5.1f}"
        if peer:
            bounds = sarsop(path, seconds)
            row += f" {bounds[1] - bounds[0]:11.3g}" if bounds else f" {'failed':>11}"
        print(row, flush=True)
    if not peer:
        print("SARSOP is skipped: pomdpsol is not on PATH.")


def multi_environment(folder, seconds):
    """Models of AB-HSVI (Bovy et al. 2025), with the gaps that its authors published for runs of an hour."""
    print(f"{'multi-environment':34} {'lower':>9} {'upper':>9} {'gap':>7} {'s':>5} {'AB-HSVI gap':>12}")
    for name, published in MULTI_ENVIRONMENT.items():
        if (path := folder / "multi-environment" / f"{name}.json").exists():
            result = rpomdp.plan(path, stickiness="full", order="nature-first", tolerance=1e-3, time_limit=seconds)
            bounds = f"{result.lower:9.4f} {result.upper:9.4f} {result.upper - result.lower:7.3f}"
            print(f"{name:34} {bounds} {result.seconds:5.1f} {published:12}", flush=True)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--only", choices=("mdp", "pomdp", "scenarios"))
    parser.add_argument("--seconds", type=float, default=25, help="for each POMDP")
    parser.add_argument("--repeats", type=int, default=7, help="of each robust MDP; the fastest counts")
    args = parser.parse_args(arguments)
    rpomdp.plan("tiger", tolerance=1)  # loads what numba has compiled
    if args.only in (None, "mdp") and args.folder:
        if importlib.util.find_spec("stormpy"):
            robust_mdps(args.folder, args.repeats)
        else:
            print("The robust MDPs are skipped: they need the extra [storm].")
    if args.only in (None, "scenarios") and args.folder:
        multi_environment(args.folder, 60)
    if args.only in (None, "pomdp"):
        with tempfile.TemporaryDirectory() as scratch:
            listed = [args.folder / "pomdp" / f"{name}.pomdp" for name in POMDPS] if args.folder else []
            plain_pomdps([path for path in listed if path.exists()] or own_pomdps(Path(scratch)), args.seconds)


if __name__ == "__main__":
    main()
