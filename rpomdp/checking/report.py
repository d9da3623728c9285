"""What `check` returns, as text and as JSON."""

import shlex
from collections import Counter
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from posg.display import Displayed
from posg.model import Model
from posg.question import Question
from posg.writing import digest, write_model
from rpomdp.checking.searching import EVIDENCE
from rpomdp.formats.files import PathLike
from rpomdp.saving import save
from rpomdp.text import as_options, columns, printable, title
from theory_checks.cases import VERDICTS, Verdict, overall
from theory_checks.registry import Theorem
from theory_checks.running import TRAITS, Outcome

MAX_LISTED = 20  # violations that are kept with their models


class Violation(NamedTuple):
    theorem: str
    detail: str
    model: Model
    question: Question
    file: str | None


@dataclass(repr=False)
class Report(Displayed):
    """How each theorem fared, over the questions on one model or over generated models."""

    theorems: list[Theorem]
    seed: int
    tolerance: float
    model: Model | None = None
    horizon: int | None = None
    cases: int = 0
    resumed: int = 0  # of the cases, those taken from an earlier run
    journal: str | None = None  # where a run that ended early keeps its samples
    counts: Counter[tuple[str, Verdict]] = field(default_factory=Counter)
    reasons: dict[str, str] = field(default_factory=dict)  # by theorem: why its first undecided case was so
    violations: list[Violation] = field(default_factory=list)
    surveyed: int = 0
    traits: Counter[str] = field(default_factory=Counter)
    complete: bool = False  # whether every case was reached
    seconds: float = 0.0

    def add(self, found: Outcome, folder: PathLike | None) -> None:
        """Count an outcome, and save the model of a violation in `folder`."""
        for name, (verdict, detail) in found.findings.items():
            self.counts[name, verdict] += 1
            if verdict == "undecided":
                self.reasons.setdefault(name, detail)
            if verdict == "violated" and len(self.violations) < MAX_LISTED:
                file = None if folder is None else str(Path(folder, f"violation-{digest(found.model)[:12]}.toml"))
                self.violations.append(Violation(name, detail, found.model, found.question, file))
                if file:
                    save(found.model, file)
        if found.traits is not None:
            self.surveyed += 1
            self.traits.update([*found.traits, *["any of these"] * bool(found.traits)])

    @property
    def verdicts(self) -> dict[str, Verdict]:
        """A theorem has held only if no case was left undecided, or was never reached."""
        unreached: list[Verdict] = [] if self.complete else ["undecided"]
        return {
            t.name: overall(
                [v for v in VERDICTS if self.counts[t.name, v]] + ([] if t.once and self._ran(t) else unreached)
            )
            for t in self.theorems
        }

    def _ran(self, theorem: Theorem) -> bool:
        return any(self.counts[theorem.name, verdict] for verdict in VERDICTS)

    @property
    def violated(self) -> bool:
        return bool(self.violations)

    def summary(self) -> dict[str, Any]:
        theorems = [
            {part: getattr(t, part) for part in ("number", "name", "statement", "assumptions", "source")}
            | {"verdict": self.verdicts[t.name], "why_undecided": self.reasons.get(t.name)}
            | {verdict.replace(" ", "_"): self.counts[t.name, verdict] for verdict in VERDICTS}
            for t in self.theorems
        ]
        violations = [
            v._asdict() | {"model": write_model(v.model), "question": asdict(v.question)} for v in self.violations
        ]
        scope: dict[str, Any] = (
            {"horizon": self.horizon, "questions": self.cases}
            if self.model
            else {
                "samples": self.cases,
                "resumed": self.resumed,
                "non_trivial": {"surveyed": self.surveyed, **self.traits},
                "note": EVIDENCE,
            }
        )
        run = {"seed": self.seed, "tolerance": self.tolerance, "complete": self.complete, "seconds": self.seconds}
        return {"violated": self.violated, **scope, "theorems": theorems, "violations": violations, **run}

    def __repr__(self) -> str:
        return f"<Report on {self.cases:,} cases: {overall(list(self.verdicts.values()))}>"

    def __str__(self) -> str:
        if self.model:
            lines = [*title(self.model), f"Questions at horizon {self.horizon}: {self.cases}"]
        else:
            lines = [f"Generated models, from seed {self.seed}: {self.cases:,}"]
        rows = [
            [f"{t.number} {t.name}", self.verdicts[t.name], *(f"{self.counts[t.name, v]:,}" for v in VERDICTS)]
            for t in self.theorems
        ]
        lines += ["", *columns([["theorem", "verdict", *VERDICTS], *rows])]
        if self.surveyed:
            shares = [[name, f"{self.traits[name] / self.surveyed:.0%}"] for name in (*TRAITS, "any of these")]
            lines += ["", f"Shown to be non-trivial, of the first {self.surveyed:,}:", *columns(shares, "  ")]
        notes = [f"First undecided case of {name}: {printable(why)}" for name, why in self.reasons.items()]
        for name, detail, _, question, file in self.violations:
            notes.append(f"VIOLATED: {name}, at {question}: {printable(detail)}")
            if file:
                options = as_options(asdict(question) | {"seed": self.seed})
                notes.append(f"  To repeat it: rpomdp check {shlex.quote(file)} {options}")
        notes += [f"Taken from an earlier run: {self.resumed:,} of {self.cases:,} samples."] * bool(self.resumed)
        notes += [] if self.complete else ["The run ended early."]
        notes += [f"The same command goes on from {self.journal}."] * bool(self.journal)
        notes += [] if self.model else [EVIDENCE]
        return "\n".join([*lines, *[""] * bool(notes), *notes])
