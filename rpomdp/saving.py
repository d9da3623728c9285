"""Save models, policies, results and comparisons, and load policies again.

Every verb imports this, so the code for results and for other solvers' policies is imported only where it is used.
"""

import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeVar, runtime_checkable

from posg.documents import table, without_collection
from posg.errors import InputError, at, brief
from posg.model import Model
from posg.policy import AgentPolicy, NaturePolicy
from posg.question import ask
from posg.result import Result
from posg.standard_form import standard_form
from rpomdp.asking import horizon_of
from rpomdp.formats.files import PathLike, check_path, read_document, write_document
from rpomdp.formats.markup import checked_suffix
from rpomdp.formats.models import ModelLike, load_model, save_model
from rpomdp.formats.outputs import check_output
from rpomdp.formats.policies import check_format, read_agent, read_nature, write_agent, write_nature

MAX_INDENTED_NODES = 200  # a larger controller is written with one line to a key


@runtime_checkable
class Saveable(Protocol):
    """A comparison, a sweep or a picture."""

    def save(self, path: PathLike) -> None: ...


Item = TypeVar("Item", bound=Model | Result | Saveable)


def save(item: Model | AgentPolicy | NaturePolicy | Result | Saveable, path: PathLike) -> None:
    """Write a file in the format that its name's ending says. An existing one is replaced only by a complete one.

    Args:
        item: A model, a policy, a result, a comparison, a sweep or a picture.
        path: Results and nature's policies are always JSON. The agent's policies may be .toml too.

    Raises:
        InputError: If the file cannot be written, or the format cannot hold the item.

    Examples:
        >>> import rpomdp
        >>> result = rpomdp.solve("tiger", 2)
        >>> rpomdp.save(result, "result.json")
        >>> rpomdp.save(result.agent, "policy.toml")
    """
    check_path(path)
    if isinstance(item, Saveable):
        item.save(path)
    elif isinstance(item, Model):
        save_model(item, path)
    elif isinstance(item, AgentPolicy):
        write_document(path, write_agent(item), compact=item.nodes > MAX_INDENTED_NODES)
    elif isinstance(item, NaturePolicy | Result):
        from rpomdp.formats.results import write_result

        _check_not_toml(path)
        with without_collection():
            write_document(path, write_result(item) if isinstance(item, Result) else write_nature(item), compact=True)
    else:
        hint = "; its summary() is a dict for json.dump" if hasattr(item, "summary") else ""
        raise InputError(f"cannot save a {type(item).__name__}{hint}")


def saved(item: Item, out: PathLike | None) -> Item:
    """`item`, which is saved first if a file was asked for."""
    if out is not None:
        save(item, out)
    return item


def check_out(out: PathLike | None, *inputs: object, suffixes: Sequence[str] = ()) -> None:
    """Refuse before a long run what `save` would refuse after it. Without `suffixes`, the file is for a result."""
    if out is None:
        return
    check_path(out)
    check_output(out, *inputs)
    if suffixes:
        checked_suffix(out, suffixes)
    else:
        _check_not_toml(out)
    # A file is replaced by way of another beside it. A pipe or a device is written in place.
    in_place = os.path.exists(out) and not os.path.isfile(out)
    if not in_place and not os.access(Path(os.path.realpath(out)).parent, os.W_OK):
        raise InputError(f"{out}: cannot write it: no permission to write in its folder")


def _check_not_toml(path: PathLike) -> None:
    if Path(path).suffix.lower() == ".toml":
        raise InputError(f"{path}: results and nature's policies are saved as JSON, so the name cannot end in .toml")


def load_policy(
    model: ModelLike, source: PathLike | Mapping[str, Any], *, horizon: int | None = None
) -> AgentPolicy | NaturePolicy:
    """A policy from a file or a dict.

    Args:
        model: The model to play it on. A policy that was made for another carries over by its names.
        source: A policy of either player, or a saved result, which gives its agent's. The files of pomdp-solve (.pg,
            .alpha) and SARSOP (.policy, .xml, .out) are read too.
        horizon: With one, another solver's policy that is no finite controller becomes one that is exact for so many
            decisions, and undefined after them.

    Returns:
        The policy, on `model`.

    Raises:
        InputError: If the source is no policy, or uses names that the model lacks.

    Examples:
        >>> import rpomdp
        >>> rpomdp.load_policy("tiger", {"start": "n", "otherwise": "n", "nodes": {"n": {"action": "listen"}}})
        <AgentPolicy with 1 nodes>
    """
    from rpomdp.other_policies import is_other_policy, read_other_policy

    loaded = load_model(model)
    horizon = horizon_of(horizon)
    if horizon is not None:
        ask(loaded, horizon)  # refuses a bad one
    if isinstance(source, Mapping):
        with at("policy"):
            return _policy_in(loaded, table(source))
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"expected a policy, a path or a dict, found {brief(source)}")
    with at(source):
        if is_other_policy(source):
            return read_other_policy(loaded, source, horizon)
        return _policy_in(loaded, table(read_document(source)))


def _policy_in(model: Model, document: Mapping[str, Any]) -> AgentPolicy | NaturePolicy:
    if "transitions" in document:
        raise InputError("it is a model, not a policy")
    if document.get("kind") == "result":
        check_format(document, "result")
        document = table(document.get("agent"))
    if document.get("kind") != "nature policy":
        return read_agent(model, document)
    # Against an uncertain start, nature's policy begins with the start step.
    return read_nature(standard_form(model, ask(model, 0)).playable if model.start else model, document)


class Origin(NamedTuple):
    """What a result was made for."""

    question: Mapping[str, Any]
    shaping: Mapping[str, Any]
    fully_observed: bool


def origin(policy: object) -> Origin:
    """It is empty unless `policy` is a result or a saved one. A pipe is left for the reader of the policy."""
    from rpomdp.other_policies import is_other_policy

    if isinstance(policy, Result):
        return Origin(asdict(policy.question), policy.model.shaping, policy.fully_observed)
    if isinstance(policy, str | os.PathLike) and os.path.isfile(policy) and not is_other_policy(policy):
        with at(policy):
            document = table(read_document(policy, exact=False))
            if document.get("kind") == "result":
                shaping = table(table(document.get("model", {})).get("options", {}))
                return Origin(table(document.get("question")), shaping, document.get("fully_observed") is True)
    return Origin({}, {}, False)


def question_of(policy: object, **given: Any) -> dict[str, Any]:
    """The horizon and semantics that are `given`. If `policy` is a result or a saved one, its own fill the gaps."""
    if isinstance(policy, str | os.PathLike) and os.path.exists(policy) and Path(policy).is_fifo():
        raise InputError(f"{policy}: it is read twice, for its question and its policy, so it cannot be a pipe")
    own = origin(policy).question
    asked = {name: own.get(name) if value is None else value for name, value in given.items()}
    return asked | {"horizon": horizon_of(asked["horizon"])}


def load_nature(model: Model, source: NaturePolicy | Result | PathLike) -> NaturePolicy:
    """Nature's policy, alone or from a result. One that was made for another model carries over by its names."""
    source = source.nature if isinstance(source, Result) else source
    if isinstance(source, NaturePolicy):
        return source if source.model is model else read_nature(model, write_nature(source))
    with at(source):
        document = table(read_document(source))
        if document.get("kind") not in ("result", "nature policy"):
            raise InputError("it is neither a saved result nor a policy of nature")
        return read_nature(model, document.get("nature") if document["kind"] == "result" else document)
