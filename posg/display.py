"""Lets the objects show themselves, although the code that draws them lives in the front door."""

import sys
from collections.abc import Callable
from typing import Any

renderers: dict[str, Callable[[Any], str]] = {}  # "text" and "html", filled by `import rpomdp`


def is_watched() -> bool:
    """Whether a person sees what this process shows."""
    return "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())


class Displayed:
    def __str__(self) -> str:
        return renderers.get("text", repr)(self)

    def _repr_html_(self) -> str | None:
        return renderers["html"](self) if "html" in renderers else None
