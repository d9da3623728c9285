"""What the verbs print: answers on standard output, and progress and notes on standard error."""

import argparse
import json
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TextIO

from posg.errors import InputError

if TYPE_CHECKING:
    from posg.model import Model

LOG_SECONDS = 5.0


def say(text: object) -> None:
    """A reader that has left, as under `| head`, changes neither what is saved nor the exit status."""
    try:
        print(text, flush=True)
    except OSError as error:
        _discard(sys.stdout)
        if not isinstance(error, BrokenPipeError):
            raise InputError(f"cannot write the output: {error.strerror}") from None


def note(text: object) -> None:
    """One line on standard error."""
    _log(f"rpomdp: {text}")


def _log(line: str) -> None:
    """A standard error that is closed, full or without a reader changes neither the run nor the exit status."""
    if sys.stderr is None:
        return
    try:
        print(line, file=sys.stderr, flush=True)
    except OSError:
        _discard(sys.stderr)


def _discard(stream: TextIO) -> None:
    """Drop what is written to a stream that has failed, or Python tries again as it ends."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def answer(args: argparse.Namespace, summary: dict[str, Any], text: object) -> None:
    """The summary under --json, and else the text."""
    say(json.dumps(summary, allow_nan=False) if args.json else text)


def report(args: argparse.Namespace, found: Any) -> None:
    """For what has both a `summary()` and a text."""
    answer(args, found.summary() if args.json else {}, found)


def finish(args: argparse.Namespace, found: Any) -> None:
    """Print what was found, and then save it if asked, so that a failure of either loses nothing."""
    from rpomdp.saving import saved
    from solvers.budget import Budget

    with Budget().interruptible():  # a signal that comes this late has nothing left to cut short
        try:
            report(args, found)
        finally:
            saved(found, args.out)


def note_origin(args: argparse.Namespace, model: "Model", question: dict[str, Any] | None = None) -> None:
    """Say so if POLICY is a result that was made with options whose defaults were used here."""
    from rpomdp.formats.models import options_left_out
    from rpomdp.saving import origin
    from rpomdp.text import as_options

    made = origin(args.policy)
    left_out = options_left_out(made.shaping, model.shaping)
    for name, used in (question or {}).items():
        if getattr(args, name) is None and made.question.get(name, used) != used:
            left_out[name] = made.question[name]
    if left_out:
        note(f"note: {args.policy} was made with {as_options(left_out)}, which this command leaves out")


@contextmanager
def about_model(args: argparse.Namespace) -> Iterator[None]:
    """Errors inside name the model's file, unless they name another."""
    others = tuple(f"{name}:" for option in ("policy", "out", "nature") if (name := getattr(args, option, None)))
    try:
        yield
    except InputError as error:
        if str(error).startswith(others):
            raise
        raise type(error)(f"{args.model}: {error}") from None


@contextmanager
def solving(args: argparse.Namespace) -> Iterator[Callable[..., None] | None]:
    """The `progress` for a verb that narrows bounds."""
    from rpomdp.progress import bounds_so_far

    with about_model(args):
        yield logged(bounds_so_far)


def logged(describe: Callable[..., str]) -> Callable[..., None] | None:
    """A `progress` that writes a line now and then. In a terminal it is None, and the verb shows its own line."""
    if sys.stderr is None or sys.stderr.isatty():
        return None
    started = shown = time.monotonic()

    def progress(*report: Any) -> None:
        nonlocal shown
        if time.monotonic() > shown + LOG_SECONDS:
            shown = time.monotonic()
            _log(f"{shown - started:6.0f} s  {describe(*report)}")

    return progress
