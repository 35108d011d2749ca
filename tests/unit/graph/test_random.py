"""Random graphs give the same records as plain lists of dicts, however they are run and cut."""

import pytest

from cluster.graph import run
from cluster.graph.columnar import batches
from cluster.graph.execution import running
from cluster.graph.operators import joining
from tests.support.random_graphs import check_case
from tests.support.seeds import seeds

pytestmark = pytest.mark.parametrize("part", seeds(1, 3))


@pytest.fixture
def tiny_budget(monkeypatch):
    """A few dozen records then take every path that gigabytes do."""
    monkeypatch.setattr(running, "BUDGETS_PER_MEMORY", 1 << 22)
    monkeypatch.setattr(batches, "BATCH_BYTES", 600)
    monkeypatch.setattr(joining, "PAIRS_AT_ONCE", 7)


def as_iterators(inputs):
    return {name: iter(records) for name, records in inputs.items()}


def test_in_one_thread(part):
    for seed in range(300)[part::3]:
        check_case(seed, run)


def test_record_by_record(tiny_budget, part):
    for seed in range(300, 450)[part::3]:
        check_case(seed, lambda graphs, inputs: run(graphs, as_iterators(inputs)))


def test_on_threads(part):
    for seed in range(450, 550)[part::3]:
        check_case(seed, lambda graphs, inputs: run(graphs, inputs, threads=2, maps=3))


def test_on_threads_with_little_memory(tiny_budget, part):
    for seed in range(550, 650)[part::3]:
        check_case(seed, lambda graphs, inputs: run(graphs, as_iterators(inputs), threads=1, maps=4, reducers=3))
