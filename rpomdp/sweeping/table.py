"""What a sweep returns, as text, CSV, JSON lines, LaTeX and a plot."""

import json
import math
from dataclasses import dataclass
from typing import Any

from posg.display import Displayed
from posg.numbers import Q, plain
from posg.objective import OBJECTIVES
from rpomdp.figures import Answer, figures
from rpomdp.formats.files import PathLike, replacing, write_text
from rpomdp.formats.markup import checked_suffix, latex
from rpomdp.formats.tables import latex_figure, latex_table, write_csv
from rpomdp.report import UNMET, tolerance_phrase
from rpomdp.sweeping.bisection import margin
from rpomdp.sweeping.captions import caption, coordinate_text
from rpomdp.sweeping.grid import QUESTION, SweepLine
from rpomdp.sweeping.lending import bounds_in
from rpomdp.sweeping.parameters import is_parameter, name_in
from rpomdp.sweeping.solves import ANSWER, FAILED, Row, SweepCase, SweepSettings
from rpomdp.text import as_options, columns, printable

TABLE_SUFFIXES = (".csv", ".jsonl", ".ndjson", ".tex")
PLOT_SUFFIXES = (".svg", ".png", ".pdf")
MAX_SHOWN = 200  # rows of the text
MAX_NOTES = 5  # of each kind


@dataclass(eq=False, repr=False)
class Sweep(Displayed):
    """What `sweep` returns. It prints as a table.

    Attributes:
        complete: False while the sweep runs, and after Ctrl-C or SIGTERM.
        solved: The number of rows that this run solved.
        resumed: The number that it took from an earlier one.

    Examples:
        >>> import rpomdp
        >>> table = rpomdp.sweep("tiger", [1, 2], workers=0)
        >>> table.complete, len(table.rows), table.failures
        (True, 2, [])
    """

    _lines: list[SweepLine]
    _settings: SweepSettings
    complete: bool = False
    solved: int = 0
    resumed: int = 0

    @property
    def rows(self) -> list[Row]:
        """A dict for each solve, in the grid's order."""
        return [self._row(line, width) for line, width in self._places()]

    @property
    def margins(self) -> list[Row]:
        """Every width up to `safe` is proved to meet the threshold, and every one from `unsafe` on to miss it."""
        if self._settings.threshold is None:
            return []
        return [self._margin(line) for line in self._lines if line.rows]

    @property
    def failures(self) -> list[Row]:
        """The rows that have an `error` in place of an answer."""
        return [row for row in self.rows if row["status"] in FAILED]

    def summary(self) -> dict[str, Any]:
        """The sweep as `--json` prints it."""
        summary: dict[str, Any] = {"rows": self.rows}
        if self._settings.threshold is not None:
            summary["margins"] = self.margins
        return summary | {
            "options": self._options(),
            "complete": self.complete,
            "solved": self.solved,
            "resumed": self.resumed,
            "failed": len(self.failures),
        }

    def save(self, path: PathLike) -> None:
        """Write the table as .csv, .jsonl or .tex, or the plot as .svg, .png or .pdf.

        With a threshold the table is `margins`.
        """
        suffix = checked_suffix(path, TABLE_SUFFIXES + PLOT_SUFFIXES)
        if suffix in PLOT_SUFFIXES:
            from rpomdp.sweeping.plot import image  # loads matplotlib

            content = image(self.rows, self.margins, suffix[1:])
            with replacing(path) as scratch:
                scratch.write_bytes(content)
        elif suffix == ".csv":
            write_csv(path, self.margins or self.rows, texts=("model", "error", "stopped"))
        elif suffix == ".tex":
            write_text(path, self.latex())
        else:
            write_text(path, "".join(json.dumps(row, allow_nan=False) + "\n" for row in self.margins or self.rows))

    def latex(self) -> str:
        """The printed table in full, as a table environment or, past 40 rows, a longtable."""
        varying = self._varying()
        head, *body = self._table(varying, limit=None)
        is_number = [axis == "horizon" or is_parameter(axis) for axis in varying]
        is_number += [True] * (len(head) - len(varying))
        rows = [[_latex_cell(cell, numeric) for cell, numeric in zip(row, is_number)] for row in body]
        alignment = "".join("r" if numeric else "l" for numeric in is_number)
        heading = self._heading(varying)
        objectives = {OBJECTIVES[row["objective"]].meaning for row in self.rows if row["objective"]}
        subject = objectives.pop().capitalize() if len(objectives) == 1 else "Values"
        sentences = [f"{subject}: {heading}." if heading else f"{subject}.", *self._caveats()]
        return latex_table(head, rows, alignment, " ".join(sentences))

    def __repr__(self) -> str:
        return f"<Sweep with {len(self.rows):,} rows>"

    def __str__(self) -> str:
        varying = self._varying()
        head, *body = self._table(varying, MAX_SHOWN)
        lines = columns([head, *body[:MAX_SHOWN]])
        if heading := self._heading(varying):
            lines = [printable(heading), "", *lines]
        notes = self._notes()
        if len(body) > MAX_SHOWN:
            notes.insert(0, f"... and {len(body) - MAX_SHOWN:,} more rows")
        return "\n".join([*lines, "", *notes] if notes else lines)

    def _places(self) -> list[tuple[SweepLine, Q | None]]:
        return [(line, width) for line in self._lines for width in sorted(line.rows)]

    def _row(self, line: SweepLine, width: Q | None) -> Row:
        solved = line.rows[width]
        row = line.label | {"widening": self._settings.widening, "width": _plain(width)}
        row |= {name: solved[name] for name in ANSWER}
        return row if self._settings.threshold is None else row | {"holds": solved["holds"]}

    def _margin(self, line: SweepLine) -> Row:
        safe, unsafe = margin(line.verdicts())
        return line.label | {
            "widening": self._settings.widening,
            **({"widen_per": self._settings.widen_per} if self._settings.widen_per else {}),
            "threshold": _plain(self._settings.threshold),
            "safe": _plain(safe),
            "unsafe": _plain(unsafe),
            "error": next((row["error"] for row in line.rows.values() if row["error"]), None),
        }

    def _cases(self) -> dict[str, SweepCase]:
        """One for each model that could be read."""
        return {line.label["model"]: line.case for line in self._lines if isinstance(line.case, SweepCase)}

    def _options(self) -> dict[str, Any]:
        """By model, the options that shaped it before any widening."""
        return {line.label["model"]: line.options for line in self._lines if line.options}

    def _varying(self) -> list[str]:
        """The axes that get a column. All lines have the same axes."""
        return [axis for axis in self._lines[0].label if self._varies(axis)]

    def _varies(self, axis: str) -> bool:
        values = {line.label[axis] for line in self._lines}
        # For a horizon, None is a value. Elsewhere it is the default of a line that failed.
        return len(values if axis == "horizon" else values - {None}) > 1

    def _heading(self, varying: list[str]) -> str:
        """All that the rows have in common."""
        shared = {axis: value for line in self._lines for axis, value in line.label.items() if value is not None}
        parts = [caption(axis, shared.get(axis)) for axis in ("model", *QUESTION) if axis not in varying]
        if self._settings.fully_observed:
            parts.append("fully observed")
        options = {as_options(line.options) for line in self._lines if isinstance(line.case, SweepCase)}
        if len(options) == 1:
            parts += options
        parts.append(tolerance_phrase(self._settings.tolerance))
        return ", ".join(filter(None, parts))

    def _table(self, varying: list[str], limit: int | None) -> list[list[str]]:
        """The head and the rows, of which only the first `limit` need have their values."""
        return self._value_table(varying, limit) if self._settings.threshold is None else self._margin_table(varying)

    def _value_table(self, varying: list[str], limit: int | None) -> list[list[str]]:
        places = self._places()
        shown = [line.rows[width] for line, width in places[:limit]]
        texts = iter(figures([_answer(row) for row in shown if row["status"] not in FAILED]))
        evaluated = any(case.policy is not None for case in self._cases().values())
        widening = [self._widening_option()] if self._settings.widening else []
        table = [[*_titles(varying), *widening, "worst case" if evaluated else "value"]]
        for line, width in places:
            status = line.rows[width]["status"]
            widths = [str(_plain(width))] if widening else []
            table.append([*_labels(line, varying), *widths, status if status in FAILED else next(texts, "")])
        return table

    def _margin_table(self, varying: list[str]) -> list[list[str]]:
        meets = f"meets {_plain(self._settings.threshold)} up to {self._widening_option()}"
        table = [[*_titles(varying), meets, "misses it from"]]
        for line in self._lines:
            if line.rows:
                ends = ["-" if end is None else str(plain(end)) for end in margin(line.verdicts())]
                table.append([*_labels(line, varying), *ends])
        return table

    def _widening_option(self) -> str:
        return (self._settings.widening or "").replace("_", "-")

    def _caveats(self) -> list[str]:
        """What a reader of the table alone must know."""
        rows = self.rows
        notes = []
        if self._settings.threshold is not None:
            if any(row["holds"] is None and not row["error"] for row in rows):
                notes.append("At some widths the bounds lie on both sides of the threshold.")
        elif any(row["status"] == "bounded" for row in rows):
            notes.append(UNMET)
        if not self.complete:
            notes.append("The sweep was stopped before its end.")
        return notes

    def _notes(self) -> list[str]:
        rows = self.rows
        notes = self._caveats()
        notes += list(dict.fromkeys(row["stopped"] for row in rows if row["stopped"]))[:MAX_NOTES]
        if self._settings.widening:
            notes += self._widening_notes()
        errors = (f"{row['model']}: {row['error'].removeprefix(row['model'] + ': ')}" for row in self.failures)
        notes += list(dict.fromkeys(errors))[:MAX_NOTES]
        if self.resumed:
            notes.append(f"Taken from an earlier run: {self.resumed:,} of {len(rows):,} solves.")
        return [printable(note) for note in notes]

    def _widening_notes(self) -> list[str]:
        cases = self._cases()
        notes = []
        if any(case.is_uncertain for case in cases.values()):
            notes.append("Entries that already vary are not widened.")
        if self._settings.widen_per == "state":
            notes.append("The width is a budget for each state.")
        if unchanged := [name for name, case in cases.items() if not case.can_widen]:
            names = ", ".join(unchanged[:MAX_NOTES])
            notes.append(f"In {names}, no probability is left to widen: the width changes nothing.")
        return notes


def _titles(axes: list[str]) -> list[str]:
    return [name_in(axis) if is_parameter(axis) else axis.replace("_", " ") for axis in axes]


def _latex_cell(cell: str, numeric: bool) -> str:
    is_word = cell in (*FAILED, "true", "false", "-")
    return latex_figure(cell) if numeric and not is_word else latex(cell)


def _labels(line: SweepLine, axes: list[str]) -> list[str]:
    def label(axis: str) -> str:
        if line.label[axis] is not None:
            return coordinate_text(line.label[axis]) if is_parameter(axis) else str(line.label[axis])
        return "inf" if axis == "horizon" else "-"

    return [label(axis) for axis in axes]


def _answer(row: Row) -> Answer:
    lower, upper = (Q(end) if math.isfinite(end) else end for end in bounds_in(row))
    exact = None if row["exact"] is None else Q(row["exact"])
    return Answer(lower, upper, row["status"], exact, row["accuracy"])


def _plain(number: Q | None) -> object:
    return None if number is None else plain(number)
