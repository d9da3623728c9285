"""The command-line options that shape a model as it is loaded. Numbers stay text here, so that they stay exact."""

import argparse
from typing import Any

from posg.errors import InputError, brief

_WIDENINGS = {
    "widen": ("EPS", "let each probability strictly between 0 and 1 move by up to EPS"),
    "widen_relative": ("SHARE", "let each such probability p move by up to SHARE * p"),
    "widen_l1": ("RADIUS", "let each row move by up to RADIUS in the L1 norm"),
    "widen_ratio": ("C", "let each p(t, z | s, a) be at most C times its nominal value (Osogami's set)"),
}


def add_options(parser: argparse.ArgumentParser) -> argparse._ArgumentGroup:
    group = parser.add_argument_group("shaping the model")
    exclusive = group.add_mutually_exclusive_group()
    for name, (metavar, text) in _WIDENINGS.items():
        exclusive.add_argument("--" + name.replace("_", "-"), metavar=metavar, help=text)
    group.add_argument(
        "--scenario", action="append", metavar="MODEL", help="another model that nature may pick (repeatable)"
    )
    group.add_argument(
        "--variable", action="append", metavar="NAME=LOW:HIGH", help="the range of a variable or PRISM parameter"
    )
    group.add_argument("--const", action="append", metavar="NAME=VALUE", help="the value of a PRISM constant")
    group.add_argument("--property", help="for PRISM and DRN: Pmax, Pmin, Rmax or Rmin, as in 'Rmin=? [F \"goal\"]'")
    return group


def options(args: argparse.Namespace) -> dict[str, Any]:
    """The options that were given, as keywords of `load_model`."""
    found = {name: getattr(args, name) for name in (*_WIDENINGS, "property")}
    found["scenarios"] = args.scenario
    if args.const:
        found["constants"] = _assignments("--const", args.const, "NAME=VALUE")
    if args.variable:
        found["variables"] = {}
        for name, text in _assignments("--variable", args.variable, "NAME=LOW:HIGH").items():
            ends = text.split(":")
            if len(ends) > 2:
                raise InputError(f"--variable: expected NAME=LOW:HIGH, found {brief(f'{name}={text}')}")
            found["variables"][name] = [ends[0], ends[-1]]
    return {name: value for name, value in found.items() if value is not None}


def _assignments(option: str, texts: list[str], form: str) -> dict[str, str]:
    found = {}
    for text in texts:
        for item in text.split(","):  # as PRISM's own -const does
            name, _, value = map(str.strip, item.partition("="))
            if not name or not value:
                raise InputError(f"{option}: expected {form}, found {brief(text)}")
            if name in found:
                raise InputError(f"{option}: {brief(name)} is given twice")
            found[name] = value
    return found
