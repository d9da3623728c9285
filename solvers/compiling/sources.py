"""What a kernel is made of: its own code, and the functions and constants that it names, in whatever file they are."""

import hashlib
from collections.abc import Iterator
from functools import cache
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

OPTIONS_OF: dict[FunctionType, dict[str, Any]] = {}  # numba's options, for each function that it may compile


def source_of(value: object) -> FunctionType | None:
    """The plain function behind one of the decorators' results, or None for any other value."""
    function = getattr(value, "py_func", value)
    return function if isinstance(function, FunctionType) and function in OPTIONS_OF else None


def _code_objects(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _code_objects(constant)


def globals_of(function: FunctionType) -> dict[str, object]:
    """The globals that it names. What it may take from a module of its own package is listed as `module.name`."""
    names = dict.fromkeys(name for code in _code_objects(function.__code__) for name in code.co_names)
    found = {name: function.__globals__[name] for name in names if name in function.__globals__}
    package = function.__module__.partition(".")[0]
    for alias, value in list(found.items()):
        if isinstance(value, ModuleType) and value.__name__.partition(".")[0] == package:
            found |= {f"{alias}.{name}": vars(value)[name] for name in names if name in vars(value)}
    return found


def _named_by(function: FunctionType) -> dict[str, object]:
    """Its globals and what it has from an enclosing function. numba builds in both."""
    enclosed = (cell.cell_contents for cell in function.__closure__ or ())
    return globals_of(function) | dict(zip(function.__code__.co_freevars, enclosed))


@cache
def with_callees(function: FunctionType) -> list[FunctionType]:
    found = [function]
    for caller in found:
        for value in _named_by(caller).values():
            if (callee := source_of(value)) and callee not in found:
                found.append(callee)
    return found


def code_size(function: FunctionType) -> int:
    """In bytes of bytecode, with its callees."""
    return sum(len(part.__code__.co_code) for part in with_callees(function))


@cache
def fingerprint(function: FunctionType) -> str:
    """It changes with anything that numba would build into the compiled function."""
    described = []
    for part in with_callees(function):
        for code in _code_objects(part.__code__):
            described += [code.co_code.hex(), _described((code.co_consts, code.co_names, code.co_varnames))]
        described += map(_described, (part.__defaults__, OPTIONS_OF[part], _named_by(part)))
    return hashlib.sha256("\n".join(described).encode()).hexdigest()


def _described(value: object) -> str:
    """Text that is the same in every process, and so holds no address and no order of a set."""
    if isinstance(value, dict):
        return _described(tuple(value.items()))
    if isinstance(value, tuple):
        return f"{type(value).__name__}({', '.join(map(_described, value))})"
    if isinstance(value, set | frozenset):
        return repr(sorted(map(_described, value)))
    if isinstance(value, np.ndarray):
        return f"{value.dtype} {value.tolist()}"
    if isinstance(value, CodeType):
        return value.co_name
    if isinstance(value, ModuleType):
        return value.__name__
    if callable(value):
        named = getattr(value, "py_func", value)
        return " ".join(str(getattr(named, part, "")) for part in ("__module__", "__name__", "_fields"))
    return repr(value)
