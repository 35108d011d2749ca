"""Random graphs, each with its answer worked out on plain lists of dicts."""

import math
import random
from collections import Counter
from dataclasses import dataclass, replace

from cluster.graph import (
    AddColumn,
    BatchMapper,
    Count,
    Filter,
    FirstN,
    Graph,
    Identity,
    LowerCase,
    RetainColumns,
    Sum,
    Tokenizer,
    WordFrequency,
)

WORDS = ["a", "B", "b", "ÉTÉ", "été", "seven77", "eight888", "a-very-long-word", "a-very-long-wore"]
# A column's first letter says what it holds.
VALUES = {
    "i": lambda rng: rng.randrange(-2, 4),
    "f": lambda rng: rng.choice([0.1, 0.7, 1e16, -1e16, 1, 2, 2.0, -0.0, 0]),
    "s": lambda rng: rng.choice(["", *WORDS]),
    "t": lambda rng: " ".join(rng.choices(WORDS, k=rng.randrange(5))),
    "p": lambda rng: (rng.randrange(2), rng.choice("xy")),
    "h": lambda rng: rng.choice([1, 2, 2**62, 2**70]),
    "b": lambda rng: rng.random() < 0.5,
}
MOST_RECORDS = 400


@dataclass(frozen=True)
class Stream:
    graph: Graph
    sets: list[list[dict]]  # one, unless there is a window
    ordered: bool = True
    window: Graph | None = None

    @property
    def records(self):
        return [record for records in self.sets for record in records]

    def columns(self, kinds=VALUES):
        return sorted({name for record in self.records for name in record if name[0] in kinds})

    def mapped(self, mapper, reference):
        sets = [[made for record in records for made in reference(record)] for records in self.sets]
        return replace(self, graph=self.graph.map(mapper), sets=sets)

    def retained(self, names):
        return self.mapped(RetainColumns(names), lambda record: [{name: record.get(name) for name in names}])

    def sorted(self, names, descending):
        sets = [sort(records, names, descending) for records in self.sets]
        ordered = self.ordered or set(names) == set(self.columns())
        return replace(self, graph=self.graph.sort(*names, descending=descending), sets=sets, ordered=ordered)

    def in_order(self, rng):
        names = rng.sample(self.columns(), len(self.columns()))
        return self if self.ordered or not names else self.sorted(names, [rng.random() < 0.5 for _ in names])

    def reduced(self, reducer, by, reference):
        sets = [[made for key, rows in groups(records, by) for made in reference(key, rows)] for records in self.sets]
        return replace(self, graph=self.graph.reduce(reducer, by=by), sets=sets, ordered=False)


def sort(records, names, descending):
    for name, down in reversed(list(zip(names, descending, strict=True))):
        present = sorted((each for each in records if each.get(name) is not None), key=lambda r: r[name], reverse=down)
        records = present + [each for each in records if each.get(name) is None]
    return records


def groups(records, by):
    found = {}
    for record in records:
        found.setdefault(tuple(record.get(name) for name in by), []).append(record)
    return [(dict(zip(by, key, strict=True)), rows) for key, rows in found.items()]


def join(left, right, on, how, shared):
    def renamed(record, suffix):
        return {name + suffix if name in shared else name: value for name, value in record.items()}

    def match(one, other):
        return all(one[name] is not None and one[name] == other[name] for name in on)

    rows = [renamed(one, "_left") | renamed(other, "_right") for one in left for other in right if match(one, other)]
    if how in ("left", "outer"):
        rows += [renamed(one, "_left") for one in left if not any(match(one, other) for other in right)]
    if how in ("right", "outer"):
        rows += [renamed(other, "_right") for other in right if not any(match(one, other) for one in left)]
    return rows


def some(rng, names, most=2):
    return rng.sample(names, rng.randint(0, min(most, len(names))))


def a_mapper(rng, stream, new):
    def repeat(record):
        return [{**record, f"i{new}": turn} for turn in range(abs(record.get("i") or 0))]

    def flag(record):
        return None if record.get("s") is None else record["s"] < "b"

    def keep(record):
        return record.get("i", 0) != 1

    choices = [
        lambda: stream.mapped(Identity(), lambda record: [record]),
        lambda: stream.mapped(repeat, repeat),
        lambda: stream.mapped(AddColumn(f"b{new}", flag), lambda record: [record | {f"b{new}": flag(record)}]),
        lambda: stream.mapped(Filter(keep), lambda record: [record] * keep(record)),
        lambda: stream.mapped(BatchMapper(lambda batch: batch), lambda record: [record]),
        lambda: stream.retained(some(rng, stream.columns(), 4)),
    ]
    if texts := stream.columns("st"):
        name = rng.choice(texts)

        def lower(record):
            return [record | {name: record.get(name) and record[name].lower()}]

        choices += [lambda: stream.mapped(LowerCase(name), lower), lambda: tokenized(stream, name, f"s{new}")]
    return rng.choice(choices)()


def tokenized(stream, name, into):
    def split(record):
        others = {key: value for key, value in record.items() if key != name}
        return [others | {into: word} for word in (record.get(name) or "").split()]

    return stream.mapped(Tokenizer(name, into=into, tokens="whitespace"), split)


def a_count(rng, stream, new):
    if stream.columns("t") and rng.random() < 0.6:
        stream = tokenized(stream, rng.choice(stream.columns("t")), f"s{new}")
    by = some(rng, stream.columns())
    if not stream.columns() or rng.random() < 0.5:
        return stream.reduced(Count(into=f"i{new}"), by, lambda key, rows: [key | {f"i{new}": len(rows)}])
    name = rng.choice(stream.columns("s") or stream.columns())

    def shares(key, rows):
        return [key | word | {f"f{new}": len(same) / len(rows)} for word, same in groups(rows, [name])]

    return stream.reduced(WordFrequency(name, into=f"f{new}"), by, shares)


def a_sum(rng, stream, new):
    if not stream.columns("ifh"):
        return stream
    name = rng.choice(stream.columns("ifh"))

    def add(key, rows):
        values = [row[name] for row in rows if row.get(name) is not None]
        return [key | {f"{name[0]}{new}": (math.fsum if name[0] == "f" else sum)(values) if values else None}]

    return stream.reduced(Sum(name, into=f"{name[0]}{new}"), some(rng, stream.columns()), add)


def a_reducer_of_order(rng, stream, new):
    def number(key, rows):
        return [{**row, f"i{new}": place} for place, row in enumerate(rows) if place != 1]

    stream, n = stream.in_order(rng), rng.randrange(4)
    stream = a_sort(rng, stream, new) if rng.random() < 0.6 else stream
    by = some(rng, stream.columns())
    return stream.reduced(*rng.choice([(number, by, number), (FirstN(n), by, lambda key, rows: rows[:n])]))


def a_sort(rng, stream, new):
    names = some(rng, stream.columns())
    return stream.sorted(names, [rng.random() < 0.5 for _ in names]) if names else stream


def a_window(rng, stream, new):
    stream, size = stream.in_order(rng), rng.randint(3, 12)
    records, graph = stream.records, stream.graph.window(size)
    return Stream(graph, [records[start : start + size] for start in range(0, len(records), size)], True, graph)


def a_join(rng, left, right):
    window = left.window or right.window
    if right.window not in (None, window):
        return left
    on = some(rng, sorted(set(left.columns()) & set(right.columns())))
    names = [[name for name in some(rng, side.columns(), 4) if name not in on] for side in (left, right)]
    # An empty set has no columns to clash with, and a name with a suffix could clash again.
    shared = {name for name in names[0] if name in names[1] and not window and "_" not in "".join(names[0] + names[1])}
    names[1] = [name for name in names[1] if name in shared or name not in names[0]]
    left, right = left.retained(on + names[0]), right.retained(on + names[1])
    how, sets = rng.choice(["inner", "left", "right", "outer"]), len((left if left.window else right).sets)
    pairs = zip(*(side.sets if side.window else side.sets * sets for side in (left, right)), strict=True)
    return Stream(
        left.graph.join(right.graph, on, how), [join(*pair, on, how, shared) for pair in pairs], False, window
    )


def random_case(seed):
    """Inputs by name, and the streams of two outputs."""
    rng = random.Random(seed)
    inputs = {
        name: [
            {column: rng.choice([None, *[make(rng)] * 6]) for column, make in VALUES.items() if rng.random() < 0.8}
            for _ in range(rng.choice([0, 1, 8, 20, 20, 40, 40]))
        ]
        for name in ("one", "two")
    }
    streams = [Stream(Graph.input(name), [records]) for name, records in inputs.items()]
    for new in range(rng.randint(2, 7)):
        stream = rng.choice([*streams, streams[-1], streams[-1]])
        make = rng.choice([a_mapper, a_mapper, a_count, a_sum, a_reducer_of_order, a_sort, a_window, None, None])
        made = make(rng, stream, new) if make else a_join(rng, stream, rng.choice(streams))
        if len(made.records) <= MOST_RECORDS:
            streams.append(made)
    return inputs, {"last": streams[-1], "other": rng.choice(streams)}


def check_case(seed, run):
    """`run(graphs, inputs)` gives records by output."""
    inputs, outputs = random_case(seed)
    results = run({name: stream.graph for name, stream in outputs.items()}, inputs)
    for name, stream in outputs.items():
        got, expected = (
            [frozenset(item for item in record.items() if item[1] is not None) for record in records]
            for records in (results[name], stream.records)
        )
        same = got == expected if stream.ordered else Counter(got) == Counter(expected)
        assert same, f"seed {seed}, output {name}:\n{stream.graph.draw()}\n{got}\n{expected}"
