"""The table of sums and the set of names, against Python's own."""

import ctypes
import random
import threading
from collections import Counter

import numpy as np
import pytest

from cluster import config
from cluster.hashtable import kernels as k
from cluster.hashtable.names import Names
from cluster.hashtable.table import HashTable
from cluster.native import memory
from tests.support.harness import until


def column(strings):
    return np.frombuffer(b"".join(strings), np.uint8), np.cumsum([0, *map(len, strings)], dtype=np.int64)


def add(table, keys, counts, groups=None):
    counts = np.array(counts, np.int64)
    return table.add(*column(keys), np.array([counts.ctypes.data]), groups)


def entries_of(table):
    """Read as cluster.hashtable.kernels describes them."""
    for address in table.list_sums()[0][:, 1].tolist():
        head = ctypes.string_at(address, 32)
        count, _, size, _ = np.frombuffer(head, np.int64).tolist()
        key = ctypes.string_at(address + 32, size) if head[31] == k.LONG else head[8 : 7 + head[31]]
        yield (key if table.groups is None else (int.from_bytes(head[27:31], "little"), key)), count


@pytest.mark.parametrize("grouped", [False, True])
def test_each_key_comes_once_with_its_sum_however_its_size_changes_the_table(grouped):
    chance, table, expected = random.Random(1), HashTable(64 * config.MIB, grouped), Counter()
    known = [bytes(chance.choices(b"ab\0", k=chance.randrange(50))) for _ in range(30_000)]
    for longest in 0, 40_000, 300_000, 3_000_000, 20_000_000:
        room, keys = table.state.room, [*chance.choices(known, k=40_000), b"x" * longest, b"x" * longest]
        counts = chance.choices([1, 1, -1, 2**40], k=len(keys))
        groups = np.array(chance.choices([4, 2**32 - 4], k=len(keys)), np.uint32) if grouped else None
        assert add(table, keys, counts, groups) == len(keys)
        assert (table.state.room > room) == (longest > room)
        for key, count in zip(zip(groups.tolist(), keys, strict=True) if grouped else keys, counts, strict=True):
            expected[key] += count
    assert sorted(entries_of(table)) == sorted(item for item in expected.items() if item[1])


@pytest.mark.parametrize("size", [9, 23, 24, 32, 33, 100])
def test_keys_with_the_same_hash_are_told_apart(size):
    keys = [(k.SALTS[0].to_bytes(8, "little") + bytes([number])).ljust(size) for number in range(50)]
    table = HashTable(config.LEAST_MEMORY, grouped=False)
    add(table, keys * 3, [1] * 150)
    assert sorted(entries_of(table)) == [(key, 3) for key in keys]
    numbers = Names().number(*column(keys * 2)).tolist()
    assert numbers[:50] == numbers[50:] == sorted(set(numbers))


def test_a_full_table_takes_no_more_until_it_is_cleared():
    table, keys = HashTable(config.LEAST_MEMORY, grouped=False), [b"%d" % number for number in range(50_000)]
    taken = add(table, keys, [1] * len(keys))
    assert table.is_full()
    assert config.LEAST_MEMORY // 4 < 32 * taken < config.LEAST_MEMORY // 2
    assert sorted(entries_of(table)) == sorted((key, 1) for key in keys[:taken])
    table.clear()
    assert add(table, [b"a"], [7]) == 1
    assert list(entries_of(table)) == [(b"a", 7)]


def test_names_keep_their_numbers_as_the_set_grows():
    chance, names, seen = random.Random(2), Names(), {}
    for size in 1, 100, 40_000, 5:
        some = [(b"%d" % chance.randrange(30_000)) * chance.choice([0, 1, 7]) for _ in range(size)]
        for name, number in zip(some, names.number(*column(some)).tolist(), strict=True):
            assert seen.setdefault(name, number) == number
    assert len(names) == len(seen) == len(set(seen.values()))


def test_memory_is_used_again_only_once_nothing_sees_it_and_is_then_given_back():
    first = memory.reserve(12_345)
    first[:], view = 7, first[5:]
    del first
    second = memory.reserve(12_345)
    assert not second.any()
    del view
    assert memory.reserve(12_345).all()
    del second
    until(lambda: not memory._spares)


def test_memory_that_was_outgrown_is_given_back_at_once():
    small, large = memory.reserve(100), memory.reserve(200)
    del small
    assert not memory._spares
    del large


def test_many_short_lived_tables_share_one_timer():
    threads = threading.active_count()
    for _ in range(50):
        HashTable(config.LEAST_MEMORY, grouped=False)
    assert threading.active_count() <= threads + 2  # one may be ending as the next starts


def test_a_giant_key_raises_the_budget_only_by_a_few_times_its_size():
    table, size = HashTable(config.LEAST_MEMORY, grouped=False), config.MIB
    assert add(table, [bytes([number]) * size for number in range(9)], [1] * 9) <= 6


def test_what_an_earlier_table_left_in_memory_is_never_counted():
    size = len(HashTable(config.LEAST_MEMORY, grouped=False)._items.base)
    memory.reserve(size)[:] = -1
    table = HashTable(config.LEAST_MEMORY, grouped=False)
    assert table._items.all()
    add(table, [b"", b"a", b"", b"b" * 30], [1, 2, 3, 4])
    assert sorted(entries_of(table)) == [(b"", 4), (b"a", 2), (b"b" * 30, 4)]
