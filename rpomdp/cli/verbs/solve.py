import argparse

from rpomdp.cli import options, output

HELP = "the finite-horizon value and both players' policies"
USAGE = "MODEL --horizon H"


def add_options(parser: argparse.ArgumentParser) -> None:
    options.add_model(parser)
    options.add_question(parser, "without one, use plan", required=True)
    parser.add_argument(
        "--method", help="auto (default), sequence-form, merged-lp, merged-cuts, point-search, double-oracle or cfr"
    )
    parser.add_argument("--solver", metavar="NAME", help="a Pyomo solver for --method sequence-form; default highs")
    options.add_effort(parser)
    options.add_output(parser, options.RESULT)


def run(args: argparse.Namespace) -> int:
    from rpomdp.solving import solve

    model = options.model(args)
    given = options.given(args, *options.SEMANTICS, *options.EFFORT, "fully_observed", "method", "solver")
    with output.solving(args) as progress:
        result = solve(model, args.horizon, **given, progress=progress)
    output.finish_result(args, result)
    return 0
