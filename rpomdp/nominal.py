"""Known models, whose uncertainty set is one point, as the ground for wider ones."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any

from posg.errors import InputError
from posg.model import Model, Row
from posg.numbers import ONE, ZERO, Q
from posg.polynomial import Polynomial
from posg.writing import write_model
from rpomdp.formats.cassandra_model import CassandraModel, ReadingRewards

Document = dict[str, Any]  # the keys of a model file, or a table within them


@dataclass(frozen=True, eq=False, repr=False)
class ShapedFile(CassandraModel):
    """Uncertainty around a .pomdp file. Another solver's policy tracks its belief on the file's own model."""

    nominal: Model = field(kw_only=True)


def around(nominal: Model, shaped: Model) -> Model:
    """`shaped`, which keeps the model that it was made from if that is a .pomdp file's."""
    if not isinstance(nominal, CassandraModel):
        return shaped
    parts = {part.name: getattr(shaped, part.name) for part in fields(Model) if part.init}
    return ShapedFile(**parts, order=nominal.order, nominal=nominal)


def reading_rewards(model: Model) -> ReadingRewards:
    """The rewards of a .pomdp file that depend on the reading: [state, action][next state][reading]."""
    return model.reading_rewards if isinstance(model, CassandraModel) else {}


def terminal_sensors(model: Model) -> Mapping[tuple[str, str], Mapping[str, Q]]:
    """The sensor rows that a .pomdp file gives to terminal states: [state, action][reading]."""
    return model.terminal_sensors if isinstance(model, CassandraModel) else {}


def fixed_value(model: Model, polynomial: Polynomial) -> Q:
    """The value of a polynomial whose variables each have a single value."""
    return polynomial({variable: model.uncertainty.bounds[variable][0] for variable in polynomial.variables})


def without_pinned(model: Model) -> Model:
    """The model with a number in its rows wherever a variable has a single value."""
    bounds = model.uncertainty.bounds
    pinned = {variable: Polynomial.constant(low) for variable, (low, high) in enumerate(bounds) if low == high}
    if not pinned:
        return model

    def substituted(row: Row) -> Row:
        entries = {outcome: entry.substitute(pinned) for outcome, entry in row.entries.items()}
        return row._replace(entries={outcome: entry for outcome, entry in entries.items() if entry})

    def all_substituted(by_state: tuple[dict[int, Row], ...]) -> tuple[dict[int, Row], ...]:
        return tuple({action: substituted(row) for action, row in rows.items()} for rows in by_state)

    return replace(model, transitions=all_substituted(model.transitions), sensors=all_substituted(model.sensors))


def require_known(model: Model, purpose: str) -> None:
    uncertainty = model.uncertainty
    for variable, (low, high) in enumerate(uncertainty.bounds):
        if low < high:
            name = uncertainty.names[variable]
            block = uncertainty.blocks[uncertainty.block_of[variable]]
            can_be_fixed = variable < uncertainty.declared and not block.is_finite
            hint = f"; fix it with --variable {name}=VALUE" if can_be_fixed else ""
            raise InputError(f"{purpose} needs a model without uncertainty, but {name} can vary{hint}")


def known_document(model: Model, purpose: str) -> Document:
    """The document of a known model, with an exact number for every probability and amount."""
    require_known(model, purpose)
    document = write_model(model, Q, lambda polynomial: fixed_value(model, polynomial))
    for name in ("variables", "constraints", "scenarios", "sticks"):
        document.pop(name, None)
    return document


def as_table(row: str | dict[str, Q]) -> dict[str, Q]:
    """A row of a document, which may be the bare name of its one outcome."""
    return {row: ONE} if isinstance(row, str) else row


def amount_for(amount: Any, successor: str) -> Q:
    """What a document's entry for a reward, if any, pays for a step to `successor`."""
    return amount.get(successor, ZERO) if isinstance(amount, dict) else amount or ZERO
