"""The policies of pomdp-solve and SARSOP as controllers. docs/other-policies.md says what each file means."""

import re
from collections.abc import Callable, Sequence
from itertools import pairwise
from pathlib import Path
from typing import TypeVar

import numpy as np

from posg.arrays import sum_by
from posg.errors import InputError, at
from posg.model import Model
from posg.numbers import ONE
from posg.policy import ANY, AgentPolicy, Table
from rpomdp.formats.alpha_vectors import NO_EDGE, PolicyGraph, Vectors, read_alpha, read_graph, read_sarsop
from rpomdp.formats.cassandra import FileOrder
from rpomdp.formats.files import PathLike, read_text
from rpomdp.other_policies.nominal import Nominal
from rpomdp.other_policies.tracking import tracked

CONVERGED = 1e-4  # times the largest reward: how far vectors may be from their own backup
_POMDP_SOLVE = re.compile(r"(.*)\.(pg|alpha)([1-9][0-9]{0,5})?", re.IGNORECASE | re.DOTALL)
_SARSOP = (".policy", ".xml", ".out")
T = TypeVar("T")


def is_other_policy(path: PathLike) -> bool:
    return bool(_POMDP_SOLVE.fullmatch(Path(path).name)) or Path(path).suffix.lower() in _SARSOP


def read_other_policy(model: Model, path: PathLike, horizon: int | None) -> AgentPolicy:
    nominal = Nominal(model)
    if Path(path).suffix.lower() in _SARSOP:
        graph, start, names = tracked(nominal, [read_sarsop(read_text(path), nominal.order)], horizon), 0, list[str]()
    elif (run := _Run(Path(path), nominal, horizon)).kind == "alpha":
        graph, start, names = tracked(nominal, run.vectors(), horizon), 0, []
    else:
        graph, start, names = run.graph()
    if "scenarios" in model.shaping:  # widening makes nothing possible that was not
        _check_surprises(model, nominal, graph, start, horizon)
    actions, readings = nominal.numbers_in(model)
    known = np.array([NO_EDGE if z is None else z for z in readings])
    node, seen = np.nonzero((graph.successors != NO_EDGE) & (known != NO_EDGE))
    anything, count = np.full(len(node), ANY), len(graph.actions)
    return AgentPolicy(
        model,
        count,
        Table.of(2, [((ANY, ANY), start, ONE)]),
        Table(np.arange(count)[:, None], np.array(actions)[graph.actions], np.full(count, ONE)),
        Table(
            np.column_stack([node, anything, anything, known[seen]]),
            graph.successors[node, seen],
            np.full(len(node), ONE),
        ),
        tuple(names),
    )


class _Run:
    """The files of one run of pomdp-solve: NAME.pg and NAME.alpha, and with -save_all NAME.pg1, NAME.alpha1 and on."""

    def __init__(self, path: Path, nominal: Nominal, horizon: int | None) -> None:
        self.path, self.nominal, self.horizon = path, nominal, horizon
        self.stem, spelt, self.epoch = _POMDP_SOLVE.findall(path.name)[0]
        self.kind, self.text = spelt.lower(), read_text(path)
        rewards = (nominal.kernel(a).reward for a in range(len(nominal.actions)))
        self.slack = CONVERGED * max(np.abs(reward).max() for reward in rewards)

    def file(self, kind: str, epoch: object) -> Path:
        lower, upper = (self.path.with_name(f"{self.stem}.{ending}{epoch}") for ending in (kind, kind.upper()))
        return upper if upper.exists() and not lower.exists() else lower

    def read(self, reader: Callable[[str, FileOrder], T], kind: str, epoch: object) -> T:
        with at(self.file(kind, epoch).name):
            return reader(read_text(self.file(kind, epoch)), self.nominal.order)

    def epochs(self, last: Vectors) -> int:
        """The epoch that wrote these vectors, or 0. Later files may be left from an earlier and longer run."""
        if self.epoch:
            return int(self.epoch)
        count = 0
        while self.file("alpha", count + 1).exists():
            count += 1
        matching = (k for k in range(count, 0, -1) if _near(self.read(read_alpha, "alpha", k), last, 0))
        return next(matching, 0)

    def check_horizon(self, count: int) -> None:
        if self.horizon is None or self.horizon > count:
            raise InputError(f"this policy was made for {count} decisions; give a horizon of at most {count}")

    def vectors(self) -> list[Vectors]:
        """One set for each step, or one for all."""
        last = read_alpha(self.text, self.nominal.order)
        count = self.epochs(last)
        if not count:
            return [last]
        if count > 1 and self.horizon != count and _near(self.read(read_alpha, "alpha", count - 1), last, self.slack):
            return [last]
        self.check_horizon(count)
        return [last, *(self.read(read_alpha, "alpha", count - t) for t in range(1, self.horizon or 0))]

    def graph(self) -> tuple[PolicyGraph, int, list[str]]:
        """With its start and the names of its nodes."""
        graph = read_graph(self.text, self.nominal.order)
        if not (beside := self.file("alpha", self.epoch)).exists():
            raise InputError(f"a policy graph has no start node; put {beside.name}, which gives it, beside this file")
        vectors = self.read(read_alpha, "alpha", self.epoch)
        if not np.array_equal(graph.actions, vectors.actions):
            raise InputError(f"its nodes and actions are not those of {beside.name}; are they from the same run?")
        start = int(vectors.best((self.nominal.initial / self.nominal.initial.sum()).astype(float)[None])[0])
        count, closed = self.epochs(vectors), _residual(self.nominal, graph, vectors) <= self.slack
        if closed and not (count and self.horizon == count):
            return graph, start, []
        if not count:
            raise InputError(
                f"the vectors in {beside.name} are not the values of this graph on this model. If the run had a "
                "horizon or did not converge, the successors refer to the epoch before: run pomdp-solve with "
                f"'-save_all true' and keep {self.stem}.pg1, {self.stem}.alpha1 and so on. If it was made for "
                "another model, load it on that one with rpomdp.load_policy, and use or save that"
            )
        self.check_horizon(count)
        earlier = [self.read(read_graph, "pg", count - t) for t in range(1, self.horizon or 0)]
        names = [f"n{n}@{count - t}" for t, layer in enumerate([graph, *earlier]) for n in range(len(layer.actions))]
        return self.stacked([graph, *earlier], count), start, names

    def stacked(self, layers: Sequence[PolicyGraph], count: int) -> PolicyGraph:
        """One graph in which each epoch's successors are the nodes of the epoch before."""
        successors, offset = [], 0
        for t, (layer, below) in enumerate(pairwise(layers), 1):
            if (highest := layer.successors.max()) >= len(below.actions):
                raise InputError(f"{self.file('pg', count - t).name} has no node {highest}, which the next epoch uses")
            offset += len(layer.actions)
            successors.append(np.where(layer.successors == NO_EDGE, NO_EDGE, layer.successors + offset))
        successors.append(np.full_like(layers[-1].successors, NO_EDGE))
        return PolicyGraph(np.concatenate([layer.actions for layer in layers]), np.vstack(successors))


def _near(one: Vectors, other: Vectors, slack: float) -> bool:
    return np.array_equal(one.actions, other.actions) and np.abs(one.values - other.values).max() <= slack


def _residual(nominal: Nominal, graph: PolicyGraph, vectors: Vectors) -> float:
    """The most by which α_n(s) differs from r(s, a_n) + γ Σ p(t, z | s, a_n) α_next(n, z)(t)."""
    if graph.successors.max() >= len(graph.actions):
        return np.inf
    values = np.vstack([vectors.values, np.zeros(len(nominal.initial))])  # the last row is that of NO_EDGE
    worst, live = 0.0, list(nominal.live)
    for action in np.unique(graph.actions).tolist():
        kernel = nominal.kernel(action)
        chance = float(nominal.model.discount) * (kernel.weight / kernel.scale).astype(float)
        for node in np.flatnonzero(graph.actions == action):
            later = chance * values[graph.successors[node, kernel.reading], kernel.target]
            backup = kernel.reward + sum_by(kernel.state, later, len(kernel.reward))
            worst = max(worst, np.abs(backup - values[node])[live].max(initial=0))
    return worst


def _check_surprises(model: Model, nominal: Nominal, graph: PolicyGraph, start: int, horizon: int | None) -> None:
    """Refuse if a scenario can show what the policy's own model rules out, since the policy has no answer to that."""
    actions, readings = nominal.numbers_in(model)
    file_reading = {z: i for i, z in enumerate(readings)}
    queue = [(s, start, tuple[str, ...](), 1) for s in model.initial if s not in model.terminal]
    seen = {entry[:2] for entry in queue}
    for state, node, history, depth in queue:
        if horizon is not None and depth >= horizon:
            return
        action = actions[graph.actions[node]]
        for t in model.transitions[state][action].entries.keys() - model.terminal:
            for z in model.sensor(t, action).entries:
                after = int(graph.successors[node, file_reading[z]]) if z in file_reading else NO_EDGE
                if after != NO_EDGE and (t, after) in seen:
                    continue
                longer = (*history[-5:], f"{model.actions[action]!r} then {model.agent.names[z]!r}")
                if after == NO_EDGE:
                    raise InputError(
                        f"a scenario allows the history {'..., ' * (depth > 6)}{', '.join(longer)}, which this "
                        f"policy's own model rules out, so the policy is undefined past a horizon of {depth}"
                    )
                seen.add((t, after))
                queue.append((t, after, longer, depth + 1))
