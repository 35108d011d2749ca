"""Finds the messages in the product's source, so that a test can require a case for each."""

import ast
import re
from pathlib import Path

import cluster


def wordings(package, but=None):
    """The fixed parts of a package's messages: what is raised, and whatever reads "cause; way out"."""
    for path in sorted((Path(cluster.__file__).parent / package).rglob("*.py")):
        nodes = [] if path.parent.name == but else list(ast.walk(ast.parse(path.read_text())))
        docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
        raised = {inner for node in nodes if isinstance(node, ast.Raise) for inner in ast.walk(node)}
        for node in nodes:
            is_text = isinstance(node, ast.Constant) and isinstance(node.value, str) and node not in docstrings
            if is_text and re.search(r"\w \w+ \w" if node in raised else r"; \w+ \w", node.value):
                yield f"{path.name}:{node.lineno}", node.value
