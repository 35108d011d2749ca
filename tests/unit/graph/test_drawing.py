"""Drawings of graphs."""

import re
from itertools import combinations
from xml.etree import ElementTree

import pytest

from cluster.errors import UsageError
from cluster.graph import Count, Graph, LowerCase, draw
from examples import tf_idf
from tests.support.harness import ROOT
from tests.support.random_graphs import random_case

DOCS = Graph.input("docs")
GRAPH = DOCS.map(LowerCase("text")).join(DOCS.reduce(Count()), on=[]).sort("text")
SVG = "{http://www.w3.org/2000/svg}"


def boxes(svg):
    return {
        group.get("data-node"): group.find(f"{SVG}rect").attrib for group in ElementTree.fromstring(svg).iter(f"{SVG}g")
    }


def test_every_format_has_the_same_nodes_edges_and_colours():
    green, white, blue, orange, violet, red = "#98fb98", "#ffffff", "#90caf9", "#ffa500", "#ee82ee", "#ff8a80"
    colours = {"n1": green, "n2": white, "n3": blue, "n4": orange, "n5": violet, "out1": red}
    edges = [("n1", "n2"), ("n1", "n3"), ("n2", "n4"), ("n3", "n4"), ("n4", "n5"), ("n5", "out1")]
    mermaid, dot = GRAPH.draw(), GRAPH.draw("dot")
    fills = dict(re.findall(r"classDef (\w+) fill:(#\w+)", mermaid))
    assert {node: fills[kind] for node, kind in re.findall(r'(\w+)\[".*"\]:::(\w+)', mermaid)} == colours
    assert dict(re.findall(r'(\w+) \[label=.*fillcolor="(#\w+)"', dot)) == colours
    assert {node: box["fill"] for node, box in boxes(GRAPH._repr_svg_()).items()} == colours
    assert re.findall(r"(\w+) -->\S* (\w+)", mermaid) == re.findall(r"(\w+) -> (\w+)", dot) == edges


def test_boxes_lie_apart_and_inside_the_picture():
    for seed in range(100):
        svg = draw({name: stream.graph for name, stream in random_case(seed)[1].items()}, "svg")
        width, height = (float(ElementTree.fromstring(svg).get(side)) for side in ("width", "height"))
        places = [[float(box[key]) for key in ("x", "y", "width", "height")] for box in boxes(svg).values()]
        assert all(0 < x < x + w < width and 0 < y < y + h < height for x, y, w, h in places)
        assert all(a[1] != b[1] or a[0] + a[2] < b[0] or b[0] + b[2] < a[0] for a, b in combinations(places, 2))


def test_names_stay_text():
    name = '"]<b>&\\\x1b`'
    graph = Graph.input(name)
    assert '1. "]<b>&\\\\x1b`' in ElementTree.fromstring(graph.draw("svg")).itertext()
    assert 'n1["1. #34;#93;#60;b#62;#38;#92;#92;x1b#96;"]' in graph.draw()
    assert r'label="1. \"]<b>&amp;\\\\x1b`"' in graph.draw("dot")


def test_a_picture_needs_nothing_from_the_network(tmp_path):
    GRAPH.draw(tmp_path / "graph.html")
    page = (tmp_path / "graph.html").read_text()
    assert "<svg" in page
    assert not re.search("src=|href=|<script", page)
    with pytest.raises(UsageError, match=r"\.svg"):
        GRAPH.draw(tmp_path / "graph.png")


def test_the_drawing_in_the_docs_is_current():
    assert (ROOT / "docs/tf_idf.svg").read_text() == tf_idf.graph.draw("svg")
