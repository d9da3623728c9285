"""Parse pomdp-solve's .alpha and .pg files and SARSOP's policy XML. Everything goes by its number in a .pomdp file."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np

from posg.arrays import Array
from posg.errors import InputError, TooLargeError, at, brief
from posg.numbers import MAX_MAGNITUDE
from rpomdp.formats.cassandra_model import FileOrder

MAX_NUMBERS = 200_000_000  # vectors × states
NO_EDGE = -1


class AlphaVectors(NamedTuple):
    """Both solvers play the greatest vector, even under `values: cost`: pomdp-solve negates costs, SARSOP does not."""

    actions: Array
    values: Array  # [vector, state]
    rank: Array  # among vectors that tie, the least rank wins
    slack: float  # vectors this close to the greatest tie with it

    def best(self, beliefs: Array) -> Array:
        """For each row b of `beliefs`, the number of the vector α with the greatest α · b."""
        values = beliefs @ self.values.T
        greatest = values.max(axis=1, keepdims=True)
        tied = values >= greatest - np.maximum(self.slack, 1e-13 * np.abs(greatest))
        return np.where(tied, self.rank, len(self.rank)).argmin(axis=1)


class PolicyGraph(NamedTuple):
    """A deterministic controller, in the file's numbers."""

    actions: Array  # by node
    successors: Array  # [node, observation], or NO_EDGE


def _lines(text: str) -> Iterator[tuple[int, list[str]]]:
    """The number and the words of each line that has more than a comment."""
    for number, line in enumerate(text.split("\n"), 1):
        if words := line.partition("#")[0].split():
            yield number, words


def _index(kind: str, word: str | None, count: int | None = None) -> int:
    word = (word or "").strip()
    if not (word.isascii() and word.isdigit() and len(word) < 18):
        raise InputError(f"expected the number of {kind}, found {brief(word)}")
    if count is not None and int(word) >= count:
        raise InputError(f"{word} is not the number of {kind}: the model's run from 0 to {count - 1}")
    return int(word)


def _numbers(words: Sequence[str]) -> list[float]:
    numbers = []
    for word in words:
        try:
            number = math.nan if "_" in word else float(word.replace("−", "-"))
        except ValueError:
            number = math.nan
        if not abs(number) <= MAX_MAGNITUDE:
            hint = "; write decimals with a point, and put spaces between numbers" * ("," in word)
            raise InputError(f"expected a number of size at most 1e30, found {brief(word)}{hint}")
        numbers.append(number)
    return numbers


def _vector(words: Sequence[str], order: FileOrder) -> Array:
    numbers = _numbers(words)
    if len(numbers) != len(order.states):
        raise InputError(f"the vector has {len(numbers)} numbers, but the model has {len(order.states)} states")
    return np.array(numbers)


def read_alpha(text: str, order: FileOrder) -> AlphaVectors:
    """A line with an action, then a line with a number for each state, and so on."""
    actions: list[int] = []
    vectors: list[Array] = []
    number = 0
    for number, words in _lines(text):
        with at(f"line {number}"):
            if len(actions) > len(vectors):
                vectors.append(_vector(words, order))
            else:
                actions.append(_index("an action", " ".join(words), len(order.actions)))
    if len(actions) > len(vectors):
        raise InputError(f"line {number}: the file ends before this action has its vector")
    if not vectors:
        raise InputError("it holds no vector")
    values = np.array(vectors)
    # pomdp-solve breaks a tie, to within its default of 1e-9, for the lexicographically greatest vector.
    greatest_first = np.lexsort(-values.round(9).T[::-1])
    return AlphaVectors(np.array(actions), values, rank=greatest_first.argsort(), slack=1e-9)


def read_graph(text: str, order: FileOrder) -> PolicyGraph:
    """A line for each node: its number, its action, and a successor for each observation ("X" or "-" for none)."""
    rows: dict[int, list[int]] = {}
    count = len(order.observations)
    for number, words in _lines(text):
        with at(f"line {number}"):
            node = _index("a node", words[0])
            if len(words) != 2 + count:
                raise InputError(
                    f"expected a node, an action and a successor for each of the model's {count} observations, "
                    f"but found {len(words)} entries"
                )
            if node in rows:
                raise InputError(f"node {node} is given twice")
            successors = [NO_EDGE if word in ("X", "x", "-") else _index("a node", word) for word in words[2:]]
            rows[node] = [_index("an action", words[1], len(order.actions)), *successors]
    if not rows:
        raise InputError("it holds no node")
    if missing := set(range(len(rows))) - set(rows):
        raise InputError(f"node {min(missing)} is missing")
    table = np.array([rows[node] for node in range(len(rows))])
    return PolicyGraph(table[:, 0], table[:, 1:])


def read_sarsop(text: str, order: FileOrder) -> AlphaVectors:
    """SARSOP's XML, with dense or sparse vectors. Of vectors that tie, the first wins."""
    if "<!DOCTYPE" in text:  # its entities could expand without limit
        raise InputError("a SARSOP policy has no DOCTYPE")
    try:
        root = ElementTree.fromstring(text.lstrip())
    except (ElementTree.ParseError, ValueError) as error:
        raise InputError(f"not valid XML: {error}") from None
    if root.tag != "Policy" or [child.tag for child in root] != ["AlphaVector"]:
        raise InputError("expected SARSOP's <Policy> with one <AlphaVector> inside")
    elements = root[0]
    with at("<AlphaVector>"):
        _check_sizes(elements, len(order.states))
    actions = np.zeros(len(elements), int)
    values = np.zeros((len(elements), len(order.states)))
    for number, element in enumerate(elements):
        with at(f"vector {number + 1}"):
            actions[number] = _index("an action", element.get("action"), len(order.actions))
            _index("an observed value", element.get("obsValue", "0"), 1)
            values[number] = _sarsop_vector(element, order)
    return AlphaVectors(actions, values, rank=np.arange(len(elements)), slack=0.0)


def _check_sizes(elements: ElementTree.Element, states: int) -> None:
    if _index("observed values", elements.get("numObsValue", "1")) != 1:
        raise InputError("this policy is for a factored .pomdpx model with observed variables, which is not read")
    length = _index("states", elements.get("vectorLength", str(states)))
    if length != states:
        raise InputError(f"the vectors have length {length}, but the model has {states} states")
    count = _index("vectors", elements.get("numVectors", str(len(elements))))
    if count != len(elements):
        raise InputError(f"it announces {count} vectors, but holds {len(elements)}")
    if not count:
        raise InputError("it holds no vector")
    if count * states > MAX_NUMBERS:
        raise TooLargeError(f"a policy is limited to {MAX_NUMBERS:,} numbers, zeros included")


def _sarsop_vector(element: ElementTree.Element, order: FileOrder) -> Array:
    words = (element.text or "").split()
    if element.tag == "Vector" and not len(element):
        return _vector(words, order)
    if element.tag != "SparseVector" or words:
        raise InputError("expected <Vector> with numbers, or <SparseVector> with entries")
    vector = np.zeros(len(order.states))
    for entry in element:
        words = (entry.text or "").split()
        if entry.tag != "Entry" or len(words) != 2:
            raise InputError("expected <Entry> with a state and a number")
        vector[_index("a state", words[0], len(vector))] = _numbers(words[1:])[0]
    return vector
