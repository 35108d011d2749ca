import mmap
import random
import tempfile
import tracemalloc
from collections import Counter
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cluster.errors import ClusterError
from cluster.native import memory as native_memory
from cluster.options import Rows, Rule
from cluster.ranking import runs
from cluster.ranking.adding import Adder
from cluster.ranking.counts import Counts, Strings
from cluster.ranking.filtering import schema, select
from cluster.ranking.row_filter import RowFilter
from cluster.ranking.shuffle import decode, encode, partitioned, scatter, unpack
from cluster.ranking.summing import merge, rank
from cluster.tasks.reduce import reduce_task
from cluster.tasks.settings import ReduceSettings
from cluster.text import char_class

AMPLE = 1 << 30


def batch_of(records, grouped=False):
    """From (group, key, count); the group is left out unless `grouped`."""
    rows = [{"group": group, "key": key, "count": count} for group, key, count in records]
    return pa.RecordBatch.from_pylist(rows, schema(Rows(), grouped))


def rows_of(batches):
    return [tuple(row.values()) for batch in batches for row in batch.to_pylist()]


def sums_of(records, grouped):
    sums = Counter()
    for group, key, count in records:
        sums[group if grouped else "", key] += count
    return +sums


def reference(records, rows, rule, grouped):
    sums = Counter()
    for (group, key), count in sums_of(records, grouped).items():
        if rows.stopwords.isdisjoint(key if rule.count == "chars" else key.split(" ") if rule.window > 1 else [key]):
            sums[group, "" if rows.totals else char_class(key) if rows.classes else key] += count
    if rows.totals and not grouped:
        return [(sums.total(),)]
    kept = [(group, key, count) for (group, key), count in sums.items() if count >= rows.min_count]
    if rows.totals:
        return sorted((group, count) for group, _, count in sorted(kept, key=lambda row: (-row[2], row[0]))[: rows.top])
    places, result = Counter(), []
    for group, key, count in sorted(kept, key=lambda row: (row[0], -row[2], row[1])):
        places[group] += 1
        if rows.top is None or places[group] <= rows.top:
            result.append((group, key, count) if grouped else (key, count))
    return result


def ranked_rows(records, rows=Rows(), rule=Rule(), grouped=False, memory=AMPLE):  # noqa: B008
    return rows_of(rank([batch_of(records, grouped)], rows, rule=rule, grouped=grouped, memory=memory).chunks)


class Context:
    def __init__(self, index, settings, blobs):
        self.index, self.settings, self.blobs = index, settings, blobs
        self.emitted, self.tallies = [], Counter()

    def read(self, stage, partition, tasks=None):
        assert (stage, partition) == ("map", self.index)
        return iter(self.blobs)

    def emit(self, partition, blob):
        assert partition == self.index
        self.emitted.append(bytes(blob))

    def tally(self, name, amount=1):
        self.tallies[name] += amount

    def progress(self, size):
        assert size == 0


def reduced(batches, partitions, shares, settings):
    contexts = []
    for share in range(shares):
        blobs = [blob for batch in batches for blob in scatter(batch, partitions, (share, shares))]
        for index in range(partitions):
            contexts.append(Context(index, settings, [bytes(blob) for home, blob in blobs if home == index]))
            reduce_task(contexts[-1])
    return contexts


# Few letters, so that keys repeat; stems that end at and around the sizes that kernels load at once.
LETTERS = "ab\0é\uffff😀"
stems = st.sampled_from([0, 0, 0, 5, 6, 7, 8, 13, 14, 15, 16, 18, 19, 22, 23, 31, 32, 130]).map("k".__mul__)
words = st.builds(str.__add__, stems, st.text(LETTERS, min_size=1, max_size=2))
counts = st.one_of(st.integers(1, 3), st.sampled_from([127, 128, 1022, 1023, 1024, 5000, 2**40]))


NOT_WORDS = [{"count": "lines"}, {"count": "chars"}, {"count": "chars", "ngram": 3}]


@st.composite
def jobs(draw):
    rule = draw(st.sampled_from([Rule(), Rule(window=2), Rule(window=3), *map(Rule.of, NOT_WORDS)]))
    vocabulary = draw(st.lists(words, min_size=1, max_size=12))
    if rule.count == "chars":
        vocabulary = draw(st.lists(st.sampled_from("aAbB1 \n.,é😀"), min_size=1))
    elif rule.count == "lines":
        vocabulary += [" ".join(pair) for pair in pairwise(vocabulary)]
    keys = st.lists(st.sampled_from(vocabulary), min_size=rule.window, max_size=rule.window)
    keys = keys.map("".join if rule.count == "chars" else " ".join)
    groups = st.sampled_from(["", *draw(st.lists(words, max_size=4))])
    parts = draw(st.lists(st.lists(st.tuples(groups, keys, counts), max_size=40), max_size=4))
    rows = Rows(
        top=draw(st.none() | st.integers(1, 6)),
        min_count=draw(st.sampled_from([1, 1, 0, 2, 4, 1024])),
        stopwords=draw(st.frozensets(st.sampled_from(vocabulary), max_size=2)),
        totals=draw(st.integers(0, 4)) == 4,
        classes=rule == Rule(count="chars") and draw(st.booleans()),
    )
    return parts, rows, rule, draw(st.booleans())


memories = st.sampled_from([AMPLE, AMPLE, 2000, 200])


@settings(max_examples=150)
@given(jobs(), st.integers(1, 5), st.integers(1, 3), memories)
def test_a_whole_job_equals_the_reference(job, partitions, shares, memory):
    parts, rows, rule, grouped = job
    records = [record for part in parts for record in part]
    batches = [batch_of(part, grouped) for part in parts]
    contexts = reduced(batches, partitions, shares, ReduceSettings(rule, rows, grouped, memory))
    final = list(merge([map(decode, context.emitted) for context in contexts], rows, rule=rule, grouped=grouped))
    assert rows_of(final) == reference(records, rows, rule, grouped)
    assert all(batch.schema == schema(rows, grouped) for batch in final)
    tallies = sum((context.tallies for context in contexts), Counter())
    sums = sums_of(records, grouped)
    assert (tallies["tokens"], tallies["distinct"]) == (sums.total(), len(sums))


@settings(max_examples=150)
@given(jobs(), memories, st.integers(1, 9))
def test_rank_and_select_equal_the_reference(job, memory, step):
    parts, rows, rule, grouped = job
    records = [record for part in parts for record in part]
    expected = reference(records, rows, rule, grouped)
    assert ranked_rows(records, rows, rule, grouped, memory) == expected
    whole = batch_of([row if grouped else ("", *row) for row in reference(records, Rows(), rule, grouped)], grouped)
    slices = [whole.slice(start, step) for start in range(0, len(whole) + step, step)]
    assert rows_of(select(slices, rows, rule=rule, grouped=grouped)) == expected


def many_records(size, seed=1):
    chance = random.Random(seed)
    stems = ["", "", "пере", "x" * 7, "long" * 9]
    return [
        (
            f"group{int(chance.paretovariate(0.7)) % 300}",
            chance.choice(stems) + "".join(chance.choices("abcdeя\0", k=chance.randint(1, 7))),
            int(chance.paretovariate(0.6)),
        )
        for _ in range(size)
    ]


MANY = many_records(60_000)


@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize(
    ("top", "memory"), [(None, AMPLE), (30, AMPLE), (25_000, AMPLE), (None, 1 << 20), (30, 1 << 18)]
)
def test_many_rows_are_ranked_exactly(grouped, top, memory):
    assert ranked_rows(MANY, Rows(top), grouped=grouped, memory=memory) == reference(MANY, Rows(top), Rule(), grouped)


def test_the_top_of_equal_counts_goes_by_key():
    records = [("", key, 1) for key in dict.fromkeys(key for _, key, _ in MANY)]
    assert ranked_rows(records, Rows(top=100)) == reference(records, Rows(top=100), Rule(), False)


@pytest.mark.parametrize("memory", [AMPLE, 1 << 20])
def test_huge_keys_and_deep_prefixes(memory):
    keys = ["a" * size + "b" for size in range(3000)] + ["a" * 3_000_000 + end for end in ("", "y", "x", "y")]
    records = [("g" * (len(key) // 1_000_000 * 700_000), key, 1) for key in keys]
    contexts = reduced([batch_of(records, True)], 2, 1, ReduceSettings(Rule(), Rows(), True, memory))
    final = merge([map(decode, context.emitted) for context in contexts], Rows(), rule=Rule(), grouped=True)
    assert rows_of(final) == reference(records, Rows(), Rule(), True)


def test_a_key_at_the_very_end_of_a_page_is_read_right():
    page = mmap.mmap(-1, mmap.PAGESIZE)
    keys = ["abcdefghijklmnopqrs", "abcdefghij", "abc", "abcdefghij", "abc"]
    text = "".join(keys).encode()
    page[-len(text) :] = text
    offsets = np.cumsum([mmap.PAGESIZE - len(text), *map(len, keys)])
    column = pa.Array.from_buffers(pa.large_string(), len(keys), [None, pa.py_buffer(offsets), pa.py_buffer(page)])
    batches = [pa.record_batch({"key": column, "count": [1] * 5}), batch_of([("", "abc", 1)])]
    ranked = rank(batches, Rows(), rule=Rule(), grouped=False, memory=AMPLE)
    assert rows_of(ranked.chunks) == [("abc", 3), ("abcdefghij", 2), ("abcdefghijklmnopqrs", 1)]


@pytest.mark.parametrize("memory", [AMPLE, 20_000])
def test_negative_counts_take_away(memory):
    records = MANY[:3000]
    taken = [(group, key, -count) for group, key, count in records[:2000]]
    ranked = rank([batch_of(taken), batch_of(records)], Rows(min_count=0), rule=Rule(), grouped=False, memory=memory)
    expected = reference(records[2000:], Rows(), Rule(), False)
    assert (rows_of(ranked.chunks), ranked.distinct) == (expected, len(expected))


def test_a_stop_word_is_a_whole_token_even_if_tokens_hold_spaces():
    def kept(window, stopword, keys):
        rule, rows = Rule(pattern=r"\w+( \w+)?", window=window), Rows(stopwords=frozenset([stopword]))
        return [key for key, _ in ranked_rows([("", key, 1) for key in keys], rows, rule)]

    assert kept(1, "york", ["new york", "york"]) == ["new york"]
    assert kept(2, "york", ["new york city", "to york"]) == ["new york city"]
    assert kept(2, "new york", ["in new york", "new york", "new york city", "renew york x"]) == [
        "new york",
        "renew york x",
    ]


def test_memory_stays_within_the_budget(monkeypatch):
    def batches():
        for start in range(0, 600_000, 10_000):
            yield pa.record_batch(
                {"key": pa.array(np.arange(start, start + 10_000)).cast("large_string"), "count": ones}
            )

    ones, budget = pa.array([1] * 10_000), 4 << 20
    ranked_rows(MANY[:100], memory=200)  # imports are no part of the budget
    next(batches())
    mapped, map_pages = [], native_memory._mapped
    monkeypatch.setattr(native_memory, "_mapped", lambda size: mapped.append(size) or map_pages(size))
    tracemalloc.start()
    try:
        ranked = rank(batches(), Rows(), rule=Rule(), grouped=False, memory=budget)
        assert sum(map(len, ranked.chunks)) == 600_000
        assert mapped
        assert tracemalloc.get_traced_memory()[1] + sum(mapped) < 2 * budget  # even pages that are never touched
    finally:
        tracemalloc.stop()


def test_a_failed_spill_names_the_way_out(monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "gone"))
    with pytest.raises(ClusterError, match="TMPDIR"):
        ranked_rows(MANY[:100], memory=200)


@pytest.mark.parametrize("cores", [1, 4, 64])
def test_runs_merged_on_threads_keep_their_order_and_their_errors(monkeypatch, cores):
    monkeypatch.setattr("cluster.config.cores", lambda: cores)
    expected = reference(MANY[:2000], Rows(), Rule(), True)
    whole = [[batch_of(expected[index::30][start:][:9], True) for start in range(0, 90, 9)] for index in range(30)]
    assert rows_of(merge([*whole, []], Rows(), rule=Rule(), grouped=True)) == expected

    def broken():
        yield batch_of(expected[:1], True)
        raise ClusterError("lost")

    with pytest.raises(ClusterError, match="lost"):
        list(merge([*whole, broken()], Rows(), rule=Rule(), grouped=True))


def test_many_runs_are_merged_a_few_at_a_time(monkeypatch):
    monkeypatch.setattr(runs, "FAN_IN", 4)
    expected, open_runs, most = reference(MANY[:2000], Rows(), Rule(), True), set(), 0

    def run(index):
        nonlocal most
        open_runs.add(index)
        most = max(most, len(open_runs))
        yield batch_of(expected[index::90], True)
        open_runs.remove(index)

    assert rows_of(merge([run(index) for index in range(90)], Rows(), rule=Rule(), grouped=True)) == expected
    assert most == 4


def test_select_reads_no_further_than_the_top():
    batches = iter([batch_of([("", f"k{count}", count)]) for count in (9, 8, 7, 6)])
    assert rows_of(select(batches, Rows(top=2), rule=Rule(), grouped=False)) == [("k9", 9), ("k8", 8)]
    assert len(list(batches)) == 2


def test_reducers_send_only_what_can_be_printed():
    contexts = reduced([batch_of(MANY)], 3, 1, ReduceSettings(Rule(), Rows(top=5), False, AMPLE))
    assert [len(rows_of(map(decode, context.emitted))) for context in contexts] == [5, 5, 5]


def test_a_reducer_can_be_stopped_while_it_reads():
    class Stopped(Context):
        def progress(self, size):
            raise InterruptedError

    blobs = iter([encode(batch_of(MANY[:10]))] * 3)
    with pytest.raises(InterruptedError):
        reduce_task(Stopped(0, ReduceSettings(Rule(), Rows(), False, AMPLE), blobs))
    assert list(blobs)


def homes(batch, partitions, share=(0, 1)):
    return {(home, row[:-1]) for home, blob in scatter(batch, partitions, share) for row in rows_of([decode(blob)])}


def test_partitions_are_the_same_on_every_host():
    keys = ["a", "sixteen letters.", "seventeen letters", "ключ" * 10]
    found = {row: home for home, row in homes(batch_of([("g", key, 1) for key in keys], True), 4096)}
    assert [found["g", key] for key in keys] == [3596, 1087, 1319, 1940]


def test_shares_split_exactly_and_fill_every_partition_evenly():
    batch = batch_of(MANY[:20_000])
    share, finer = homes(batch, 4, (1, 2)), [homes(batch, 4, (1 + 2 * k, 6)) for k in range(3)]
    assert sorted(row for rows in finer for row in rows) == sorted(share)
    for rows in finer:
        sizes = Counter(home for home, _ in rows)
        assert len(sizes) == 4
        assert max(sizes.values()) < 1.25 * min(sizes.values())


def test_blobs_are_small():
    batch = batch_of([("", f"{number:0200}", 1) for number in range(20_000)])
    assert max(len(blob) for _, blob in scatter(batch, 1)) < 1 << 20


@pytest.mark.parametrize("memory", [1 << 20, AMPLE])
@pytest.mark.parametrize("width", [1, 3, 6])
def test_every_column_is_summed_through_blobs_and_files(width, memory):
    draw, sums = random.Random(width), {}
    names = [(draw.choice("ab"), "x" * draw.choice([1, 30]) + str(draw.randrange(9000))) for _ in range(40_000)]
    columns = np.array([[draw.choice([0, 0, 1, -1, 2**40]) for _ in names] for _ in range(width)])
    for name, numbers in zip(names, columns.T, strict=True):
        sums[name] = sums.get(name, 0) + numbers
    chunk = Counts(*map(Strings.of, zip(*names, strict=True)), *columns)
    ranking = Adder(memory).ranking((unpack(blob) for _, blob in partitioned(chunk, 3)), RowFilter())
    expected = [(*name, *numbers.tolist()) for name, numbers in sums.items() if numbers.any()]
    assert rows_of(map(Counts.to_arrow, ranking)) == sorted(expected, key=lambda row: (row[0], -row[2], row[1]))
