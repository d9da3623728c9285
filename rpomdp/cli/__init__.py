"""The `rpomdp` command. Nothing heavy is imported before a verb runs."""

import argparse
import pkgutil
import re
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any, NoReturn

from posg.errors import InputError, VerificationError, unknown
from rpomdp import __version__
from rpomdp.cli import output, verbs

_FIRST = ["solve", "compare", "verify", "evaluate", "check", "refute", "plan"]
_VERBS = sorted((m.name for m in pkgutil.iter_modules(verbs.__path__)), key=lambda n: (*_FIRST, n).index(n))


class _Parser(argparse.ArgumentParser):
    def __init__(self, **keywords: Any) -> None:
        super().__init__(**keywords)
        self._negative_number_matcher = re.compile(r"-\.?\d")  # so that -1/3 and -1e-3 are values, not options

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see {self.prog} --help)")


class _Help(argparse.HelpFormatter):
    """Keeps names such as merged-lp in one piece, so that they can be copied."""

    def _split_lines(self, text: str, width: int) -> list[str]:
        import textwrap

        return textwrap.wrap(text, width, break_on_hyphens=False)

    def _fill_text(self, text: str, width: int, indent: str) -> str:
        return "\n".join(indent + line for line in self._split_lines(text, width - len(indent)))


def verb_parser(name: str) -> argparse.ArgumentParser:
    verb = import_module(f"{verbs.__name__}.{name}")
    parser = _Parser(
        prog=f"rpomdp {name}", usage=f"%(prog)s {verb.USAGE} [options]", description=verb.HELP, formatter_class=_Help
    )
    verb.add_options(parser)
    parser.set_defaults(run=verb.run)
    return parser


def _overview() -> argparse.ArgumentParser:
    examples = sorted(path.stem for path in Path(__file__).parent.with_name("examples").glob("*.toml"))
    parser = _Parser(
        prog="rpomdp",
        description="Certified equilibria of robust POMDPs. Try: rpomdp solve tiger --horizon 4",
        epilog=f"The shipped examples, which can stand for a MODEL: {', '.join(examples)}.",
        formatter_class=_Help,
    )
    parser.add_argument("--version", action="version", version=f"rpomdp {__version__}")
    choices = parser.add_subparsers(metavar="VERB", required=True)
    for name in _VERBS:
        choices.add_parser(name, help=verb_parser(name).description)
    return parser


def _parse(arguments: Sequence[str]) -> argparse.Namespace:
    name, *rest = arguments or ["--help"]
    if name == "help":
        return _parse([*rest[:1], "--help"])
    if name.startswith("-"):
        overview = _overview()
        overview.parse_known_args([name, "solve"])  # it ends the program after --help and --version
        overview.error(f"a verb must come before {name}")
    if name not in _VERBS:
        raise unknown("verb", name, _VERBS)
    parser = verb_parser(name)
    args, unused = parser.parse_known_args(rest)
    if unused and unused[0].startswith("--"):
        option = unused[0].partition("=")[0]
        if others := [verb for verb in _VERBS if option in verb_parser(verb)._option_string_actions]:
            raise InputError(f"{name} has no option {option}; it is for {', '.join(others)}")
        raise unknown("option", option, parser._option_string_actions)
    if unused:
        parser.error(f"unexpected argument {unused[0]!r}")
    return args


def main(arguments: Sequence[str] | None = None) -> int:
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        args = _parse(sys.argv[1:] if arguments is None else arguments)
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: output.note(f"warning: {message}")
            status: int = args.run(args)
        return status
    except VerificationError as error:
        output.note(f"verification failed: {error}")
        return 1
    except InputError as error:
        output.note(error)
        return 2
    except MemoryError:
        output.note("out of memory; try a shorter horizon or a smaller model")
        return 2
    except KeyboardInterrupt:
        return 130
