import argparse

from rpomdp.cli import options, output

HELP = "search for a small counterexample to a claim about two semantics"
USAGE = "CLAIM"


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("claim", metavar="CLAIM", help='such as "zero/agent-first == full/agent-first/nothing"')
    parser.add_argument("--class", dest="classes", metavar="NAMES", help="such as sa-rectangular,fully-observed")
    parser.add_argument("--horizon", type=options.count, metavar="H", help="default: 1 to 3, and as short as can be")
    parser.add_argument("--samples", type=options.count, metavar="N", help="try no more models than this")
    options.add_seed(parser, "of the generated models")
    options.add_tolerance(parser)
    options.add_time_limit(parser, "for searching and shrinking; default 45")
    options.add_output(parser, "save the model, with its certificates NAME.left.json and NAME.right.json")


def run(args: argparse.Namespace) -> int:
    from rpomdp.checking.refuting import refute

    found = refute(args.claim, **options.given(args, *options.EFFORT, "classes", "horizon", "samples", "out"))
    output.report(args, found)
    return 0
