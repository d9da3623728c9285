"""Runs in new processes, with an empty cache or one from before an upgrade."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import rpomdp
from solvers.compiling import inner
from solvers.compiling.sources import fingerprint

PROJECT = Path(rpomdp.__file__).parents[1]
CALLEE = """
from typing import NamedTuple
from solvers.compiling import inner

class {name}(NamedTuple):
    {fields}

Argument = {name}

@inner
def scaled(number):
    return {factor} * number
"""
CALLER = """
import sys
import numpy as np
from callee import Argument, scaled
from solvers.compiling import outer

@outer
def add_up(total, pair, count):
    for _ in range(count):
        for _ in range(1000):
            total[0] += scaled(pair.first)

total = np.zeros(1)
add_up(total, Argument(first=1.0, second=10.0), int(sys.argv[1]))
print(total[0], len(add_up.signatures), len(add_up.stats.cache_hits))
"""


@pytest.fixture
def python(tmp_path):
    def run(*arguments, **variables):
        ours = ("NUMBA_", "RPOMDP_")
        environment = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
        environment |= {"NUMBA_CACHE_DIR": str(tmp_path / "cache"), "PYTHONPATH": str(PROJECT), **variables}
        command = [sys.executable, "-B", *arguments]
        return subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=True).stdout

    return run


def install(folder, factor=2, name="Pair", fields=("first", "second")):
    declared = "\n    ".join(f"{field}: float" for field in fields)
    (folder / "callee.py").write_text(CALLEE.format(name=name, factor=factor, fields=declared))
    (folder / "caller.py").write_text(CALLER)


def test_the_first_plan_waits_for_no_compiling(python, tmp_path):
    first = json.loads(python("-m", "rpomdp", "plan", "tiger", "--tolerance", "0.01", "--json"))
    assert not list(tmp_path.rglob("*.nbc"))
    assert first["status"] == "optimal"
    assert first["lower"] <= 8.9668376 <= first["upper"]


def test_a_kernel_is_compiled_once_it_is_slow_and_then_kept(python, tmp_path):
    install(tmp_path)
    assert python("caller.py", "1").split() == ["2000.0", "0", "0"]
    assert python("caller.py", "100000").split() == ["200000000.0", "1", "0"]
    assert python("caller.py", "1").split() == ["2000.0", "1", "1"]


def test_a_kernel_is_compiled_once_many_runs_have_waited_for_it(python, tmp_path):
    install(tmp_path)
    python("caller.py", "100000")
    [compiled] = tmp_path.rglob("*.nbc")
    compiled.unlink()
    (compiled.parent / f"{compiled.name.split('.')[1].rpartition('-')[0]}.seconds").write_bytes(b"...")
    assert python("caller.py", "1").split() == ["2000.0", "1", "0"]


def test_a_read_only_install_without_a_home_compiles_in_every_run(python, tmp_path):
    install(tmp_path)
    # A file stands where each of numba's folders would be, which stops the superuser too.
    for name in ("__pycache__", "blocked"):
        (tmp_path / name).touch()
    blocked = dict.fromkeys(("NUMBA_CACHE_DIR", "HOME", "XDG_CACHE_HOME"), str(tmp_path / "blocked" / "folder"))
    assert python("caller.py", "1", **blocked).split()[0] == "2000.0"
    for _ in range(2):
        assert python("caller.py", "1", RPOMDP_COMPILE="always", **blocked).split() == ["2000.0", "1", "0"]


def test_code_that_is_called_by_address_compiles_while_the_rest_is_interpreted(python):
    script = "import numba; from solvers.balls import l1; print(l1.solve.address > 0, numba.config.DISABLE_JIT)"
    assert python("-c", script, NUMBA_DISABLE_JIT="1").split() == ["True", "1"]


def test_an_upgrade_leaves_nothing_stale(python, tmp_path):
    def total(**changes):
        install(tmp_path, **changes)
        return float(python("caller.py", "1", RPOMDP_COMPILE="always").split()[0])

    assert total() == 2000
    assert total(factor=3) == 3000
    assert total(fields=("second", "first")) == 2000
    assert total(name="Renamed") == 2000


def test_a_fingerprint_covers_the_code_of_an_enclosed_callee():
    def caller_of(callee):
        inner(callee)
        return inner(lambda x: callee(x))

    doubling = fingerprint(caller_of(lambda x: 2 * x))
    assert doubling == fingerprint(caller_of(lambda x: 2 * x))
    assert doubling != fingerprint(caller_of(lambda x: 3 * x))
