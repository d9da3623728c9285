"""What the files of one run of pomdp-solve mean together.

A run leaves NAME.pg and NAME.alpha. With `-save_all true` it also leaves NAME.pg1, NAME.alpha1 and so on: epoch k is
the policy for k decisions, and its successors are nodes of epoch k - 1. The final files hold the last epoch again,
but sorted anew.
"""

import re
from collections.abc import Callable, Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from posg.arrays import Array, sum_by
from posg.errors import InputError, at
from rpomdp.formats.alpha_vectors import NO_EDGE, AlphaVectors, PolicyGraph, read_alpha, read_graph
from rpomdp.formats.cassandra_model import FileOrder
from rpomdp.formats.files import read_text
from rpomdp.other_policies.nominal import NominalPomdp

CONVERGED = 1e-4  # times the largest reward: how far vectors may be from their own backup
FILE_NAME = re.compile(r"(.*)\.(pg|alpha)([1-9][0-9]{0,5})?", re.IGNORECASE | re.DOTALL)
Content = TypeVar("Content")


class StartedGraph(NamedTuple):
    graph: PolicyGraph
    start: int = 0
    node_names: tuple[str, ...] = ()


class PomdpSolveRun:
    """The run of which `path` is one file, as a policy for `horizon` decisions."""

    def __init__(self, path: Path, nominal: NominalPomdp, horizon: int | None) -> None:
        self.path = path
        self.nominal = nominal
        self.horizon = horizon
        self.stem, ending, self.epoch = FILE_NAME.findall(path.name)[0]  # the epoch is "" for a final file
        self.is_graph = ending.lower() == "pg"
        self.text = read_text(path)
        rewards = (nominal.kernel(action).reward for action in range(len(nominal.actions)))
        self.slack = CONVERGED * max(np.abs(reward).max() for reward in rewards)

    def vectors(self) -> list[AlphaVectors]:
        """For an .alpha file: the vectors for each step, or one set for all."""
        last = read_alpha(self.text, self.nominal.order)
        epochs = self._epoch_of(last)
        if not epochs:
            if self._file("alpha", 1).exists():
                raise InputError(
                    f"none of the epochs beside it, from {self._file('alpha', 1).name} on, has these vectors. Keep "
                    "all epochs of the run; or, if they are from another run, move them away"
                )
            return [last]
        if self.horizon != epochs and self._converged_nodes(last, epochs) is not None:
            return [last]
        self._check_horizon(epochs)
        return [last, *(self._read(read_alpha, "alpha", epochs - step) for step in range(1, self.horizon or 0))]

    def graph(self) -> StartedGraph:
        """For a .pg file: the graph itself if the run converged, and else a layer for each step."""
        graph = read_graph(self.text, self.nominal.order)
        vectors = self._vectors_of(graph)
        initial_belief = (self.nominal.initial / self.nominal.initial.sum()).astype(float)
        start = int(vectors.best(initial_belief[None])[0])
        epochs = self._epoch_of(vectors)
        if not epochs or self.horizon != epochs:
            controller = self._as_controller(graph, vectors, epochs)
            if controller is not None:
                return StartedGraph(controller, start)
        if not epochs:
            raise InputError(
                f"the vectors in {self._file('alpha', self.epoch).name} are not the values of this graph on this "
                "model. If the run had a horizon or did not converge, the successors refer to the epoch before: run "
                f"pomdp-solve with '-save_all true' and keep {self.stem}.pg1, {self.stem}.alpha1 and so on. If it was "
                "made for another model, load it on that one with rpomdp.load_policy, and use or save that"
            )
        self._check_horizon(epochs)
        layers = [graph, *(self._read(read_graph, "pg", epochs - step) for step in range(1, self.horizon or 0))]
        names = (f"n{node}@{epochs - step}" for step, layer in enumerate(layers) for node in range(len(layer.actions)))
        return StartedGraph(self._stacked(layers, epochs), start, tuple(names))

    def _file(self, kind: str, epoch: int | str) -> Path:
        lower, upper = (self.path.with_name(f"{self.stem}.{ending}{epoch}") for ending in (kind, kind.upper()))
        return upper if upper.exists() and not lower.exists() else lower

    def _read(self, reader: Callable[[str, FileOrder], Content], kind: str, epoch: int | str) -> Content:
        file = self._file(kind, epoch)
        with at(file.name):
            return reader(read_text(file), self.nominal.order)

    def _vectors_of(self, graph: PolicyGraph) -> AlphaVectors:
        file = self._file("alpha", self.epoch)
        if not file.exists():
            raise InputError(f"a policy graph has no start node; put {file.name}, which gives it, beside this file")
        vectors = self._read(read_alpha, "alpha", self.epoch)
        if not np.array_equal(graph.actions, vectors.actions):
            raise InputError(f"its nodes and actions are not those of {file.name}; are they from the same run?")
        return vectors

    def _epoch_of(self, vectors: AlphaVectors) -> int:
        """The epoch that wrote these vectors, or 0. Later files may be left from an earlier and longer run."""
        if self.epoch:
            return int(self.epoch)
        saved = 0
        while self._file("alpha", saved + 1).exists():
            saved += 1
        for epoch in range(saved, 0, -1):
            if _counterparts(self._read(read_alpha, "alpha", epoch), vectors, slack=0) is not None:
                return epoch
        return 0

    def _converged_nodes(self, vectors: AlphaVectors, epoch: int) -> Array | None:
        """If the epoch before has nearly the same vectors: for each of its nodes, the node that it is in `vectors`."""
        if epoch < 2 or not self._file("alpha", epoch - 1).exists():
            return None
        return _counterparts(self._read(read_alpha, "alpha", epoch - 1), vectors, self.slack)

    def _as_controller(self, graph: PolicyGraph, vectors: AlphaVectors, epoch: int) -> PolicyGraph | None:
        """The graph with its own nodes for successors, if `vectors` are then its values."""
        if _bellman_residual(self.nominal, graph, vectors) <= self.slack:
            return graph
        own_node = self._converged_nodes(vectors, epoch)
        if own_node is None or graph.successors.max() >= len(own_node):
            return None
        renumbered = PolicyGraph(graph.actions, np.append(own_node, NO_EDGE)[graph.successors])
        return renumbered if _bellman_residual(self.nominal, renumbered, vectors) <= self.slack else None

    def _check_horizon(self, epochs: int) -> None:
        if self.horizon is None or self.horizon > epochs:
            raise InputError(f"this policy was made for {epochs} decisions; give a horizon of at most {epochs}")

    def _stacked(self, layers: Sequence[PolicyGraph], epochs: int) -> PolicyGraph:
        """One graph in which each epoch's successors are the nodes of the epoch before."""
        successors = []
        offset = 0
        for step, (layer, next_layer) in enumerate(pairwise(layers), 1):
            highest = layer.successors.max()
            if highest >= len(next_layer.actions):
                name = self._file("pg", epochs - step).name
                raise InputError(f"{name} has no node {highest}, which the next epoch uses")
            offset += len(layer.actions)
            successors.append(np.where(layer.successors == NO_EDGE, NO_EDGE, layer.successors + offset))
        successors.append(np.full_like(layers[-1].successors, NO_EDGE))
        return PolicyGraph(np.concatenate([layer.actions for layer in layers]), np.vstack(successors))


def _counterparts(some: AlphaVectors, others: AlphaVectors, slack: float) -> Array | None:
    """For each of `some` the nearest of `others`, if the two are the same set to within `slack`, in whatever order."""
    from scipy.spatial import KDTree

    # One more coordinate puts vectors with different actions further apart than the slack.
    points, other_points = (np.column_stack([own.values, own.actions * (2 * slack + 1)]) for own in (some, others))
    distances, nearest = KDTree(other_points).query(points, p=np.inf)
    if distances.max() > slack or KDTree(points).query(other_points, p=np.inf)[0].max() > slack:
        return None
    return nearest


def _bellman_residual(nominal: NominalPomdp, graph: PolicyGraph, vectors: AlphaVectors) -> float:
    """The most by which α_n(s) differs from r(s, a_n) + γ Σ p(t, z | s, a_n) α_next(n, z)(t)."""
    if graph.successors.max() >= len(graph.actions):
        return np.inf
    values = np.vstack([vectors.values, np.zeros(len(nominal.initial))])  # the last row is that of NO_EDGE
    non_terminal = list(nominal.non_terminal)
    residual = 0.0
    for action in np.unique(graph.actions).tolist():
        kernel = nominal.kernel(action)
        discounted = float(nominal.model.discount) * (kernel.weight / kernel.scale).astype(float)
        for node in np.flatnonzero(graph.actions == action):
            future = discounted * values[graph.successors[node, kernel.reading], kernel.successor]
            backup = kernel.reward + sum_by(kernel.state, future, len(kernel.reward))
            residual = max(residual, np.abs(backup - values[node])[non_terminal].max(initial=0))
    return residual
