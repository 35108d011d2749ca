"""Which rows of a ranking are shown."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator

import pyarrow as pa

from cluster.options import Rows, Rule


def schema(rows: Rows, grouped: bool) -> pa.Schema:
    """The columns of the final rows: `group` if there are groups, `key` unless totals are asked for, and `count`."""
    names = ["group"] * grouped + ["key"] * (not rows.totals)
    return pa.schema([*((name, pa.large_string()) for name in names), ("count", pa.int64())])


def select(batches: Iterable[pa.RecordBatch], rows: Rows, *, rule: Rule, grouped: bool) -> Iterator[pa.RecordBatch]:
    """Applies `rows` to a complete, sorted ranking. It reads no further than it must."""
    sums: Counter[tuple[str, str]] = Counter()
    for batch in batches:
        for row in batch.to_pylist():
            key = row["key"]
            if rows.stopwords.isdisjoint(key.split(" ") if rule.window > 1 else [key]):
                if rows.classes:
                    from cluster.text import char_class

                    key = char_class(key)
                sums[row.get("group", ""), "" if rows.totals else key] += row["count"]
    shown: Counter[str] = Counter()
    final = []
    for (group, key), count in sorted(sums.items(), key=lambda item: (item[0][0], -item[1], item[0][1])):
        shown[group] += 1
        if count >= rows.min_count and shown[group] <= (rows.top or shown[group]):
            final.append({"group": group, "key": key, "count": count})
    if rows.totals and not grouped:
        final = [{"count": sums.total()}]
    for start in range(0, len(final), 100_000):
        yield pa.RecordBatch.from_pylist(final[start : start + 100_000], schema(rows, grouped))
