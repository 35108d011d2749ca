"""Checks a graph's aggregates on random records against plain Python."""

import math
import random
from collections import defaultdict

from cluster.graph import Collect, Count, Graph, Max, Mean, Min, Sum

DRAWS = [
    lambda rng: rng.randint(-99, 99),
    lambda rng: rng.randint(-(2**63), 2**63 - 1),
    lambda rng: rng.random(),
    lambda rng: math.ldexp(rng.uniform(-1, 1), rng.randint(-300, 300)),
]


def check_aggregates(seed, **options):
    rng, collects = random.Random(seed), seed // len(DRAWS) % 2
    rows, groups = [], defaultdict(list)
    for _ in range(3000):
        x, word = DRAWS[seed % len(DRAWS)](rng), "".join(rng.choices("aBé東", k=rng.randint(0, 4)))
        key = int(rng.paretovariate(0.4)) % 500
        rows.append({"meta": {"key": key}, "x": rng.choice([x, x, None]), "word": rng.choice([word, None])})
        groups[key].append(rows[-1])
    expected = []
    for key, members in sorted(groups.items()):
        xs, words = ([row[name] for row in members if row[name] is not None] for name in ("x", "word"))
        total = (math.fsum if isinstance(xs[0], float) else sum)(xs) if xs else None
        record = {"meta.key": key, "count": len(members), "sum": total, "x": total / len(xs) if xs else None}
        record |= {"min": min(xs, default=None), "max": max(xs, default=None), "word": max(words, default=None)}
        expected.append(record | ({"words": words} if collects else {}))
    reducers = [Count(), Sum("x", "sum"), Mean("x"), Min("x", "min"), Max("x", "max"), Max("word")]
    graph = Graph.input("rows").reduce(reducers + [Collect("word", "words")] * collects, by="meta.key")
    assert list(graph.sort("meta.key").run({"rows": rows}, **options)) == expected
