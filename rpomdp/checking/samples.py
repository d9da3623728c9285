"""The samples of `check`, as jobs. Those that are finished are kept in a journal until the run is complete."""

import hashlib
import json
import os
from collections.abc import Iterator
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from posg.model import Model
from posg.question import ask
from rpomdp import __version__
from rpomdp.checking import separations  # noqa: F401 (a worker, too, must know every theorem by its name)
from rpomdp.formats.files import PathLike
from rpomdp.jobs import Failure, Runner
from rpomdp.journal import Journal
from solvers.budget import Budget, OutOfTimeError
from theory_checks import running
from theory_checks.cases import Finding
from theory_checks.registry import registered
from theory_checks.running import Options, Outcome

FEW_SAMPLES = 50  # up to here, starting workers costs about as much as it saves


def _sample(seed: int, options: Options, index: int) -> Outcome:
    return running.sample(seed, index, options)


class Samples:
    """`stand_in` takes the place of a model that is not at hand; only a violation needs its own."""

    def __init__(self, count: int, seed: int, options: Options, stand_in: Model, folder: PathLike | None) -> None:
        self.count, self.seed, self.options, self.stand_in = count, seed, options, stand_in
        self.names = [theorem.name for theorem in registered(options.theorems) if not theorem.once]
        run = [__version__, count, seed, asdict(options) | {"classes": sorted(options.classes)}]
        name = f"check-{hashlib.sha256(json.dumps(run, sort_keys=True, default=str).encode()).hexdigest()[:12]}.journal"
        # A run that finds no violation needs no folder to write to.
        path = Path(folder, name) if folder is not None and os.access(folder, os.W_OK) else None
        self.journal = Journal(path, "check", self._read)
        self.resumed = self.kept = len(self.journal.earlier)

    def _without_model(self, findings: dict[str, Finding], traits: tuple[str, ...] | None = None) -> Outcome:
        return Outcome(self.stand_in, ask(self.stand_in, 0), findings, traits)

    def _read(self, entry: dict[str, Any]) -> Outcome:
        findings = {name: Finding(*entry["findings"][name]) for name in self.names}
        if entry["key"] not in range(self.count) or not _worth_keeping(findings):
            raise ValueError
        return self._without_model(findings, None if entry["traits"] is None else tuple(entry["traits"]))

    def _finished(self, runner: Runner, budget: Budget) -> Iterator[tuple[Any, Outcome]]:
        yield from self.journal.earlier.items()
        missing = (index for index in range(self.count) if index not in self.journal.earlier)
        for index, found in runner.run(partial(_sample, self.seed, self.options), missing, budget.check):
            if isinstance(found, Failure):
                lost = Finding("undecided", f"sample {index} could not be run: {found.message}")
                found = self._without_model(dict.fromkeys(self.names, lost))
            elif _worth_keeping(found.findings):
                self.journal.add(index, {"findings": found.findings, "traits": found.traits})
                self.kept += 1
            yield index, found

    def outcomes(self, runner: Runner, budget: Budget) -> Iterator[Outcome]:
        """In the order of their numbers, so that a report does not depend on where and when they ran."""
        early, due = dict[int, Outcome](), 0
        try:
            for index, found in self._finished(runner, budget):
                early[index] = found
                while due in early:
                    yield early.pop(due)
                    due += 1
        except (KeyboardInterrupt, OutOfTimeError):
            yield from (early[index] for index in sorted(early))  # one of them may be a violation
            raise

    def close(self, complete: bool) -> str | None:
        """Returns the journal's name if it stays. After a complete run it goes, so the next one checks afresh."""
        if complete or not self.kept:
            self.journal.remove()
            return None
        return str(self.journal.path) if self.journal.path else None


def _worth_keeping(findings: dict[str, Finding]) -> bool:
    """A violation is run again, which brings back its model."""
    return all(finding.verdict in ("held", "undecided", "not applicable") for finding in findings.values())
