"""Rules for the source as a whole that import-linter's layers can't express."""

import ast
import graphlib
from collections import defaultdict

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
