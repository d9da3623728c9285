"""Known models: those whose uncertainty set is one point."""

from dataclasses import dataclass, field, fields, replace
from typing import Any

from posg.errors import InputError
from posg.model import Model, Row
from posg.numbers import ONE, ZERO, Q
from posg.polynomial import Polynomial
from posg.writing import write_model
from rpomdp.formats.cassandra import CassandraModel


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


def fixed_value(model: Model, polynomial: Polynomial) -> Q:
    """The value of a polynomial whose variables each have a single value."""
    return polynomial({v: model.uncertainty.bounds[v][0] for v in polynomial.variables})


def without_pinned(model: Model) -> Model:
    """The model with a number in its rows wherever a variable has a single value."""
    bounds = model.uncertainty.bounds
    pinned = {v: Polynomial.constant(low) for v, (low, high) in enumerate(bounds) if low == high}

    def plainer(rows: dict[int, Row]) -> dict[int, Row]:
        return {
            action: row._replace(entries={t: q for t, p in row.entries.items() if (q := p.substitute(pinned))})
            for action, row in rows.items()
        }

    if not pinned:
        return model
    return replace(
        model, transitions=tuple(map(plainer, model.transitions)), sensors=tuple(map(plainer, model.sensors))
    )


def require_known(model: Model, purpose: str) -> None:
    uncertainty = model.uncertainty
    for v, (low, high) in enumerate(uncertainty.bounds):
        if low < high:
            name = uncertainty.names[v]
            ranged = v < uncertainty.declared and uncertainty.blocks[uncertainty.block_of[v]].kind != "scenarios"
            hint = f"; fix it with --variable {name}=VALUE" if ranged else ""
            raise InputError(f"{purpose} needs a model without uncertainty, but {name} can vary{hint}")


def known_document(model: Model, purpose: str) -> dict[str, Any]:
    """The document of a known model, with an exact number for every probability and amount."""
    require_known(model, purpose)
    document = write_model(model, Q, lambda polynomial: fixed_value(model, polynomial))
    for name in ("variables", "constraints", "scenarios", "sticks"):
        document.pop(name, None)
    return document


def as_table(row: str | dict[str, Q]) -> dict[Any, Q]:
    """A row of a document, which may be the bare name of its one outcome."""
    return {row: ONE} if isinstance(row, str) else row


def amount_for(amount: Any, target: str) -> Q:
    """What a document's entry for a reward, if any, pays for a step to `target`."""
    return amount.get(target, ZERO) if isinstance(amount, dict) else amount or ZERO
