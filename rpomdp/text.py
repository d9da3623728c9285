"""Plain text for the terminal."""

import shlex
from collections.abc import Mapping, Sequence
from typing import Any

from posg.model import Model


def printable(text: str) -> str:
    """A name must not steer the terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def title(model: Model) -> list[str]:
    return [printable(model.name)] if model.name else []


def as_options(keywords: Mapping[str, Any]) -> str:
    """Parts of a question, or what shaped a model, as they are typed in a command."""
    words = []
    for name, value in keywords.items():
        option = "--" + name.replace("_", "-")
        if name == "scenarios" and isinstance(value, list):  # a result holds the models, not their files' names
            words += ["--scenario", "..."] * len(value)
        elif name in ("constants", "variables") and isinstance(value, Mapping):
            ranges = {item: x if isinstance(x, list) else [x] for item, x in value.items()}
            pairs = (f"{item}={':'.join(dict.fromkeys(map(str, ends))).lower()}" for item, ends in ranges.items())
            words += ["--const" if name == "constants" else "--variable", ",".join(pairs)]
        else:
            words += [option, "inf" if value is None else str(value)]
    return printable(shlex.join(words))


def columns(rows: Sequence[Sequence[str]], indent: str = "") -> list[str]:
    rows = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows)]
    return [indent + "  ".join(cell.ljust(width) for cell, width in zip(row, widths)).rstrip() for row in rows]
