"""No modules import each other in a circle. The contracts in pyproject.toml order the packages."""

from graphlib import TopologicalSorter

import grimp

PACKAGES = ("posg", "reductions", "solvers", "theory_checks", "rpomdp")


def test_no_circular_imports():
    graph = grimp.build_graph(*PACKAGES, exclude_type_checking_imports=True, cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert set(TopologicalSorter(imports).static_order()) == graph.modules  # a cycle raises, and is named
