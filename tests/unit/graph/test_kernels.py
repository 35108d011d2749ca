"""Grouping, looking up, copying and packing, at sizes where the kernels take their other paths."""

import datetime as dt
import math
import random
from collections import Counter
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

from cluster import arrow
from cluster.graph import Count, FirstN, Graph
from cluster.graph.columnar import arrays, batches, grouping, packing
from cluster.graph.columnar.buckets import buckets_of
from cluster.graph.columnar.records import from_records, to_records

ROWS = Graph.input("rows")


def random_keys(rng, rows, distinct, clustered):
    """Texts of every length round a word's edges, which differ at either end."""
    numbers = [rng.randrange(distinct) for _ in range(rows)]
    texts = [(f"{n}{'.' * (n % 37)}" if n % 2 else f"{'.' * (n % 37)}{n}") if n else "" for n in numbers]
    outer = [row // 700 % (3 if rows % 2 else rows) if clustered else rng.randrange(-2, 2) for row in range(rows)]
    return batches.build(
        {"text": pa.array(texts, pa.large_string()), "n": pa.array(numbers), "outer": pa.array(outer)}, rows
    ).slice(3)


@pytest.mark.parametrize("by", [["text"], ["n"], ["outer", "text"], ["text", "outer", "n"]], ids="-".join)
@pytest.mark.parametrize(
    ("rows", "distinct", "clustered"), [(4, 2, False), (3000, 300, True), (3001, 300, True), (50_000, 60_000, False)]
)
def test_keys_are_numbered_and_found_as_by_a_dict(by, rows, distinct, clustered):
    rng = random.Random(rows)
    batch, other = (random_keys(rng, rows, distinct, clustered).select(by) for _ in range(2))
    numbers = {}
    expected = [numbers.setdefault(key, len(numbers)) for key in zip(*batch.to_pydict().values(), strict=True)]
    index = grouping.KeyIndex(batch)
    groups = grouping.group(batch, by)
    assert groups.ids.tolist() == index.ids.tolist() == expected
    assert groups.firsts.tolist() == np.unique(expected, return_index=True)[1].tolist()
    assert index.find(other).tolist() == [numbers.get(key, -1) for key in zip(*other.to_pydict().values(), strict=True)]


def test_long_texts_with_one_hash_are_different_keys():
    """Half a word of hash is kept for each, so among this many some agree."""
    texts = batches.build({"k": pa.array([f"{n:020}" for n in range(300_000)], pa.large_string())}, 300_000)
    assert grouping.KeyIndex(texts).find(texts).tolist() == list(range(300_000))


@pytest.mark.parametrize(
    ("kind", "one", "other"),
    [
        (pa.bool_(), True, False),
        (pa.date32(), dt.date(1815, 6, 18), dt.date(1970, 1, 1)),
        (pa.timestamp("s"), dt.datetime(1815, 6, 18), dt.datetime(1970, 1, 1)),
        (pa.decimal128(30, 2), Decimal(2**70), Decimal(0)),
        (pa.decimal256(50, 2), Decimal(2**130), Decimal(0)),
        (pa.binary(), b"\0", b""),
        (pa.list_(pa.int64()), [0], []),
    ],
    ids=str,
)
def test_arrows_types_are_keys(kind, one, other):
    table = pa.table({"k": pa.array([other, one, None, other, one, one], kind)}).slice(1)
    graph = ROWS.reduce(Count(), by=["k"]).join(ROWS, on=["k"], how="left").sort("count")
    for place in {}, {"threads": 1, "maps": 2, "reducers": 2}:
        found = Counter((repr(each["k"]), each["count"]) for each in graph.run({"rows": table}, **place))
        none, (one_, other_) = repr(None), map(repr, pa.array([one, other], kind).to_pylist())
        assert found == {(one_, 3): 3, (other_, 1): 1, (none, 1): 1}


@pytest.mark.parametrize("descending", [False, True])
@pytest.mark.parametrize(
    "values",
    [
        [-(2**63), -1, 0, 2**63 - 1, None],
        [-math.inf, -1.5, -0.0, 0.0, 5e-324, math.inf, math.nan, None],
        ["", "\0", "a", "a\0", "abcdefg", "abcdefgh", "abcdefgi", "é", "\U00010000", None],
    ],
)
def test_the_top_records_are_those_of_a_whole_sort(values, descending):
    rng = random.Random(1)
    rows = [{"k": n % 150, "v": rng.choice(values[n % 150 % len(values) :]), "n": n} for n in range(1500)]
    ordered = ROWS.sort("v", descending=descending)
    top, whole = (
        [each["n"] for each in ordered.reduce(reducer, by=["k"]).sort("k").run({"rows": rows})]
        for reducer in (FirstN(3), lambda key, records: records[:3])
    )
    assert top == whole


@pytest.mark.parametrize("longest", [0, 32, 33, 255, 256, 70_000])
def test_texts_and_integers_of_any_size_are_taken_and_travel_unchanged(longest):
    records = [
        {"text": "é" * (n % 3) * bool(longest), "rare": None if n % 2 else "x", "n": n * longest**2, "sign": 50 - n}
        for n in range(400)
    ]
    records[50]["text"] = "x" * longest
    sliced = from_records(records).slice(7)
    assert list(to_records(packing.decode(packing.encode(sliced)))) == records[7:]
    assert list(to_records(batches.take(sliced, np.arange(len(sliced))[::-1]))) == records[7:][::-1]


def test_the_keys_of_one_bucket_spread_over_a_whole_table():
    """If they did not, grouping a bucket of many distinct keys would take quadratic time."""
    words = pa.record_batch({"word": pa.array([f"w{number}" for number in range(32_000)], pa.large_string())})
    bucket = arrays.take(words["word"], np.flatnonzero(buckets_of(words, ["word"], 16) == 3))
    slots, *_ = grouping._KeyTable(grouping._Keys(arrow.offsets_of(bucket), arrow.buffers_of(bucket)[0]))._parts
    assert np.diff(np.flatnonzero(slots == 0)).max() < len(bucket) / 16
