"""A script that draws graphs. Each line of input is [DOT, format] in JSON, and its answer a line of base64."""

import base64
import json
import math
import sys

import pygraphviz

POINTS_PER_INCH = 72
DOTS_PER_INCH = 150  # of a PNG, unless it would then pass one of these limits
MAX_PIXELS = 60e6
MAX_SIDE = 30_000


def _resolution(graph: pygraphviz.AGraph) -> float:
    _, _, width, height = (float(points) / POINTS_PER_INCH for points in graph.graph_attr["bb"].split(","))
    return min(DOTS_PER_INCH, math.sqrt(MAX_PIXELS / (width * height)), MAX_SIDE / max(width, height))


def _drawn(source: str, image_format: str) -> bytes:
    graph = pygraphviz.AGraph(string=source)
    graph.layout("dot")
    if image_format == "png":
        graph.graph_attr["dpi"] = _resolution(graph)
    return graph.draw(format=image_format)


if __name__ == "__main__":
    for request in sys.stdin.buffer:
        print(base64.b64encode(_drawn(*json.loads(request))).decode(), flush=True)
