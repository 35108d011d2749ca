"""Several reducers in one step, against plain Python."""

import datetime as dt
import math
import random
from decimal import Decimal

import pyarrow as pa
import pytest

from cluster.errors import JobFailed, UsageError
from cluster.graph import Collect, Count, FirstN, Graph, Max, Mean, Min, Sum
from tests.support.aggregates import check_aggregates
from tests.support.seeds import seeds

ROWS = Graph.input("rows")
PLAN = {"threads": 2, "maps": 5, "reducers": 3}
each_way = pytest.mark.parametrize("options", [{}, PLAN, PLAN | {"memory": "1M"}], ids=["thread", "plan", "small"])


def value_of(reducer, values, options):
    [record] = ROWS.reduce(reducer("x")).run({"rows": [{"x": value} for value in values]}, **options)
    return record["x"]


@each_way
@pytest.mark.parametrize("seed", seeds(4, 8))
def test_aggregates_are_those_of_plain_python(seed, options):
    check_aggregates(seed, **options)


@each_way
@pytest.mark.parametrize(
    ("reducer", "values", "expected"),
    [
        (Mean, [2**63 - 1, 2**63 - 1, 1], (2**64 - 1) / 3),
        (Mean, [1e308, 1e308], math.inf),
        (Mean, [True, False, None], 0.5),
        (Mean, [Decimal("0.1"), Decimal("0.2")], Decimal("0.15")),
        (Mean, [None], None),
        (Sum, [1.0, 2.0**-53, 2.0**-200], 1 + 2.0**-52),
        (Sum, [5e-324, 1e250, -1e250], 5e-324),
        (Min, [math.nan, None, 2.0, math.inf], 2.0),
        (Max, [math.nan, -math.inf, None], -math.inf),
        (Max, [None, math.nan], math.nan),
        (Min, [0.0, -0.0], 0.0),
        (Max, ["\uffff", "\U00010000", "", None], "\U00010000"),
        (Min, ["ab", None, "a", "a\0"], "a"),
        (Max, [1, 2**70], 2**70),
        (Min, [(2, "a"), (1, "b")], (1, "b")),
        (Min, [dt.date(2020, 1, 2), None, dt.date(1900, 1, 1)], dt.date(1900, 1, 1)),
        (Collect, [None], []),
        (Collect, [(2,), None, (1, 2)], [(2,), (1, 2)]),
    ],
)
def test_edges(reducer, values, expected, options):
    assert repr(value_of(reducer, values, options)) == repr(expected)


@each_way
def test_a_sort_orders_what_is_collected(options):
    rows = [{"k": n % 2, "n": n, "x": str(n)} for n in random.Random(0).sample(range(50), 50)]
    graph = ROWS.sort("n", descending=True).reduce([Collect("x", into="n"), Min("n", into="x")], by="k").sort("k")
    expected = [{"k": k, "n": [str(n) for n in range(48 + k, -1, -2)], "x": k} for k in (0, 1)]
    assert graph.run({"rows": rows}, **options).to_arrow().to_pylist() == expected


@each_way
def test_no_records_give_no_groups(options):
    graph = ROWS.reduce([Count(), Mean("x"), Min("x", into="least")])
    for rows in [], pa.table({"x": pa.array([], pa.float64())}):
        assert list(graph.run({"rows": rows}, **options)) == []
        assert list(ROWS.reduce(Collect("x")).run({"rows": rows}, **options)) == []


def test_mistakes():
    for reducers in [], [Count(), FirstN(1)], [Count(), len], [Count(), Mean]:
        with pytest.raises(UsageError, match=r"Mean"):
            ROWS.reduce(reducers)
    with pytest.raises(UsageError, match="another `into`"):
        ROWS.reduce([Min("x"), Max("x"), Count()])
    with pytest.raises(JobFailed, match="'x' holds str, not numbers"):
        value_of(Mean, ["1"], {})
    with pytest.raises(JobFailed, match="too large for a float"):
        value_of(Mean, [10**400], {})
    for reducer in Mean("y"), Collect("y"):
        with pytest.raises(JobFailed, match="no record has a column 'y'"):
            list(ROWS.reduce([Count(), reducer]).run({"rows": [{"x": 1}]}, **PLAN))


def test_to_pandas_keeps_integers_exact():
    frame = ROWS.run({"rows": [{"n": 2**62 + 1, "w": "a"}, {"w": "b"}]}).to_pandas()
    assert (frame["n"][0], frame["n"].isna().tolist(), frame["w"].tolist()) == (2**62 + 1, [False, True], ["a", "b"])
