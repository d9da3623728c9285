"""A PRISM file with its constants set, its modules renamed and its expressions compiled."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, TypeVar

from posg.errors import InputError, at, unknown
from posg.numbers import rational
from posg.polynomial import Polynomial
from rpomdp.formats.model_formats import ReaderOptions
from rpomdp.formats.prism import syntax
from rpomdp.formats.prism.commands import Command, StateVariable, outside
from rpomdp.formats.prism.distributions import Distributions
from rpomdp.formats.prism.initial_state import only_state_satisfying
from rpomdp.formats.prism.operators import combine
from rpomdp.formats.prism.scope import Scope
from rpomdp.formats.prism.terms import (
    Term,
    Valuation,
    constant_term,
    converted,
    evaluated,
    variable_term,
    without_parameters,
)

_CHAIN_TYPES = ("dtmc", "probabilistic")
_DECISION_TYPES = ("mdp", "nondeterministic", "pomdp")
_INTEGERS = range(-(2**31), 2**31)  # PRISM's `int`
Declared = TypeVar("Declared", syntax.Constant, syntax.Definition, syntax.Variable, syntax.RewardStructure)


class RewardTerms(NamedTuple):
    """A reward structure. What a step pays is the sum of the terms for its state and of those for its action."""

    name: str
    terms: Mapping[str | None, Sequence[Term]]  # by action, and under None for the state


class _ModuleCopy(NamedTuple):
    """A module as the text of one that is written out, and the renaming to apply to that."""

    name: str
    text: syntax.Module
    renaming: Mapping[str, str]


class Program:
    """All that is needed to explore the states. Making one checks every name and type."""

    def __init__(self, source: syntax.ProgramSyntax, options: ReaderOptions) -> None:
        model_type = _model_type(source)
        self.is_chain = model_type in _CHAIN_TYPES
        self.is_partially_observed = model_type == "pomdp" or (bool(source.observables) and not options.as_in_0_2_0)
        self.parameters = list(options.variables)
        self.distributions = Distributions(options.variables, options.as_in_0_2_0)

        copies = _module_copies(source)
        declarations = _variable_declarations(source, copies)
        self.scope = _file_scope(source, [declared for declared, _ in declarations], options)
        self.variables: dict[str, StateVariable] = {}
        defaults = tuple(self._declare(declared, copy) for declared, copy in declarations)
        self.initial = self._initial_state(source, [declared for declared, _ in declarations], defaults)

        self.modules = [self._commands(copy) for copy in copies]
        self.has_intervals = any(command.has_intervals for commands in self.modules for command in commands)
        if self.has_intervals and self.parameters:
            raise InputError(f"intervals and variables cannot be mixed; give --const {min(self.parameters)}=VALUE")
        self.participants = _participants(self.modules)
        _check_shared_writes(self.modules)

        self.labels = self._definitions("label", source.labels, "bool")
        self.observables = self._definitions("observable", source.observables, None)
        _by_name("reward structure", [structure for structure in source.reward_structures if structure.name])
        self.reward_structures = [self._reward_terms(structure) for structure in source.reward_structures]

    def _declare(self, declared: syntax.Variable, copy: _ModuleCopy | None) -> int:
        """Add a variable, and give the value that it starts with."""
        scope = self.scope.renamed(copy.renaming if copy else {})
        with at(f"line {declared.line}"):
            values: Sequence[int] = (False, True) if declared.type == "bool" else _INTEGERS
            start: int = False if declared.type == "bool" else 0
            if declared.bounds:
                low, high = (scope.constant_value(end, "int") for end in declared.bounds)
                if low > high or low not in _INTEGERS or high not in _INTEGERS:
                    raise InputError(f"the range of {declared.name} is empty, or passes 32 bits")
                values = range(low, high + 1)
                start = low
            variable = StateVariable(declared.name, len(self.variables), declared.type, values, copy and copy.name)
            if declared.initial is not None:
                start = scope.constant_value(declared.initial, declared.type)
                if start not in values:
                    raise InputError(f"{declared.name} starts {outside(variable)}")
        self.variables[declared.name] = variable
        return start

    def _initial_state(
        self, source: syntax.ProgramSyntax, declarations: Sequence[syntax.Variable], defaults: Valuation
    ) -> Valuation:
        if not source.initial_states:
            return defaults
        line, _, condition = source.initial_states[-1]
        with at(f"line {line}"):
            if len(source.initial_states) > 1 or any(declared.initial is not None for declared in declarations):
                raise InputError("the initial state is given both by 'init ... endinit' and in another place")
            return only_state_satisfying(condition, self.scope, list(self.variables.values()))

    def _commands(self, copy: _ModuleCopy) -> list[Command]:
        scope = self.scope.renamed(copy.renaming)
        commands = []
        for command in copy.text.commands:
            with at(f"line {command.line}" + f", in the module {copy.name!r}" * bool(copy.renaming)):
                commands.append(Command(command, copy.name, scope, self.variables, self.distributions))
        return commands

    def _definitions(self, kind: str, sources: Sequence[syntax.Definition], type_name: str | None) -> dict[str, Term]:
        terms = {}
        for line, name, expression in _by_name(kind, sources).values():
            with at(f"line {line}"):
                terms[name] = without_parameters(self.scope.compile(expression, type_name))
        return terms

    def _reward_terms(self, structure: syntax.RewardStructure) -> RewardTerms:
        terms: dict[str | None, list[Term]] = {}
        for line, action, guard, amount in structure.rewards:
            with at(f"line {line}"):
                if action and action not in self.participants:
                    raise unknown("action", action, self.participants)
                cases = [self.scope.compile(guard, "bool"), self.scope.compile(amount, "double"), _NOTHING]
                terms.setdefault(action, []).append(combine("?", cases))
        return RewardTerms(structure.name, terms)


_NOTHING = constant_term("int", 0)


def _model_type(source: syntax.ProgramSyntax) -> str:
    if len(source.model_types) > 1:
        raise InputError(f"the type of model is given more than once: {', '.join(source.model_types[:5])}")
    model_type = source.model_types[0] if source.model_types else "mdp"
    if model_type not in (*_CHAIN_TYPES, *_DECISION_TYPES):
        raise InputError(f"it is a {model_type}, and only POMDPs, MDPs and DTMCs are read")
    if model_type in _CHAIN_TYPES and source.observables:
        raise InputError(f"line {source.observables[0].line}: a Markov chain cannot have observables")
    if not source.modules:
        raise InputError("it has no module")
    return model_type


def _by_name(kind: str, declarations: Iterable[Declared]) -> dict[str, Declared]:
    named: dict[str, Declared] = {}
    for declared in declarations:
        if declared.name in named:
            lines = sorted((named[declared.name].line, declared.line))
            raise InputError(f"line {lines[1]}: the {kind} {declared.name!r} was already declared on line {lines[0]}")
        named[declared.name] = declared
    return named


def _module_copies(source: syntax.ProgramSyntax) -> list[_ModuleCopy]:
    """Every module, in the file's order. A renamed one may be based on any that is written out or comes earlier."""
    copies: dict[str, _ModuleCopy] = {}
    written = {module.name: module for module in source.modules if isinstance(module, syntax.Module)}
    bases = {name: _ModuleCopy(name, module, {}) for name, module in written.items()}
    formulas = {formula.name for formula in source.formulas}
    for module in source.modules:
        with at(f"line {module.line}"):
            if module.name in copies:
                raise InputError(f"there are two modules named {module.name!r}")
            if isinstance(module, syntax.RenamedModule):
                if module.base not in bases:
                    raise unknown("module", module.base, bases)
                bases[module.name] = _renamed(bases[module.base], module, formulas)
            copies[module.name] = bases[module.name]
    return list(copies.values())


def _renamed(base: _ModuleCopy, module: syntax.RenamedModule, formulas: set[str]) -> _ModuleCopy:
    renaming: dict[str, str] = {}
    for old, new in module.renamings:
        if old in renaming:
            raise InputError(f"{old!r} is renamed twice")
        if old in formulas:
            raise InputError(f"the formula {old!r} cannot be renamed, since formulas are expanded first")
        renaming[old] = new
    for variable in base.text.variables:
        name = base.renaming.get(variable.name, variable.name)
        if name not in renaming:
            raise InputError(f"the module {module.name!r} must rename the variable {name!r}")
    composed = renaming | {old: renaming.get(new, new) for old, new in base.renaming.items()}
    return _ModuleCopy(module.name, base.text, composed)


def _variable_declarations(
    source: syntax.ProgramSyntax, copies: Sequence[_ModuleCopy]
) -> list[tuple[syntax.Variable, _ModuleCopy | None]]:
    """Each variable under its final name, with its module."""
    declarations: list[tuple[syntax.Variable, _ModuleCopy | None]] = [(v, None) for v in source.global_variables]
    for copy in copies:
        for variable in copy.text.variables:
            declarations.append((variable._replace(name=copy.renaming.get(variable.name, variable.name)), copy))
    return declarations


def _file_scope(source: syntax.ProgramSyntax, variables: Sequence[syntax.Variable], options: ReaderOptions) -> Scope:
    declarations: list = [*source.constants, *source.formulas, *variables]
    _by_name("name", declarations)
    constants = _by_name("constant", source.constants)
    terms = {variable.name: variable_term(variable.type, position) for position, variable in enumerate(variables)}
    terms |= _given_constants(constants, options)
    scope = Scope(terms, constants, _by_name("formula", source.formulas), as_in_0_2_0=options.as_in_0_2_0)
    for name in constants:
        scope.constant(name)
    for name in scope.formulas:
        scope.formula(name)
    return scope


def _given_constants(constants: Mapping[str, syntax.Constant], options: ReaderOptions) -> dict[str, Term]:
    """The constants that the user sets or makes parameters, in place of any value in the file."""
    for name in (*options.constants, *options.variables):
        if name not in constants:
            raise unknown("constant", name, constants)
    terms = {}
    for name, value in options.constants.items():
        given = constant_term("bool", value) if isinstance(value, bool) else constant_term("double", rational(value))
        with at(f"the constant {name!r}"):
            terms[name] = evaluated(converted(given, constants[name].type))
    for index, name in enumerate(options.variables):
        if constants[name].type != "double":
            raise InputError(f"only a double can be a variable; give --const {name}=VALUE")
        terms[name] = constant_term("double", Polynomial.variable(index))
    for name, constant in constants.items():
        if constant.value is None and name not in terms:
            hint = f", or --variable {name}=LOW:HIGH" if constant.type == "double" else ""
            raise InputError(f"the constant {name!r} has no value; give --const {name}=VALUE{hint}")
    return terms


def _participants(modules: Sequence[Sequence[Command]]) -> dict[str, list[int]]:
    """For each action, in the order of the file, the modules that must all take part in it."""
    participants: dict[str, list[int]] = {}
    for number, commands in enumerate(modules):
        for action in dict.fromkeys(command.action for command in commands if command.action):
            participants.setdefault(action, []).append(number)
    return participants


def _check_shared_writes(modules: Sequence[Sequence[Command]]) -> None:
    writers: dict[tuple[str, StateVariable], int] = {}
    for number, commands in enumerate(modules):
        for command in commands:
            for variable in command.writes if command.action else ():
                if writers.setdefault((command.action, variable), number) != number:
                    raise InputError(
                        f"line {command.line}: two modules set the global {variable.name!r} on [{command.action}]"
                    )
