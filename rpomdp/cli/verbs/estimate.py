import argparse

from posg.errors import InputError
from rpomdp.cli import options, output

HELP = "a robust model from observed transitions: confidence intervals, or Dirichlet sigma points"
USAGE = "DATA --model SKELETON"
MAX_LISTED = 5  # of the pairs without data


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", metavar="DATA", help="a CSV file: state, action, next_state and optionally count")
    parser.add_argument("--model", required=True, metavar="SKELETON", help="a model whose rows list the successors")
    parser.add_argument("--method", metavar="intervals|sigma-points", help="default: intervals, unless --beta is given")
    parser.add_argument("--confidence", metavar="LEVEL", help="with which all intervals hold together; default 0.95")
    parser.add_argument("--beta", metavar="B", help="sigma points lie B standard deviations from the mean; default 3")
    parser.add_argument("--prior", metavar="COUNT", help="for sigma points: added to each successor's count; default 1")
    options.add_output(parser, "save the model as .toml, .json or .drn; without it, the model is printed")


def run(args: argparse.Namespace) -> int:
    from posg.writing import write_model
    from rpomdp.estimating import from_tally
    from rpomdp.estimating.counts import Tally
    from rpomdp.estimating.skeleton import load_skeleton
    from rpomdp.formats.files import toml_text
    from rpomdp.formats.models import MODEL_SUFFIXES
    from rpomdp.saving import check_out, saved
    from rpomdp.text import printable

    check_out(args.out, args.data, args.model, suffixes=MODEL_SUFFIXES)
    tally = Tally(load_skeleton(args.model))
    tally.read(args.data)
    if not tally.counts:
        raise InputError(f"{args.data}: it holds no transitions")
    model = saved(from_tally(tally, args.method, args.confidence, args.beta, args.prior), args.out)
    total = sum(sum(row.values()) for row in tally.counts.values())
    unseen = [
        (model.states[state], model.actions[action])
        for state, rows in enumerate(model.transitions)
        for action, row in rows.items()
        if len(row.entries) > 1 and (state, action) not in tally.counts
    ]
    summary = {"transitions": total, "observed_pairs": len(tally.counts), "unobserved_pairs": unseen}
    if not args.out:
        document = write_model(model)
        output.answer(args, summary | {"model": document}, toml_text(document).rstrip("\n"))
        return 0
    lines = [f"Observed  {total:,} transitions from {len(tally.counts):,} state-action pairs"]
    if unseen:
        listed = ", ".join(f"{action} in {state}" for state, action in unseen[:MAX_LISTED])
        more = f" and {len(unseen) - MAX_LISTED:,} more" * (len(unseen) > MAX_LISTED)
        lines.append(f"No data   {printable(listed)}{more}: any distribution over the skeleton's successors")
    lines.append(f"Wrote     {args.out}, with {model.source.rpartition(' estimated by ')[2]}")
    output.answer(args, summary | {"out": args.out}, "\n".join(lines))
    return 0
