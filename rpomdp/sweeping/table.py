"""What a sweep returns, as text, CSV, JSON lines and a plot."""

import csv
import json
import re
from dataclasses import dataclass
from typing import Any

from posg.display import Displayed
from posg.numbers import Q, plain
from rpomdp.formats.files import PathLike, replacing, write_text
from rpomdp.formats.markup import checked_suffix
from rpomdp.report import UNMET
from rpomdp.sweeping.bisection import margin
from rpomdp.sweeping.grid import QUESTION, Line
from rpomdp.sweeping.solves import ANSWER, FAILED, Case, Effort, Row
from rpomdp.text import columns, printable

TABLE_SUFFIXES, PLOT_SUFFIXES = (".csv", ".jsonl", ".ndjson"), (".svg", ".png")
MAX_SHOWN, MAX_ERRORS = 200, 5


@dataclass(eq=False, repr=False)
class Sweep(Displayed):
    """`rows` has a dict for each solve, in the grid's order. With a threshold, `margins` has the answers."""

    _lines: list[Line]
    _effort: Effort
    complete: bool = False  # false while it runs, and after Ctrl-C
    solved: int = 0  # in this run
    resumed: int = 0  # taken from an earlier one

    def _row(self, line: Line, width: Q | None) -> Row:
        found, threshold = line.rows[width], self._effort.threshold
        wide = {"widening": self._effort.widening, "width": _plain(width)}
        verdict = {} if threshold is None else {"holds": found["holds"]}
        return line.label | wide | {name: found[name] for name in ANSWER} | verdict

    def _margin(self, line: Line) -> Row:
        safe, unsafe = margin({width: row["holds"] for width, row in line.rows.items()})
        errors = (row["error"] for row in line.rows.values() if row["error"])
        found = {"threshold": _plain(self._effort.threshold), "safe": _plain(safe), "unsafe": _plain(unsafe)}
        return line.label | {"widening": self._effort.widening} | found | {"error": next(errors, None)}

    @property
    def rows(self) -> list[Row]:
        return [self._row(line, width) for line in self._lines for width in sorted(line.rows)]

    @property
    def margins(self) -> list[Row]:
        """Every width up to `safe` is proved to meet the threshold, and every one from `unsafe` on to miss it."""
        return [] if self._effort.threshold is None else [self._margin(line) for line in self._lines if line.rows]

    @property
    def failures(self) -> list[Row]:
        return [row for row in self.rows if row["status"] in FAILED]

    def summary(self) -> dict[str, Any]:
        counts = {
            "complete": self.complete,
            "solved": self.solved,
            "resumed": self.resumed,
            "failed": len(self.failures),
        }
        return {"rows": self.rows} | ({} if self._effort.threshold is None else {"margins": self.margins}) | counts

    def save(self, path: PathLike) -> None:
        """Write the table as .csv or .jsonl, or the plot as .svg or .png. With a threshold the table is `margins`."""
        suffix = checked_suffix(path, TABLE_SUFFIXES + PLOT_SUFFIXES)
        if suffix in PLOT_SUFFIXES:
            from rpomdp.sweeping.plot import image

            content = image(self.rows, self.margins, suffix[1:])
            with replacing(path) as scratch:
                scratch.write_bytes(content)
            return
        table = self.margins or self.rows
        if suffix != ".csv":
            write_text(path, "".join(json.dumps(row, allow_nan=False) + "\n" for row in table))
            return
        with replacing(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file)
            writer.writerows(table[:1])
            writer.writerows([_cell(name, value) for name, value in row.items()] for row in table)

    def __str__(self) -> str:
        names = [name for name in ("model", *QUESTION) if len({line.label[name] for line in self._lines} - {None}) > 1]
        if "horizon" not in names and len({line.label["horizon"] for line in self._lines}) > 1:
            names.append("horizon")
        shared = {name: value for line in self._lines for name, value in line.label.items() if value is not None}
        fixed = ", ".join(caption(name, shared.get(name)) for name in ("model", *QUESTION) if name not in names)
        fixed = ", ".join(filter(None, (fixed, "fully observed" * self._effort.fully_observed)))
        widening, threshold = self._effort.widening, self._effort.threshold
        head, body = [name.replace("_", " ") for name in names], []
        for line in self._lines:
            label = [{"horizon": "inf"}.get(n, "-") if line.label[n] is None else str(line.label[n]) for n in names]
            if threshold is None:
                for width in sorted(line.rows):
                    body.append([*label, *[str(_plain(width))] * bool(widening), line.rows[width]["text"]])
            elif line.rows:
                found = self._margin(line)
                body.append([*label, *("-" if found[end] is None else str(found[end]) for end in ("safe", "unsafe"))])
        option = (widening or "").replace("_", "-")
        if threshold is None:
            head += [*[option] * bool(widening), "value"]
        else:
            head += [f"meets {plain(threshold)} up to {option}", "misses it from"]
        return "\n".join(
            [*[printable(fixed), ""] * bool(fixed), *columns([head, *body[:MAX_SHOWN]]), *self._notes(body)]
        )

    def _notes(self, body: list[list[str]]) -> list[str]:
        notes = [f"... and {len(body) - MAX_SHOWN:,} more rows"] * (len(body) > MAX_SHOWN)
        rows = self.rows
        if self.margins and any(row["holds"] is None and not row["error"] for row in rows):
            notes.append("At some widths the bounds lie on both sides of the threshold.")
        elif not self.margins and any(row["status"] == "bounded" for row in rows):
            notes.append(UNMET)
        cases = {line.label["model"]: line.case for line in self._lines if isinstance(line.case, Case)}
        if self._effort.widening and any(case.uncertain for case in cases.values()):
            notes.append("Entries that already vary are not widened.")
        if self._effort.widening and (idle := [name for name, case in cases.items() if not case.fixed]):
            notes.append(
                printable(
                    f"In {', '.join(idle[:MAX_ERRORS])}, no probability is left to widen: the width changes nothing."
                )
            )
        errors = dict.fromkeys(
            f"{row['model']}: {row['error'].removeprefix(row['model'] + ': ')}" for row in self.failures
        )
        notes += [printable(error) for error in list(errors)[:MAX_ERRORS]]
        notes += [f"Taken from an earlier run: {self.resumed:,} of {len(rows):,} solves."] * bool(self.resumed)
        notes += ["The sweep was stopped before its end."] * (not self.complete)
        return ["", *notes] if notes else []

    def __repr__(self) -> str:
        return f"<Sweep with {len(self.rows):,} rows>"


def caption(name: str, value: object) -> str:
    """One coordinate of the grid, in words."""
    if name == "horizon":
        return "no horizon" if value is None else f"horizon {value}"
    forms = {"stickiness": "{} stickiness", "nature_sees": "nature sees {}", "width": "width {}"}
    return str(value).replace("-", " ") if name == "order" else forms.get(name, "{}").format(value)


def _plain(number: Q | None) -> object:
    return None if number is None else plain(number)


def _cell(name: str, value: object) -> object:
    """An apostrophe keeps a spreadsheet from reading a name as a formula, also where it splits lines at semicolons."""
    if name not in ("model", "error") or not isinstance(value, str):
        return value
    return re.sub(r'(^|;)(?=[\s"]*[=+\-@＝＋－＠])', r"\1'", printable(value))
