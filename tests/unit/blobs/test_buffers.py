"""The spill buffer, and packing into batches."""

from concurrent.futures import ThreadPoolExecutor
from itertools import chain, pairwise

from hypothesis import given
from hypothesis import strategies as st

from cluster.blobs.batching import batches_by_size
from cluster.blobs.spill import SpillBuffer


def test_only_items_past_the_memory_limit_are_spilled():
    buffer = SpillBuffer("words", bytes.upper, memory=4)
    for word in (b"ab", b"cd", b"e", b""):
        buffer.add(word, len(word), bytes)
    assert list(buffer.drain()) == [b"ab", b"cd", b"E", b""]


def test_threads_get_back_their_own_items():
    buffer, items = SpillBuffer("numbers", bytes, memory=1000), [b"%d" % number * 20 for number in range(500)]
    with ThreadPoolExecutor(4) as threads:
        indexes = list(threads.map(lambda item: buffer.add(item, len(item), bytes), items))
    assert [buffer[index] for index in indexes] == items


@given(st.lists(st.integers(0, 15)), st.integers(1, 5))
def test_batches_keep_the_order_and_are_as_full_as_the_limits_allow(sizes, most):
    batches = batches_by_size(sizes, int, 10, most=most)
    assert list(chain(*batches)) == sizes
    assert all(len(batch) == 1 or (sum(batch) <= 10 and 1 < len(batch) <= most) for batch in batches)
    assert all(len(batch) == most or sum(batch) + later[0] > 10 for batch, later in pairwise(batches))
