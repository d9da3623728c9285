"""Run Graphviz. It gets a process of its own, since a layout cannot be interrupted and may take very long.

Starting that process takes ten times as long as laying out a usual graph, so it stays for the next picture.
"""

import atexit
import base64
import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from html import escape
from pathlib import Path
from typing import Literal

import matplotlib

from posg.errors import InputError, TooLargeError
from rpomdp.pictures.dot import ESCAPED_BACKSLASH, dot_source
from rpomdp.pictures.graph import Graph

MAX_SECONDS = 30.0
# Graphviz garbles backslashes in its JSON, so this stands for them there. It is not printable, so no label has it.
JSON_BACKSLASH = "\ue000"
_CHILD = Path(__file__).with_name("graphviz_child.py")


class _Graphviz:
    """A running graphviz_child.py."""

    def __init__(self) -> None:
        self._folder = tempfile.TemporaryDirectory()
        self._log = Path(self._folder.name, "errors.log")
        fonts = Path(self._folder.name, "fonts.conf")
        fonts.write_text(_font_configuration(), encoding="utf-8")
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-P", _CHILD],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                env=os.environ | {"FONTCONFIG_FILE": str(fonts)},
            )

    def draw(self, source: str, image_format: str) -> bytes | None:
        """The image, or None if the process failed or was killed at the time limit."""
        assert self.process.stdin and self.process.stdout
        watchdog = threading.Timer(MAX_SECONDS, self.process.kill)
        watchdog.start()
        try:
            self.process.stdin.write(json.dumps([source, image_format]).encode() + b"\n")
            self.process.stdin.flush()
            answer = self.process.stdout.readline()
        except BrokenPipeError:
            return None
        finally:
            watchdog.cancel()
        return base64.b64decode(answer) if answer.endswith(b"\n") else None

    def last_words(self) -> str:
        status = self.process.wait()
        cause = self._log.read_text(errors="replace").strip().rpartition("\n")[2]
        return f"(status {status}): {cause}"

    def close(self) -> None:
        self.process.kill()
        self.process.communicate()
        self._folder.cleanup()


# The processes that wait for a graph. A thread takes one out while it draws, and a fork must not share its parent's.
_idle: dict[int, _Graphviz] = {}


@atexit.register
def _close_idle() -> None:
    if graphviz := _idle.pop(os.getpid(), None):
        graphviz.close()


def drawn(graph: Graph, image_format: Literal["svg", "png", "json"]) -> bytes:
    """The laid-out graph. As JSON it is a list of drawing operations."""
    source = dot_source(graph)
    if image_format == "json":
        source = source.replace(ESCAPED_BACKSLASH, JSON_BACKSLASH)
    graphviz = _idle.pop(os.getpid(), None)
    if graphviz and graphviz.process.poll() is not None:  # as after a Ctrl-C at the prompt
        graphviz.close()
        graphviz = None
    graphviz = graphviz or _Graphviz()
    began = time.monotonic()
    try:
        image = graphviz.draw(source, image_format)
        if image is not None:
            _idle.setdefault(os.getpid(), graphviz)
            return image
        if time.monotonic() - began < MAX_SECONDS:
            raise InputError(f"Graphviz could not draw the graph {graphviz.last_words()}")
        raise TooLargeError(
            f"Graphviz did not lay out {len(graph.nodes):,} nodes and {len(graph.edges):,} arrows within "
            f"{MAX_SECONDS:g} s; lower the limit on nodes, or save the graph as .dot"
        )
    finally:
        if _idle.get(os.getpid()) is not graphviz:
            graphviz.close()


def _font_configuration() -> str:
    """The system's fonts and matplotlib's, since Graphviz brings none and a bare container has none."""
    system = os.environ.get("FONTCONFIG_FILE", "/etc/fonts/fonts.conf")
    bundled = Path(matplotlib.get_data_path(), "fonts", "ttf")
    return (
        f'<fontconfig><include ignore_missing="yes">{escape(system)}</include>'
        f"<dir>{escape(str(bundled))}</dir></fontconfig>"
    )
