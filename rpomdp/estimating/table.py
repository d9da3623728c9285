"""Read a CSV table of observed transitions. No column that could hold their counts is passed over."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from operator import itemgetter

from posg.errors import InputError, at, brief, unknown
from posg.numbers import rational
from rpomdp.estimating.names import loose_spelling

MAX_TITLE_LINES = 100
DELIMITERS = ",;\t|"
NO_COUNT_COLUMN = "none"  # as `count_column`: each row is one transition

# Headings are compared without case, spaces and punctuation. The first of each kind wins over the others.
NAME_HEADINGS = {
    "state": ("state", "states", "s", "from", "fromstate", "currentstate", "source"),
    "action": ("action", "actions", "a"),
    "next_state": ("nextstate", "nextstates", "statenext", "next", "s'", "to", "tostate", "successor", "target"),
}
COUNT_HEADINGS = ("count", "counts", "frequency", "freq", "occurrences")
# These mean counts in a table that lists each transition once. In a log they could be times, readings or run numbers.
TALLY_HEADINGS = ("n", "times", "observed", "observations", "trials", "runs", "samples", "visits")
# These hold no counts in a log, in which transitions repeat.
LOG_HEADINGS = re.compile(
    r"t|r|id|row|index|date|time|timestamp|timestep|reward|cost|done|seed|observation|(step|episode|run|trial)(id)?"
)
_NUMBER = re.compile(r"[~≈+'x×]?\s*[.,]?\d[\d.,'’_\s]*(e[-+]?\d+)?\s*(x|×|k|%|times)?", re.IGNORECASE)
_NEGATIVE = re.compile(r"[-−]\.?\d")

Transition = tuple[str, str, str]  # a state, an action and a next state, as they are spelt


@dataclass(slots=True)
class Tally:
    line: int  # the first on which the transition stands
    total: int


def read_table(text: str, count_column: str | None = None) -> dict[Transition, Tally]:
    """How often each transition was observed. `count_column` is the heading of the counts, or "none"."""
    table = _TransitionTable(text)
    column = table.find_counts() if count_column is None else table.named_column(count_column)
    tallies: dict[Transition, Tally] = {}
    for line, tally, cells in table.rows(tallies):
        try:
            tally.total += 1 if column is None else table.count(cells, column)
        except InputError as error:
            raise InputError(f"line {line}: {error}") from None
    return tallies


class _TransitionTable:
    def __init__(self, text: str) -> None:
        self.text = text
        self.header_line, self.delimiter, self.header = _find_header(text)
        self.headings = [_heading(cell) for cell in self.header]
        with at(f"line {self.header_line}"):
            self.name_columns = [self._only_column(part, spellings) for part, spellings in NAME_HEADINGS.items()]
        self.other_columns = [column for column in range(len(self.header)) if column not in self.name_columns]
        # Delimiters at the end of the header make no columns.
        self.width = 1 + max(column for column, cell in enumerate(self.header) if cell.strip())

    def _only_column(self, part: str, spellings: tuple[str, ...]) -> int:
        columns = _columns(self.headings, spellings)
        if len(columns) > 1:
            raise InputError(f"more than one column could be {part!r}")
        return columns[0]

    def rows(self, tallies: dict[Transition, Tally]) -> Iterator[tuple[int, Tally, list[str]]]:
        """The line, the tally and all cells of each row that holds a transition. A new one enters `tallies` with 0."""
        body = islice(io.StringIO(self.text), self.header_line, None)
        reader = csv.reader(body, delimiter=self.delimiter, skipinitialspace=True, strict=True)
        transition_of = itemgetter(*self.name_columns)
        usual_length = self.width if self.width == len(self.header) else None  # such a row needs no closer look
        line = self.header_line + 1  # where the row in hand begins
        try:
            for cells in reader:
                if len(cells) != usual_length:
                    self._fit_to_header(cells)
                transition = transition_of(cells)
                tally = tallies.get(transition)
                if tally is None and self._is_transition(cells, transition):
                    tally = tallies[transition] = Tally(line, 0)
                if tally is not None:
                    yield line, tally, cells
                line = self.header_line + reader.line_num + 1
        except csv.Error as error:
            raise InputError(f"line {line}: not valid CSV: {error}; check its quotes") from None
        except InputError as error:
            raise InputError(f"line {line}: {error}") from None

    def _fit_to_header(self, cells: list[str]) -> None:
        if any(cell.strip() for cell in cells[self.width :]):
            raise InputError("it has more cells than the header; put a cell with a comma in quotes")
        cells += [""] * (len(self.header) - len(cells))

    def _is_transition(self, cells: list[str], names: Transition) -> bool:
        """Not so an empty row, a comment, a total, or the header again where files were joined."""
        missing = [part for part, name in zip(NAME_HEADINGS, names) if not name.strip()]
        if not missing:
            return [_heading(cell) for cell in cells] != self.headings
        filled = [cell.strip() for cell in cells if cell.strip()]
        if not filled or (len(filled) == 1 and filled[0].startswith("#")):
            return False
        if _heading(filled[0]) in ("total", "sum", "grandtotal") and len(missing) > 1:
            return False
        raise InputError(f"{brief(' '.join(filled))} has no {missing[0]}; fill it in, or start a note with #")

    def named_column(self, heading: str) -> int | None:
        """The column that the user says has the counts."""
        if heading == NO_COUNT_COLUMN:
            return None
        columns = [column for column in self.other_columns if self.headings[column] == _heading(heading)]
        if not columns:
            raise unknown("count column", heading, (self.header[column] for column in self.other_columns))
        if len(columns) > 1:
            raise InputError(f"line {self.header_line}: more than one column is headed {brief(heading)}")
        return columns[0]

    def find_counts(self) -> int | None:
        """The column with the counts, or None if each row is one transition. If that is in doubt, the user must say."""
        counts = None
        if _columns(self.headings, COUNT_HEADINGS):
            with at(f"line {self.header_line}"):
                counts = self._only_column("count", COUNT_HEADINGS)
            if self.headings[counts] in ("count", "counts"):
                return counts
        numeric, is_log = self._survey([column for column in self.other_columns if column != counts])
        if is_log:
            numeric = {column: line for column, line in numeric.items() if not self._is_logged(column)}
        tallies = [column for column in self.other_columns if self.headings[column] in TALLY_HEADINGS]
        if counts is None and not is_log and len(tallies) == 1 and tallies[0] in numeric:
            counts = tallies[0]
            del numeric[counts]
        if numeric:
            column = min(numeric)
            heading = self.header[column].strip()
            raise InputError(
                f"line {numeric[column]}: the column {brief(heading)} holds numbers, which could be counts; head the "
                f"counts 'count', or name them with --count-column ('{NO_COUNT_COLUMN}' if each row counts once)"
            )
        return counts

    def _survey(self, columns: list[int]) -> tuple[dict[int, int], bool]:
        """Those of `columns` that could be counts, each with a line that shows it; and whether a transition repeats."""
        if not columns:
            return {}, False
        numeric: dict[int, int] = {}
        signed = set()
        transitions: dict[Transition, Tally] = {}
        rows = 0
        is_index = self.headings[0] in ("", "unnamed0")  # as pandas and R write it, if it numbers the rows
        for line, _, cells in self.rows(transitions):
            is_index = is_index and cells[0].strip() in (str(rows), str(rows + 1))
            rows += 1
            for column in columns:
                if column not in numeric and _NUMBER.fullmatch(cells[column].strip()):
                    numeric[column] = line
                elif _NEGATIVE.match(cells[column]) and self._is_logged(column):
                    signed.add(column)
        harmless = signed | {0} if is_index else signed
        distinct = {tuple(map(loose_spelling, transition)) for transition in transitions}
        return {column: line for column, line in numeric.items() if column not in harmless}, len(distinct) < rows

    def _is_logged(self, column: int) -> bool:
        return bool(LOG_HEADINGS.fullmatch(self.headings[column]))

    def count(self, cells: list[str], column: int) -> int:
        """The count in a row."""
        text = cells[column].strip()
        # A row may leave out its last cells. If one of those is optional, an unquoted 1,800 fits the header.
        if self.delimiter == "," and column < self.other_columns[-1]:
            joined = f"{text},{cells[column + 1].strip()}"
            if re.fullmatch(r"[1-9][0-9]{0,2},[0-9]{3}", joined):
                raise InputError(
                    f"{joined} could be one count or two cells; write a count with digits alone, "
                    "or make the counts the last column"
                )
        return _whole_number(text, self.delimiter)


def _heading(cell: str) -> str:
    return re.sub(r"[^\w']|_", "", cell.casefold().replace("′", "'").replace("’", "'"))


def _columns(headings: list[str], spellings: tuple[str, ...]) -> list[int]:
    """The columns with the first spelling, or else those with any."""
    preferred = [column for column, heading in enumerate(headings) if heading == spellings[0]]
    return preferred or [column for column, heading in enumerate(headings) if heading in spellings]


def _find_header(text: str) -> tuple[int, str, list[str]]:
    """The first line that names the three columns: its number, its delimiter and its cells."""
    if not text.strip():
        raise InputError("the file is empty")
    cause = "there is no header"
    fewest_missing = len(NAME_HEADINGS)
    for number, line in enumerate(islice(io.StringIO(text), MAX_TITLE_LINES), 1):
        with suppress(csv.Error):  # a title
            delimiter = csv.Sniffer().sniff(line[:1000], DELIMITERS).delimiter
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            headings = [_heading(cell) for cell in cells]
            missing = [part for part, spellings in NAME_HEADINGS.items() if not _columns(headings, spellings)]
            if not missing:
                return number, delimiter, cells
            if len(missing) < fewest_missing:
                fewest_missing = len(missing)
                cause = f"line {number}: there is no column {missing[0]!r}"
    raise InputError(
        f"{cause}; one of the first {MAX_TITLE_LINES} lines must name the columns state, action, next_state and "
        "optionally count, with commas, semicolons or tabs between them"
    )


def _whole_number(text: str, delimiter: str) -> int:
    """A count as a spreadsheet may show it. Where that could mean two numbers, it is refused."""
    if text.isdecimal() and len(text) < 20:
        return int(text)
    if not text:
        raise InputError("the count is missing")
    if grouped := re.fullmatch(r"[1-9][0-9]{0,2}([,.'’_\s])[0-9]{3}(\1[0-9]{3})*", text):
        separator, further_groups = grouped.groups()
        # Between commas, a comma is no decimal mark in "1,000"; elsewhere it may be, and a point always may.
        could_be_decimal = separator == "." or (separator == "," and delimiter != ",")
        if could_be_decimal and not further_groups:
            raise InputError(f"the count {text!r} could have decimals or thousands; write it with digits alone")
        text = text.replace(separator, "")
    scientific = re.fullmatch(r"[0-9][.,](?P<decimals>[0-9]+)E\+(?P<exponent>[0-9]{1,3})", text)
    if scientific and len(scientific["decimals"]) < int(scientific["exponent"]):
        raise InputError(f"the count {text!r} may have lost digits in a spreadsheet; write it in full")
    with suppress(InputError):
        number = rational(text.replace(",", "."))
        if number >= 0 and number.denominator == 1:
            return int(number)
    raise InputError(f"a count must be a whole number, 0 or more, not {brief(text)}")
