"""What the model of a .pomdp file keeps of that file. `file_order` gives the numbering of other solvers' policies."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from posg.errors import InputError
from posg.model import Model
from posg.numbers import Q

ReadingRewards = Mapping[tuple[str, str], Mapping[str, Mapping[str, Q]]]  # [state, action][next state][reading]


class FileOrder(NamedTuple):
    """Names by their index in the file. Where the file gives only a count, they are "0", "1" and so on."""

    states: tuple[str, ...]
    actions: tuple[str, ...]
    observations: tuple[str, ...]


@dataclass(frozen=True, eq=False, repr=False)
class CassandraModel(Model):
    """A model with what only its .pomdp file knows."""

    order: FileOrder = FileOrder((), (), ())  # noqa: RUF009
    # The model holds the mean of these over the readings. Widening a sensor moves that mean, so it needs them all.
    reading_rewards: ReadingRewards = field(default_factory=dict)
    # The sensor rows of free self-loops that were made terminal: [state, action][reading].
    terminal_sensors: Mapping[tuple[str, str], Mapping[str, Q]] = field(default_factory=dict)


def file_order(model: Model) -> FileOrder:
    """The states, actions and observations of a .pomdp file, as pomdp-solve's and SARSOP's policies number them.

    Look the names up in `model.states`, `model.actions` and `model.agent.names`, whose own numbering may differ.
    An observation that can never occur is missing from the model. The order survives widening and scenarios,
    though `widen_ratio` splits the states.
    """
    if not isinstance(model, CassandraModel):
        raise InputError("this policy numbers the states, actions and observations of a .pomdp file; give that file")
    return model.order
