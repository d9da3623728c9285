"""A sweep's values: a panel for each model, along one axis of the grid, with a curve for each question."""

import math
import textwrap
from collections.abc import Callable, Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from posg.numbers import rational
from posg.objective import OBJECTIVES
from rpomdp.pictures.charts import RED, STYLES
from rpomdp.pictures.drawing import rendered
from rpomdp.pictures.graph import INK, LINE
from rpomdp.sweeping.captions import caption, coordinate_text
from rpomdp.sweeping.grid import QUESTION
from rpomdp.sweeping.parameters import is_parameter, name_in
from rpomdp.sweeping.solves import Row
from rpomdp.text import printable

MAX_PANELS = 12
MAX_CURVES = 28
DASHES = ("-", "--", ":", "-.")
GAP_STYLE: dict[str, Any] = {"alpha": 0.3, "linewidth": 4}
GAP_LABEL = "bounds that did not meet"


def image(rows: list[Row], margins: list[Row], kind: str) -> bytes:
    """The plot as "svg", "png" or "pdf"."""
    return rendered(_SweepPlot(rows, margins).figure, kind)


class _SweepPlot:
    """`along` is the axis of the grid that runs from left to right. With none, each question is a dot."""

    def __init__(self, rows: list[Row], margins: list[Row]) -> None:
        self.rows = [row for row in rows if not row["error"]]
        self.failures = len(rows) - len(self.rows)
        self.margins = margins
        parameters = [axis for axis in rows[0] if is_parameter(axis)] if rows else []
        used = [axis for axis in (*parameters, *QUESTION, "width") if axis == "horizon" or self._values(axis) - {None}]
        self.varying = [axis for axis in used if len(self._values(axis)) > 1]
        self.fixed = [axis for axis in used if axis not in self.varying]
        longest_first = sorted(parameters, key=lambda axis: -len(self._values(axis)))
        self.along = next((axis for axis in ("width", *longest_first, "horizon") if axis in self.varying), None)
        self.all_models = list(dict.fromkeys(row["model"] for row in self.rows))
        self.all_curves = list(dict.fromkeys(map(self._curve_of, self.rows)))
        self.models = self.all_models[:MAX_PANELS]
        self.curves = self.all_curves[:MAX_CURVES]

    def _values(self, axis: str) -> set[Any]:
        return {row[axis] for row in self.rows}

    def _curve_of(self, row: Row) -> str:
        return ", ".join(caption(axis, row[axis]) for axis in self.varying if axis != self.along and axis in row)

    def figure(self) -> Figure:
        """Sizes are in inches."""
        panels = max(len(self.models), 1)
        columns = min(panels, 2 if panels in (2, 4) else 3) if self.along else 1
        rows = math.ceil(panels / columns)
        width = max(7.2, 4.2 * columns)
        longest_label = max(map(len, [*self.curves, GAP_LABEL]))
        legend_columns = max(1, int(13 * width) // (8 + longest_label))
        legend_entries = 2 + (len(self.curves) if self.along else 0)
        legend_height = 0.22 * math.ceil(legend_entries / legend_columns)
        panel_height = 3.2 if self.along else 0.9 + 0.28 * len(self.curves)

        figure = Figure((width, 0.6 + panel_height * rows + legend_height), layout="constrained")
        figure.suptitle(textwrap.fill(self._title(), int(11.5 * width)), x=0.015, ha="left", fontsize=10, color=INK)
        for number, model in enumerate(self.models, 1):
            self._draw_panel(figure.add_subplot(rows, columns, number), model)
        if handles := self._legend():
            figure.legend(handles=handles, loc="outside lower center", ncols=legend_columns, frameon=False, fontsize=9)
        return figure

    def _title(self) -> str:
        notes = []
        if self.rows and self.fixed:
            notes.append(", ".join(caption(axis, self.rows[0][axis]) for axis in self.fixed))
        if len(self.all_models) > MAX_PANELS:
            notes.append(f"the first {MAX_PANELS} of {len(self.all_models):,} models")
        if len(self.all_curves) > MAX_CURVES:
            notes.append(f"the first {MAX_CURVES} of {len(self.all_curves):,} questions")
        if self.failures:
            notes.append(f"{self.failures:,} of {self.failures + len(self.rows):,} solves failed")
        subject = "The policy's worst case" if self.rows and self.rows[0]["bounds_of"] == "policy" else "The value"
        return f"{subject}: {'; '.join(notes)}" if notes else subject

    def _draw_panel(self, axes: Axes, model: str) -> None:
        rows = [row for row in self.rows if row["model"] == model]
        label = printable(model)
        axes.set_title(label if len(label) < 40 else "…" + label[-38:], loc="left", fontsize=10, fontweight="bold")
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(color="#e6e9ed", linewidth=0.6)
        axes.tick_params(labelsize=9)
        meaning, _, _ = OBJECTIVES[rows[0]["objective"]].meaning.partition(",")
        by_curve = [[row for row in rows if self._curve_of(row) == curve] for curve in self.curves]
        if not self.along:
            axes.set(xlabel=meaning, ylim=(len(self.curves) - 0.5, -0.5))
            _draw_dots(axes, by_curve, self.curves)
            _hide_rounding(axes.xaxis, axes.set_xlim, rows)
            return
        along = rows[0]["widening"].replace("_", "-") if self.along == "width" else printable(name_in(self.along))
        axes.set(xlabel=along, ylabel=meaning)
        _draw_curves(axes, by_curve, self.along)
        for margin in self.margins:
            if self.along == "width" and margin["model"] == model and self._curve_of(margin) in self.curves:
                _draw_margin(axes, margin, self.curves.index(self._curve_of(margin)))
        _hide_rounding(axes.yaxis, axes.set_ylim, rows)

    def _legend(self) -> list[Line2D]:
        handles = []
        if self.along:
            handles += [Line2D([], [], label=name, **_style(index)) for index, name in enumerate(self.curves) if name]
        if any(row["status"] == "bounded" for row in self.rows):
            handles.append(Line2D([], [], color=LINE, label=GAP_LABEL, **GAP_STYLE))
        if self.along and any(math.isnan(_guaranteed(row)) for row in self.rows):
            handles.append(Line2D([], [], color=LINE, marker="x", linestyle="", label="no finite guarantee"))
        if self.margins:
            handles.append(Line2D([], [], color=RED, linewidth=1, label=f"threshold {self.margins[0]['threshold']}"))
        return handles


def _guaranteed(row: Row) -> float:
    """The bound that the agent's policy guarantees, or NaN if it is not finite."""
    bound = row["lower" if OBJECTIVES[row["objective"]].sign > 0 else "upper"]
    return math.nan if bound is None else float(bound)


def _hide_rounding(axis: Axis, set_limits: Callable[[float, float], object], rows: list[Row]) -> None:
    """Equal values must look equal, rather than be zoomed until the rounding shows."""
    low, high = axis.get_data_interval()
    all_zero = all(row["status"] == "optimal" and row["lower"] <= 0 <= row["upper"] for row in rows)
    size = 1.0 if all_zero else abs(low)
    if 0 <= high - low < 1e-5 * size:
        set_limits(low - 0.05 * size, high + 0.05 * size)


def _style(curve: int) -> dict[str, Any]:
    """Curves often coincide, so their marks are hollow and their dashes differ."""
    colour, marker = STYLES[curve % len(STYLES)]
    dashes = DASHES[curve % len(DASHES)]
    return {"color": colour, "marker": marker, "linestyle": dashes, "linewidth": 1.3, "markersize": 5, "mfc": "none"}


def _gaps(places: Sequence[float], rows: list[Row]) -> list[Any]:
    """The places, lower bounds and upper bounds of the rows whose bounds are finite and did not meet."""
    gaps = [(place, row["lower"], row["upper"]) for place, row in zip(places, rows) if row["status"] == "bounded"]
    return list(zip(*(gap for gap in gaps if None not in gap)))


def _draw_curves(axes: Axes, by_curve: list[list[Row]], along: str) -> None:
    places_by_coordinate = _place_coordinates(axes, [row[along] for rows in by_curve for row in rows])
    beyond = places_by_coordinate.get(None)

    def place_of(row: Row) -> float:
        return places_by_coordinate[row[along]]

    for curve, rows in enumerate(by_curve):
        rows = sorted(rows, key=place_of)
        style = _style(curve)
        places = [place_of(row) for row in rows]
        values = [_guaranteed(row) for row in rows]
        joined = sum(place != beyond for place in places)
        axes.plot(places[:joined], values[:joined], markevery=1 + joined // 40, **style)
        axes.plot(places[joined:], values[joined:], **style)
        unbounded = [place for place, value in zip(places, values) if math.isnan(value)]
        axes.plot(unbounded, [0.97] * len(unbounded), "x", color=style["color"], transform=axes.get_xaxis_transform())
        if gaps := _gaps(places, rows):
            axes.vlines(*gaps, color=style["color"], **GAP_STYLE)
    axes.ticklabel_format(axis="y", useOffset=False)


def _place_coordinates(axes: Axes, coordinates: list[Any]) -> dict[Any, float]:
    """Where each goes, with the ticks that this needs. The infinite horizon lies apart, to the right of the others."""
    listed = list(dict.fromkeys(coordinates))
    if any(isinstance(coordinate, bool) or ":" in str(coordinate) for coordinate in listed):  # they have no scale
        every = 1 + len(listed) // 12
        labels = [coordinate_text(coordinate) for coordinate in listed[::every]]
        axes.set_xticks(range(0, len(listed), every), labels, rotation=30 if len(listed) > 5 else 0)
        return {coordinate: float(place) for place, coordinate in enumerate(listed)}
    places = {coordinate: float(rational(coordinate)) for coordinate in listed if coordinate is not None}
    if all(isinstance(coordinate, int) for coordinate in places):
        first = min(places.values(), default=0.0)
        last = max(places.values(), default=0.0)
        ticks = MaxNLocator(8, integer=True).tick_values(first, last + 0.5)
        named = {float(tick): f"{tick:g}" for tick in ticks if first <= tick <= last and tick % 1 == 0}
        if None in listed:
            places[None] = last + max(1.0, (last - first) / 5)
            named[places[None]] = "none"
        axes.set_xticks(list(named), list(named.values()))
    return places


def _draw_dots(axes: Axes, by_curve: list[list[Row]], names: list[str]) -> None:
    axes.set_yticks(range(len(names)), names)
    axes.ticklabel_format(axis="x", useOffset=False)
    for curve, rows in enumerate(by_curve):
        places = [curve] * len(rows)
        axes.plot([_guaranteed(row) for row in rows], places, "o", color=_style(0)["color"])
        if gaps := _gaps(places, rows):
            axes.hlines(*gaps, color=LINE, **GAP_STYLE)


def _draw_margin(axes: Axes, margin: Row, curve: int) -> None:
    axes.axhline(float(rational(margin["threshold"])), color=RED, linewidth=1, zorder=1.9)
    if margin["safe"] is not None and margin["unsafe"] is not None:
        axes.axvline(float(rational(margin["safe"])), color=_style(curve)["color"], linewidth=0.7, zorder=1.9)
