"""Write generated models with their certified answers, for the tests of other programs."""

from contextlib import suppress
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import Any

from posg.errors import InputError
from posg.question import ask
from posg.result import DEFAULT_TOLERANCE
from posg.writing import digest
from rpomdp.checking.searching import PLAIN, Names, budget_for, needing, solved
from rpomdp.formats.files import PathLike, write_document
from rpomdp.saving import save
from theory_checks.classes import with_defaults
from theory_checks.search import generated


def corpus(
    folder: PathLike,
    *,
    classes: Names = (),
    horizon: int | None = None,
    stickiness: str | None = None,
    order: str | None = None,
    nature_sees: str | None = None,
    samples: int = 100,
    seed: int = 0,
    tolerance: float = DEFAULT_TOLERANCE,
    time_limit: float | None = None,
) -> list[dict[str, Any]]:
    """Fill a new or empty folder with different models, their certificates, and an index.json of the answers.

    Returns the index's cases. A model whose bounds do not meet is left out, and another is drawn.
    """
    budget = budget_for(tolerance, time_limit, samples=samples, seed=seed, horizon=horizon)
    chosen = with_defaults(needing(classes, (stickiness, order, nature_sees)), *PLAIN)
    ask(next(generated(seed, chosen, horizon))[0], horizon or 0, stickiness, order, nature_sees)
    try:
        Path(folder).mkdir(parents=True, exist_ok=True)
        if any(Path(folder).iterdir()):
            raise InputError(f"{folder}: the folder is not empty")
    except OSError as error:
        raise InputError(f"{folder}: cannot make the folder: {error.strerror}") from None
    cases: dict[str, dict[str, Any]] = {}
    with suppress(KeyboardInterrupt):
        for model, steps in islice(generated(seed, chosen, horizon), 10 * samples):
            if len(cases) == samples or budget.expired:
                break
            if digest(model) in cases:
                continue
            question = ask(model, steps, stickiness, order, nature_sees)
            result = solved(model, question, budget)
            if result.status == "optimal":
                exact = solved(model, question, budget, exact=True)
                result, name = result if exact.exact is None else exact, f"{len(cases):04}"
                files = {"model": f"{name}.toml", "certificate": f"{name}.result.json"}
                save(model, Path(folder, files["model"]))
                save(result, Path(folder, files["certificate"]))
                answer = {part: getattr(result, part) for part in ("lower", "upper", "value")}
                cases[digest(model)] = files | asdict(question) | answer | {"exact": result.summary()["exact"]}
    index = {"format": 1, "kind": "corpus", "classes": sorted(chosen), "seed": seed, "cases": list(cases.values())}
    write_document(Path(folder, "index.json"), index)
    return list(cases.values())
