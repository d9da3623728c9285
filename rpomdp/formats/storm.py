"""Read PRISM and DRN files: Storm builds the states, and a property says what the agent wants."""

import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from posg.documents import known_keys
from posg.errors import InputError, at, brief, missing_extra, unknown
from posg.model import Model
from posg.reading import MAX_STATES, read_model
from rpomdp.formats.drn import NOTE, NOTE_KEYS
from rpomdp.formats.storm_model import Aim, StormModel

MAX_STORM_BYTES = 6 * 2**30
_PROPERTY = re.compile(
    r'\s*([PR])\s*(?:\{\s*"(\w*)"\s*\})?\s*(min|max)(min|max)?\s*=\s*\?\s*\[(?:\s*F\b|([^;\[\]]*?)\bU\b)([^;\[\]]+)\][\s;]*'
)
_LITERAL = re.compile(r'\s*(!?)\s*"([^"]*)"\s*')
_INTERVAL = re.compile(r"(->|\+)\s*\[")


class _Property(NamedTuple):
    objective: str
    rewards: str | None  # the name of the reward structure
    safe: str | None
    target: str


def read_storm(text: str, name: str, drn: bool, shaping: Mapping[str, Any]) -> Model:
    if find_spec("stormpy") is None:
        raise missing_extra("a PRISM or DRN file", "storm")
    note = _note(text) if drn else {}
    text = re.sub(r"//.*", "", text)
    constants, variables = shaping.get("constants", {}), shaping.get("variables", {})
    if both := set(constants) & set(variables):
        raise InputError(f"{min(both)!r} is given both as a constant and as a variable")
    asked = _property(shaping["property"]) if "property" in shaping else None
    if drn:
        text, intervals = _prepared_drn(text, [*constants, *variables])
        variables = variables | {name: [value, value] for name, value in constants.items()}
    else:
        text, asked = _prepared_prism(text, [*constants, *variables], asked)
        intervals = bool(_INTERVAL.search(text))
    if intervals and variables:
        raise InputError(f"Storm cannot mix intervals with variables; give --const {min(variables)}=VALUE")
    given = ",".join(f"{name}={str(value).lower()}" for name, value in constants.items())
    request = {"drn": drn, "intervals": intervals, "constants": given, "parameters": list(variables)}
    built = StormModel(_build(text, request), variables)
    if asked:
        aim = _aim(built, asked)
    elif note:
        goal, ends = (frozenset(built.labels.get(label, ())) for label in ("goal", "end"))
        rewards = next(iter(built.rewards), None)
        aim = Aim(note.get("objective", "reward"), rewards, goal, ends)
    else:
        label = min(set(built.labels) - {"init", "deadlock", "out_of_bounds"}, default="goal")
        raise InputError(f"say what the agent wants with --property, as in 'Pmax=? [F \"{label}\"]'")
    document = built.document(aim, bool(note.get("drawn_start")), "public" if note.get("public") else "agent")
    return read_model(document | {"name": name, "discount": note.get("discount", 1), "variables": variables})


def _note(text: str) -> Mapping[str, Any]:
    """What a DRN file that we wrote says in a comment, since the format has no place for it."""
    found = re.search(rf"^{NOTE}(.{{0,5000}})$", text, re.MULTILINE)
    with at(f"the comment '{NOTE}'"):
        try:
            note = known_keys(json.loads(found[1]) if found else {}, NOTE_KEYS)
        except (json.JSONDecodeError, RecursionError):
            raise InputError("it is not valid JSON") from None
        if note.get("format", 1) != 1:
            raise InputError("this version of rpomdp reads format 1")
        return note


def _property(text: str) -> _Property:
    found = _PROPERTY.fullmatch(text.translate(str.maketrans("“”", '""'))) if len(text) <= 2000 else None
    if not found or re.match(r"\s*[<>=]", found[6]) or (found[1] == "R" and found[5]) or (found[1] == "P" and found[2]):
        raise InputError(
            f"property: expected Pmax, Pmin, Rmax or Rmin as in 'Rmin=? [F \"goal\"]', found {brief(text)}"
        )
    letter, rewards, agent, nature, safe, target = found.groups()
    if nature == agent:
        raise InputError(f"property: nature always opposes the agent, so {letter}{agent}{nature} cannot be asked")
    objective = {"Pmax": "reach", "Pmin": "avoid", "Rmax": "reward", "Rmin": "cost"}[letter + agent]
    return _Property(objective, rewards, safe, target)


def _prepared_drn(text: str, given: list[str]) -> tuple[str, bool]:
    found = re.search(r"^@parameters[ \t]*\n([^@\n]*)", text, re.MULTILINE)
    parameters = found[1].split() if found else []
    for name in given:
        if name not in parameters:
            raise unknown("parameter", name, parameters)
    for name in parameters:
        if name not in given:
            raise InputError(f"the parameter {name!r} has no range; give --variable {name}=LOW:HIGH")
    # Storm wants tabs for indents, and takes no other spacing.
    lines = (" ".join(line.split()) for line in text.split("\n"))
    text = "\n".join("\t" * (line.startswith("action") + 2 * bool(re.match(r"\d+ ?:", line))) + line for line in lines)
    if "@nr_choices" not in text:  # older files lack it, and Storm needs it to keep the action labels
        text = text.replace("@model", f"@nr_choices\n{text.count(chr(9) + 'action')}\n@model", 1)
    return text + "\n", bool(re.search(r": ?\[|^@value_type:.*interval", text, re.MULTILINE))


def _prepared_prism(text: str, given: list[str], asked: _Property | None) -> tuple[str, _Property | None]:
    """Clear the constants that are given anew, and make a label of each expression in the property."""
    declaration = re.compile(r"(\bconst\s+(?:(?:int|double|bool)\s+)?(\w+))([^;]{0,10000});")
    declared = [found[2] for found in declaration.finditer(text)]
    for name in given:
        if name not in declared:
            raise unknown("constant", name, declared)
    text = declaration.sub(lambda c: c[1] + ";" + "\n" * c[3].count("\n") if c[2] in given else c[0], text)
    # PRISM takes the list of observables anywhere, and Storm only before the modules. Line numbers are kept.
    if listed := re.search(r"\bobservables\b[\w\s,]*?\bendobservables\b", text):
        text = text[: listed.start()] + "\n" * listed[0].count("\n") + text[listed.end() :]
        text = re.sub(r"\bpomdp\b", f"pomdp {' '.join(listed[0].split())}", text, count=1)
    labels = dict(re.findall(r'\blabel\s+"(\w+)"\s*=([^;]*);', text))
    for name, expression in re.findall(r'\bobservable\s+"(\w+)"\s*=([^;]*);', text):
        if name not in labels and asked and f'"{name}"' in f"{asked.safe} {asked.target}":  # as PRISM allows
            labels[name] = expression
            text += f'\nlabel "{name}" = {expression};'

    def expanded(found: re.Match[str]) -> str:
        if found[1] not in labels:
            raise InputError(f"property: {unknown('label', found[1], labels)}")
        return f"({labels[found[1]]})"

    for part in ("safe", "target"):
        formula = getattr(asked, part, None)
        if asked and formula and not all(map(_LITERAL.fullmatch, re.split("[|&]", formula))):
            expression = re.sub(r'"([^"]*)"', expanded, formula)
            text += f'\nlabel "property_{part}" = {expression};\n'
            asked = asked._replace(**{part: f'"property_{part}"'})
    return text, asked


def _aim(built: StormModel, asked: _Property) -> Aim:
    everything = frozenset(range(built.count))

    def literal(text: str) -> frozenset[int]:
        if not (found := _LITERAL.fullmatch(text)):
            raise InputError(f'expected labels in quotes joined by !, & and |, such as "goal", found {brief(text)}')
        if found[2] not in built.labels:
            raise unknown("label", found[2], sorted(set(built.labels) - {"out_of_bounds"}))
        return everything.difference(built.labels[found[2]]) if found[1] else frozenset(built.labels[found[2]])

    def states(formula: str) -> frozenset[int]:
        return frozenset().union(*(everything.intersection(*map(literal, c.split("&"))) for c in formula.split("|")))

    with at("property"):
        rewards = asked.rewards
        if asked.objective in ("reward", "cost") and rewards not in built.rewards:
            if not built.rewards:
                raise InputError("the model has no rewards")
            if rewards is not None:
                raise unknown("reward structure", rewards, built.rewards)
            if len(built.rewards) > 1:
                names = ", ".join(map(repr, sorted(built.rewards)))
                raise InputError(f'choose among the reward structures {names}, as in R{{"{max(built.rewards)}"}}min')
            (rewards,) = built.rewards
        unsafe = everything - states(asked.safe) if asked.safe else frozenset()
        return Aim(asked.objective, rewards, states(asked.target), unsafe)


def _build(text: str, request: dict[str, Any]) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        path, answer = Path(folder, "model"), Path(folder, "answer.json")
        path.write_text(text, encoding="utf-8")
        request |= {"path": str(path), "answer": str(answer), "max_states": MAX_STATES, "max_bytes": MAX_STORM_BYTES}
        child = [sys.executable, "-P", str(Path(__file__).with_name("storm_child.py"))]
        done = subprocess.run(child, input=json.dumps(request).encode(), capture_output=True, check=False)
        if not answer.exists():
            raise InputError(f"Storm crashed on it (status {done.returncode}); it may be malformed or too large")
        found = json.loads(answer.read_text(encoding="utf-8"))
    if "error" in found:
        message = re.sub(r"^\w+Exception: ", "", found["error"].replace(str(path), "the file"))
        raise InputError(" ".join(message.rstrip("^ \t\n").split())[:500])
    return found
