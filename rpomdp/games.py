"""The stages of the reduction, for inspection, for Pyomo, for other tools' files, and for OpenSpiel."""

from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from posg.documents import lookup
from posg.errors import InputError, brief, missing_extra, unknown
from posg.geometry import ranges
from posg.model import Model
from posg.numbers import Q, plain, rational
from posg.policy import AgentPolicy, NaturePolicy
from posg.question import ask, require_standard
from posg.result import Result
from reductions import strategies
from reductions.game import PLAYERS, Player, Posg
from reductions.pyomo_model import pyomo_model, solved_plan
from reductions.realisation_plans import realisation_plan
from reductions.rules import Rules
from reductions.sequence_form import SequenceForm, sequence_form
from reductions.tree import GameTree, unroll, whole_tree
from rpomdp.asking import horizon_of, model_for
from rpomdp.formats.efg import efg_text, label
from rpomdp.formats.files import PathLike, write_text
from rpomdp.formats.markup import checked_suffix
from rpomdp.formats.models import MODEL_SUFFIXES, ModelLike, horizon_for, load_model, save_model
from rpomdp.formats.sequence_form import sequence_names, write_lp, write_mps, write_npz
from rpomdp.keywords import Shaping
from rpomdp.saving import check_out
from solvers.tree.restriction import RestrictedMoves

if TYPE_CHECKING:
    from pyomo.environ import ConcreteModel

MAX_EXPORT_EDGES = 1_500_000


class ReducedGame:
    """A model and a question as a finite game, which `reduce` returns. Each stage is built when it is first used.

    Attributes:
        posg: The turn-based, two-sided, partially observable stochastic game.

    Examples:
        >>> import pyomo.environ as pyo
        >>> import rpomdp
        >>> game = rpomdp.reduce("tiger", horizon=2)
        >>> lp = game.to_pyomo()
        >>> _ = pyo.SolverFactory("highs").solve(lp)
        >>> round(pyo.value(lp.objective), 6), lp.x["listen"].value
        (-1.95, 1.0)
        >>> round(rpomdp.evaluate("tiger", game.agent_policy(lp), horizon=2).value, 6)
        -1.95
    """

    def __init__(self, posg: Posg) -> None:
        self.posg = posg

    @cached_property
    def tree(self) -> GameTree:
        """The game tree, in rationals. Raises `TooLargeError` past 1,500,000 edges."""
        return whole_tree(self.posg, exact=True, limit=MAX_EXPORT_EDGES)

    @cached_property
    def sequence_form(self) -> SequenceForm:
        """The matrices of max_x min_y xᵀ A y subject to E x = e and F y = f, in rationals."""
        return sequence_form(self.tree)

    @property
    def note(self) -> str:
        """What the game's value means."""
        rules = self.posg.rules
        if rules.finite and self.posg.points is None:
            return f"{rules.question}. The value of this game is that of the robust POMDP."
        return (
            f"{rules.question}. Nature is restricted to some points of the uncertainty set, so the value of this game "
            "is only the optimistic end of the robust POMDP's value."
        )

    def to_pyomo(self, player: Player = "agent") -> "ConcreteModel":
        """The sequence-form LP as a new Pyomo model, whose optimum is the game's value in the model's units.

        Args:
            player: Whose LP it is: "agent", or "nature" for the dual program.

        Returns:
            A model with the variables `x` (the agent's realisation plan, by sequence) and `q` (by information set of
            nature), the constraints `realisation` and `best_response`, the `objective`, and the suffix `dual`. In
            nature's LP the variables are `y` and `p`. An index is a history, such as "listen [hear-left] listen".

        Raises:
            TooLargeError: If the game tree is too large.

        Examples:
            >>> import rpomdp
            >>> lp = rpomdp.reduce("tiger", horizon=1).to_pyomo()
            >>> print(lp.realisation["(start)"].expr)
            x[listen] + x[open-left] + x[open-right] - x['(empty)']  ==  0.0
        """
        if player not in PLAYERS:
            raise unknown("player", player, PLAYERS)
        return pyomo_model(self.sequence_form, player)

    def agent_policy(self, lp: "ConcreteModel") -> AgentPolicy:
        """The agent's policy in the solution of a model from `to_pyomo`.

        Args:
            lp: The agent's LP, solved; or nature's, solved by a solver that returns duals.

        Returns:
            A controller in the model's names, for `evaluate`, `simulate` or `save_policy`.

        Raises:
            InputError: If `lp` holds no such solution, or comes from another game.
        """
        return strategies.agent_policy(self.tree, solved_plan(self.sequence_form, lp, "agent"))

    def nature_policy(self, lp: "ConcreteModel") -> NaturePolicy:
        """Nature's policy in the solution of a model from `to_pyomo`.

        Args:
            lp: The agent's LP, solved by a solver that returns duals; or nature's, solved.

        Returns:
            A controller in the model's names.

        Raises:
            InputError: If `lp` holds no such solution, or comes from another game.
        """
        return strategies.nature_policy(self.tree, solved_plan(self.sequence_form, lp, "nature"))

    def policies(self, x: ArrayLike, y: ArrayLike) -> tuple[AgentPolicy, NaturePolicy]:
        """Both players' policies from realisation plans that were found elsewhere, as from an .npz file.

        Args:
            x: The agent's plan, with a weight for each column of E.
            y: Nature's plan, with a weight for each column of F.

        Returns:
            The agent's controller and nature's, in the model's names.
        """
        form = self.sequence_form
        agent_plan = np.asarray(x, dtype=float)[form.agent_column]
        nature_plan = np.asarray(y, dtype=float)[form.nature_column]
        return strategies.agent_policy(self.tree, agent_plan), strategies.nature_policy(self.tree, nature_plan)

    def sequence_names(self, player: Player) -> list[str]:
        """For each of the player's sequences in the tree, its information set as in an .efg file, and its last move."""
        return sequence_names(self.tree, player)

    def export(self, path: PathLike) -> None:
        """Write the game for another tool.

        Args:
            path: Its ending picks the content: .efg for the tree, .lp or .mps for the LP, .npz for the matrices.
        """
        WRITERS[checked_suffix(path, GAME_SUFFIXES)](self, path)

    def to_openspiel(self) -> Any:
        """The tree as a `pyspiel.Game`. Player 0 is the agent, and costs are negated."""
        try:
            import pyspiel
        except ImportError:
            raise missing_extra("OpenSpiel's game", "openspiel") from None
        return pyspiel.load_efg_game(efg_text(self.tree, self.note))


def _note_on_payoffs(game: ReducedGame) -> str:
    """For the formats in which the agent always maximises."""
    return game.note if game.posg.model.sign > 0 else f"{game.note} Payoffs are negated costs."


WRITERS: dict[str, Callable[[ReducedGame, PathLike], None]] = {
    ".efg": lambda game, path: write_text(path, efg_text(game.tree, _note_on_payoffs(game))),
    ".lp": lambda game, path: write_lp(game.sequence_form, path, game.note),
    ".mps": lambda game, path: write_mps(game.sequence_form, path, game.note),
    ".npz": lambda game, path: write_npz(game.sequence_form, path, _note_on_payoffs(game)),
}
GAME_SUFFIXES = tuple(WRITERS)
SUFFIXES = GAME_SUFFIXES + MODEL_SUFFIXES


def whole_point(model: Model, values: Mapping[str, object]) -> list[Q]:
    """A user's value for every variable, by number. It must lie in the uncertainty set."""
    uncertainty = model.uncertainty
    numbers = {name: variable for variable, name in enumerate(uncertainty.names)}
    point = {lookup("variable", name, numbers): rational(value) for name, value in values.items()}
    if missing := [name for name, variable in numbers.items() if variable not in point]:
        others = f" and {len(missing) - 1:,} more" if len(missing) > 1 else ""
        raise InputError(f"a whole point of the uncertainty set needs a value for {brief(missing[0])}{others}")
    for block in uncertainty.blocks:
        own_values = tuple(point[variable] for variable in block.variables)
        if not block.contains(own_values, ranges(uncertainty, block, {})):
            outside = {uncertainty.names[variable]: plain(point[variable]) for variable in block.variables}
            raise InputError(f"{brief(outside)} is outside the uncertainty set")
    return [point[variable] for variable in range(len(point))]


def reduce(
    model: ModelLike,
    horizon: int | None = None,
    *,
    stickiness: str | None = None,
    order: str | None = None,
    nature_sees: str | None = None,
    points: Iterable[Mapping[str, object]] | None = None,
) -> ReducedGame:
    """The finite zero-sum game of a robust POMDP: its POSG, its tree, its sequence form and its LP.

    Args:
        model: A model, its file, its dictionary or the name of an example.
        horizon: The number of decisions. It may be left out only if the model's property bounds the steps.
        stickiness: As for `solve`.
        order: As for `solve`.
        nature_sees: As for `solve`.
        points: The assignments that nature may play, each with a value for every variable. By default it plays the
            corners of the uncertainty set.

    Returns:
        The game. Its `note` says whether its value is the robust POMDP's, or only the optimistic end of that.

    Raises:
        InputError: If there is no horizon, or a point lies outside the uncertainty set.

    Examples:
        >>> import rpomdp
        >>> game = rpomdp.reduce("tiger", horizon=2)
        >>> game.sequence_form.payoff.shape
        (16, 5)
    """
    loaded = load_model(model)
    steps = horizon_of(horizon_for(loaded, horizon))
    if steps is None:
        raise InputError("a game needs a horizon")
    question = ask(loaded, steps, stickiness, order, nature_sees)
    require_standard(loaded, question, "the export of a game")
    rules = Rules(loaded, question)
    listed = None if points is None else [whole_point(loaded, point) for point in points]
    if listed == []:
        raise InputError("nature needs at least one point")
    return ReducedGame(Posg(rules, listed))


def export(
    model: ModelLike,
    path: PathLike,
    horizon: int | None = None,
    *,
    stickiness: str | None = None,
    order: str | None = None,
    nature_sees: str | None = None,
    points: Iterable[Mapping[str, object]] | None = None,
    fully_observed: bool = False,
    **shaping: Unpack[Shaping],
) -> str | None:
    """Write the model, or its game as `reduce` builds it, for another tool.

    Args:
        model: A model, its file, its dictionary or the name of an example.
        path: Its ending picks the format: .efg, .lp, .mps or .npz for the game; .toml, .json, .pomdp or .drn for the
            model.
        horizon: The number of decisions, which a game needs.
        stickiness: As for `solve`.
        order: As for `solve`.
        nature_sees: As for `solve`.
        points: As for `reduce`.
        fully_observed: Whether the agent sees the state.
        **shaping: As for `load_model`.

    Returns:
        For a game, the note that says what its value means; for a model, None.

    Raises:
        InputError: If the ending is unknown, the format cannot hold the model, or the game is too large.

    Examples:
        >>> import pathlib, tempfile
        >>> import rpomdp
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     note = rpomdp.export("tiger", pathlib.Path(folder, "tiger.lp"), horizon=2)
        >>> note.endswith("The value of this game is that of the robust POMDP.")
        True
    """
    check_out(path, suffixes=SUFFIXES)
    loaded = model_for(model, fully_observed, shaping)
    if Path(path).suffix.lower() not in GAME_SUFFIXES:
        save_model(loaded, path)
        return None
    if horizon_of(horizon_for(loaded, horizon)) is None:
        raise InputError(f"{path}: a game needs a horizon")
    game = reduce(loaded, horizon, stickiness=stickiness, order=order, nature_sees=nature_sees, points=points)
    game.export(path)
    return game.note


def to_openspiel(result: Result) -> tuple[Any, Any]:
    """A result's game and policies for OpenSpiel, which can then check the equilibrium independently.

    Args:
        result: Of a question with a horizon.

    Returns:
        A `pyspiel.Game` on the corners and on the points that the result uses, and both policies as one
        `TabularPolicy`.

    Raises:
        InputError: If the extra "openspiel" is not installed, the result has no horizon, or the game is too large.

    Examples:
        >>> import rpomdp
        >>> game, policy = rpomdp.to_openspiel(rpomdp.solve("tiger", horizon=2))  # doctest: +SKIP
        >>> game.num_players()  # doctest: +SKIP
        2
    """
    if result.question.horizon is None:
        raise InputError("a game needs a horizon")
    require_standard(result.model, result.question, "the export of a game")
    posg = Posg(Rules(result.model, result.question))
    nature_moves = RestrictedMoves(posg, [result.nature], with_legal_moves=True, complete=True)
    game = ReducedGame(posg)
    game.tree = unroll(posg, exact=True, generators={"nature": nature_moves}, limit=MAX_EXPORT_EDGES)
    spiel = game.to_openspiel()
    return spiel, _tabular_policy(spiel, game.tree, result)


def _tabular_policy(spiel: Any, tree: GameTree, result: Result) -> Any:
    from open_spiel.python.policy import TabularPolicy

    plans = {"agent": realisation_plan(tree, result.agent), "nature": realisation_plan(tree, result.nature)}
    table = TabularPolicy(spiel)
    for state, probabilities in zip(table.states, table.action_probability_array):
        player = PLAYERS[state.current_player()]
        own = tree.sequences(player)
        infoset = int(state.information_state_string().split()[-1])  # the end of `infoset_name`
        weights = {
            label(tree.posg.move_name(player, own.move[sequence])): plans[player][sequence]
            for sequence in range(*own.infoset.searchsorted([infoset, infoset + 1]))
        }
        if total := sum(weights.values()):  # elsewhere the player's own moves never lead, and any play will do
            for action in state.legal_actions():
                probabilities[action] = weights[state.action_to_string(action)] / total
    return table
