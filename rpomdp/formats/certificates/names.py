"""The policies and the names that a certificate's document refers to."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from posg.model import Model
from posg.policy import AgentPolicy, NaturePolicy
from rpomdp.formats.columns import Entries

Document = Mapping[str, Any]


class Policies(NamedTuple):
    """What a certificate's numbers refer to."""

    agent: AgentPolicy
    nature: NaturePolicy

    @property
    def model(self) -> Model:
        return self.agent.model


class Names(NamedTuple):
    """What the columns of a certificate's beliefs and positions hold."""

    states: Entries
    actions: Entries
    public: Entries
    readings: Entries
    nature_nodes: int
    scenarios: int
    agent_nodes: int

    @staticmethod
    def of(policies: Policies) -> "Names":
        agent, nature = policies
        model = policies.model
        scenarios = max((len(block.scenarios) for block in model.uncertainty.blocks if block.is_finite), default=0)
        nature_nodes = nature.nodes + len(nature.assignments)
        labels = (model.public.names, model.agent.names)
        return Names(model.states, model.actions, *labels, nature_nodes, scenarios, agent.nodes)


def variable_numbers(model: Model) -> dict[str, int]:
    return {name: number for number, name in enumerate(model.uncertainty.names)}
