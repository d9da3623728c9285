import argparse

from rpomdp.cli import options, output

HELP = "bounds and a controller without a horizon: discounted reward, cost to a goal, or reachability"
USAGE = "MODEL"


def add_options(parser: argparse.ArgumentParser) -> None:
    options.add_model(parser)
    options.add_question(parser, "default inf, for none; only value-iteration takes another")
    parser.add_argument(
        "--method",
        help="auto (default); hsvi, pbvi or value-iteration; for an agent that sees the state, policy-iteration or lp; "
        "the baselines most-likely-state, voting, q-mdp and dual-mode; "
        "or a search for a controller: controller, scp, pip or memoryless",
    )
    options.add_flag(options.add_planning(parser), "--average", "memoryless: the long-run average per step")
    options.add_effort(parser, exact=False)
    options.add_output(parser, options.RESULT)


def run(args: argparse.Namespace) -> int:
    from rpomdp.planning import plan

    model = options.model(args)
    given = options.given(args, *options.SEMANTICS, *options.EFFORT, "horizon", "fully_observed")
    given |= options.given(args, *options.PLANNING, "method", "average")
    with output.solving(args) as progress:
        result = plan(model, **given, progress=progress)
    output.finish_result(args, result)
    return 0
