"""Cassandra's .pomdp format, read and written."""

import random
from fractions import Fraction

import pytest

import rpomdp
from posg.errors import InputError, TooLargeError
from posg.writing import digest, write_model
from rpomdp.formats.cassandra import read_cassandra
from rpomdp.formats.cassandra_model import file_order
from rpomdp.formats.models import load_model, save_model

HEAD = "states: a b c\nactions: go stay\nobservations: x y\n"
BASE = HEAD + "T: * identity\nO: * uniform\n"
DOORS = """# Two doors and an ear.
discount: 0.95
values: reward
states: left right
actions: listen open-left open-right
observations: hear-left hear-right
T: listen identity
T: open-left : * reset
T: open-right uniform
O: * uniform
O: listen
.85 1.5e-1  # a comment inside a matrix
0.15 0.85
R: listen : * : * : * -1
R: open-left : * : * : * 10
R: open-left : left : * : * -100
R: open-right : left : * : * +10
R: open-right : right : * : * -100
"""


def document(text):
    return write_model(read_cassandra(text))


def test_the_tiger_problem_has_its_known_value():
    # Listening twice and opening if both agree: -1 - 0.95 + 0.95^2 (7.225 - 2.25 - 0.255).
    assert rpomdp.solve(read_cassandra(DOORS), 3).lower == pytest.approx(2.3098)


@pytest.mark.parametrize(
    "entries",
    [
        "T: go : a : a 0\nT: go : a : b 0.25\nT: go : a : c 0.75",
        "T: go : a\n0 .25 7.5e-1",
        "T:0:0 0 0.25 0.75",
        "T: go\n0 0.25 0.75\n0 1 0\n0 0 1",
        "T: go : a : * 0.25\nT: go : a : a 0.0 T: go : a : 2 0.75",
        "start: 0 0.25 0.75\nT: go : a reset",
    ],
)
def test_forms_of_a_row_and_later_lines_win(entries):
    rows = document(BASE + entries)["transitions"]
    assert rows["a"] == {"go": {"b": 0.25, "c": 0.75}, "stay": "a"} and rows["b"] == {"go": "b", "stay": "b"}


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("", {"a": "1/3", "b": "1/3", "c": "1/3"}),
        ("start: uniform", {"a": "1/3", "b": "1/3", "c": "1/3"}),
        ("start: 0.333333 0.333333 0.333333", {"a": "1/3", "b": "1/3", "c": "1/3"}),
        ("start: b", {"b": 1}),
        ("start: 1", {"b": 1}),
        ("start: 0", {"a": 1}),
        ("start: 0 0 1", {"c": 1}),
        ("start: a c", {"a": 0.5, "c": 0.5}),
        ("start: 0 2", {"a": 0.5, "c": 0.5}),
        ("start include: 0 b", {"a": 0.5, "b": 0.5}),
        ("start  exclude : a", {"b": 0.5, "c": 0.5}),
    ],
)
def test_forms_of_start(line, expected):
    assert document(HEAD + line + "\nT: * identity\nO: * uniform")["initial"] == expected


@pytest.mark.parametrize(
    ("entries", "expected"),
    [
        ("R: * : a : * : * 2", 2),
        ("R: go : a : a : x 4", {"a": 2}),
        ("R: go : a : a 1 3", {"a": 2}),
        ("R: go : a 1 3 9 9 9 9", {"a": 2}),
        ("R: go : a : a : x 9\nR: * : * : * : * 1\nR: * : * : * : y 3", {"a": 2}),
        ("R: * : * : * : * 4\nR: go : * : a : y 0", {"a": 2}),
    ],
)
def test_forms_of_a_reward(entries, expected):
    assert document(BASE + entries)["rewards"]["a"]["go"] == expected


def test_values_and_discount():
    assert [document(f"values: {word}\n{BASE}")["objective"] for word in ("rewards", "cost")] == ["reward", "cost"]
    assert document(BASE)["discount"] == 1


def test_nothing_is_seen_before_the_first_action():
    model = read_cassandra(HEAD + "T: * identity\nO: * : * : x 1\nO: * : a 0 1")
    assert len(set(model.agent.of)) == 1 and model.sensor(0, 0) != model.sensor(1, 0)


def test_a_file_without_observations_is_an_mdp():
    found = document("states: 2\nactions: 1\nT: 0 uniform\nR: 0 : 1 : 0 5")
    assert found["observations"] == {"agent": "state"} and found["rewards"] == {"1": {"0": {"0": 5}}}


def test_a_shortest_path_ends_in_its_free_loops():
    model = read_cassandra("values: cost\n" + BASE + "T: go : * 1 0 0\nR: * : b : * : * 1\nR: * : c : * : * 1")
    assert [model.states[s] for s in model.terminal] == ["a"] and file_order(model).states == ("a", "b", "c")


def test_the_numbering_of_the_file_is_kept(tmp_path):
    (tmp_path / "m.POMDP").write_text(
        HEAD.replace("x y", "never x y") + "T: * uniform\nO: * : * 0 .5 .5\nO: go : a 0 0 1"
    )
    expected = (("a", "b", "c"), ("go", "stay"), ("never", "x", "y"))
    assert file_order(load_model(tmp_path / "m.POMDP", widen=0.1)) == expected
    save_model(load_model(tmp_path / "m.POMDP"), tmp_path / "again.pomdp")
    assert file_order(load_model(tmp_path / "again.pomdp")) == expected


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (BASE + "T: go : a 0.5 0.4999 0", "line 6: 'T: go : a': the probabilities sum to 0.9999"),
        (BASE + "OO: go : a : a 0 1", "line 6: unknown statement 'OO'"),
        (BASE + "T: go : a 0.5 0.5", "line 6: expected 3 numbers, found 2"),
        (BASE + "T: go : a 0,5 0,5 0", "line 6: .*decimals with a point"),
        (BASE + "T: go : a -1 1 1", "line 6: a probability cannot be negative"),
        (BASE + "T: og : a uniform", "line 6: unknown action 'og'"),
        (BASE + "T: go : 3 uniform", "line 6: there is no state 3"),
        (BASE + "O: go identity", "line 6: 'identity' does not fit"),
        (BASE + "R: go : a : a : x", "line 6: the file ends"),
        (BASE + "R: go 1", "line 6: 'R:' takes 2 to 4 fields"),
        (BASE + "states: 3", "line 6: 'states:' was already given on line 1"),
        (BASE + "start: 0 1", "line 6: expected 3 probabilities"),
        (BASE + "discount: 1.5", "line 6: the discount must be"),
        (HEAD + "T: go identity\nO: * uniform", "no entry gives the row 'T: stay : a'"),
        (HEAD + "T: * identity", "no entry gives the row 'O: go : a'"),
        ("", "'states:' is missing"),
    ],
)
def test_refusals(text, words):
    with pytest.raises(InputError, match=words):
        read_cassandra(text)


@pytest.mark.parametrize("text", ["states: 99999999999", "states: 9000\nactions: 2\nobservations: 1\nT: * uniform"])
def test_a_short_file_cannot_fill_the_memory(text):
    with pytest.raises(TooLargeError):
        read_cassandra(text)


def test_files_as_people_save_them(tmp_path):
    clean = digest(read_cassandra(DOORS))
    for text in ["\ufeff" + DOORS, DOORS.replace("\n", "\r\n"), DOORS.replace("\n", "\r"), DOORS.replace(" ", "\t")]:
        (tmp_path / "m.pomdp").write_bytes(text.encode())
        assert digest(load_model(tmp_path / "m.pomdp")) == clean
    mixed = DOORS.replace("listen", "écouter", 1).replace("listen", "e\u0301couter")
    assert read_cassandra(mixed).transitions == read_cassandra(DOORS).transitions


def test_fuzzed_files_give_a_model_or_a_refusal():
    chance, accepted = random.Random(3), 0
    pieces = [*":*#-.0179 \n", "", "T:", "R:", "start:", "uniform", "reset", "identity", "1e999", "é", "²", "\0"]
    for _ in range(2000):
        text = DOORS
        for _ in range(chance.randint(1, 3)):
            at = chance.randrange(len(text))
            text = text[:at] + chance.choice(pieces) + text[at + chance.choice([0, 1, 2, 12]) :]
        try:
            model = read_cassandra(text)
        except InputError as error:
            assert "line" in str(error) or "no entry gives" in str(error)
            continue
        accepted += 1
        assert all(sum(p.offset for p in row.entries.values()) == 1 for r in model.transitions for row in r.values())
    assert accepted > 50


ROOMS = {
    "actions": ["go", "jump", "T"],
    "initial": "the hall",
    "terminal": ["won", "lost"],
    "transitions": {
        "the hall": {"go": {"l": "1/3", "r": "2/3"}},
        "l": {"go": "the hall", "jump": {"won": 0.9, "lost": 0.1}, "T": "lost"},
        "r": {"go": "the hall", "jump": "lost", "T": {"won": "4/7", "r": "3/7"}},
    },
    "observations": {
        "agent": {"the hall": "hall", "l": {"*": {"x": 0.7, "y": 0.3}}, "r": {"*": {"x": 0.4, "y": 0.6}}},
        "public": {"the hall": "out", "*": "in"},
    },
}


@pytest.mark.parametrize(
    "keys",
    [
        {"objective": "reach", "goal": ["won"]},
        {"objective": "avoid", "goal": ["lost"], "discount": 0.5},
        {"objective": "cost", "rewards": {"the hall": {"go": 1}, "l": {"*": {"won": -5}}, "r": {"T": "-1/3"}}},
    ],
)
def test_a_written_file_has_the_same_value(tmp_path, keys):
    model = load_model(ROOMS | keys)
    save_model(model, tmp_path / "m.pomdp")
    assert rpomdp.solve(tmp_path / "m.pomdp", 4).lower == pytest.approx(rpomdp.solve(model, 4).lower, abs=1e-9)


def test_costs_are_written_as_rewards_and_read_back_as_costs(tmp_path):
    save_model(load_model(ROOMS | {"objective": "cost", "rewards": {"the hall": {"go": 2}}}), tmp_path / "m.pomdp")
    text = (tmp_path / "m.pomdp").read_text()
    assert "values: reward" in text and "R: 0 : 0 : * : * -2.0" in text
    for spelt in (text, text.replace(" ", "\xa0", 3)):
        model = read_cassandra(spelt)
        assert (model.sign, model.rewards[0][0].offset, model.rewards[0][1].offset) == (-1, 2, 22)


def test_only_a_known_model_is_written(tmp_path):
    with pytest.raises(InputError, match="--variable miss=VALUE"):
        save_model(load_model("tiger"), tmp_path / "m.pomdp")
    with pytest.raises(InputError, match="no observation before the first action"):
        save_model(load_model(ROOMS | {"initial": {"the hall": 0.5, "l": 0.5}}), tmp_path / "m.pomdp")
    save_model(load_model("tiger", variables={"miss": 0.15}), tmp_path / "m.pomdp")
    assert load_model(tmp_path / "m.pomdp").sensor(0, 0).entries[1].offset == Fraction(17, 20)
