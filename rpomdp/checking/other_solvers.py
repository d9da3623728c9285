"""Ask someone else's solver, a Python function or a program, and read its answer."""

import json
import math
import os
import shlex
import subprocess
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import asdict
from decimal import Decimal
from numbers import Real
from pathlib import Path
from typing import Any

from posg.errors import InputError, at, brief
from posg.numbers import rational
from posg.question import Question
from posg.result import Result
from rpomdp.formats.files import write_document

Claimed = dict[str, float]  # some of value, lower and upper
MAX_SECONDS = 60.0  # for one call of a program


class NoAnswerError(Exception):
    """The solver declined a model, failed on it, or said something that is no answer."""


def _number(value: object) -> float:
    try:
        number = float(value if isinstance(value, Real | Decimal) and not isinstance(value, bool) else rational(value))
    except (InputError, OverflowError):
        number = math.nan
    if math.isnan(number):
        raise NoAnswerError(f"expected a number, found {brief(value)}")
    return number


def read_answer(answer: object) -> Claimed:
    """From a number, a (lower, upper) pair, a Result, or a dict with any of value, lower and upper."""
    if isinstance(answer, Result):
        answer = answer.summary()
    elif isinstance(answer, list | tuple) and len(answer) == 2:
        answer = dict(zip(("lower", "upper"), answer))
    parts = answer if isinstance(answer, Mapping) else {"value": answer}
    claimed = {name: _number(parts[name]) for name in ("value", "lower", "upper") if parts.get(name) is not None}
    if not claimed:
        raise NoAnswerError("it gave no value, lower or upper")
    return claimed


def _read_output(text: str) -> Any:
    """All of it as JSON, or else its last line, so that a program may log before it answers."""
    last = text.strip().rpartition("\n")[2].strip()
    for part in (text, last):
        try:
            return json.loads(part)
        except (ValueError, RecursionError):
            continue
    return last


def program(command: str, remaining: Callable[[], float]) -> Callable[[Mapping[str, Any], Question], Any]:
    """A solver that runs `command` once for each model, without a shell."""
    with at("the solver's command"):
        try:
            words = shlex.split(command.replace("\\", "\\\\") if os.name == "nt" else command)
        except ValueError as error:
            raise InputError(str(error).lower()) from None
        if "{model}" not in command and "{model_json}" not in command:
            raise InputError("it needs {model} or {model_json}, which stands for the model's file")

    def run(document: Mapping[str, Any], question: Question) -> Any:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            files = {"model": Path(folder, "model.toml"), "model_json": Path(folder, "model.json")}
            for path in files.values():
                write_document(path, document)
            filled = words
            for name, value in (asdict(question) | files).items():
                filled = [word.replace(f"{{{name}}}", str(value)) for word in filled]
            seconds = min(MAX_SECONDS, remaining())
            try:
                done = subprocess.run(
                    filled, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace", timeout=seconds
                )
            except subprocess.TimeoutExpired:
                raise NoAnswerError(f"it did not end within {seconds:.3g} s") from None
            except OSError as error:
                raise InputError(f"cannot run the solver {brief(words[0])}: {error.strerror}") from None
        if done.returncode:
            last = done.stderr.strip().rpartition("\n")[2][:300]
            raise NoAnswerError(f"it ended with the status {done.returncode}{': ' if last else ''}{last}")
        return _read_output(done.stdout)

    return run
