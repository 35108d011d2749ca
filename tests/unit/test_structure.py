"""Rules for the source as a whole that import-linter's layers can't express."""

import ast
import graphlib
from collections import Counter, defaultdict

import grimp

from tests.support.harness import ROOT


def test_no_modules_import_each_other_in_a_circle():
    """Imports within functions, and those for type checking, count too. The error lists the circle."""
    imports = grimp.build_graph("cluster", cache_dir=None)
    graphlib.TopologicalSorter(
        {name: imports.find_modules_directly_imported_by(name) for name in imports.modules}
    ).prepare()


def test_no_class_name_is_defined_twice():
    places = defaultdict(list)
    for path in (ROOT / "cluster").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.ClassDef):
                places[node.name].append(f"{path.relative_to(ROOT)}:{node.lineno}")
    assert {name: found for name, found in places.items() if len(found) > 1} == {}


def test_no_kernels_constant_is_defined_twice():
    """They number the fields of kernels' states, so a second one would quietly move the first."""
    for path in (ROOT / "cluster").rglob("kernels/__init__.py"):
        assigned = [
            node for top in ast.parse(path.read_bytes()).body if isinstance(top, ast.Assign) for node in top.targets
        ]
        names = Counter(node.id for target in assigned for node in ast.walk(target) if isinstance(node, ast.Name))
        assert [name for name, times in names.items() if times > 1] == [], path
