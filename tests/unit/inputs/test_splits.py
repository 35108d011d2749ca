import itertools

from hypothesis import given
from hypothesis import strategies as st

from cluster import config
from cluster.inputs.splits import cut, default_reducers, numbering_cut_files, recut
from cluster.model import Source
from cluster.options import Reading, Sizing

files = st.lists(
    st.tuples(st.sampled_from([0, 1, 7, 100, 5000, 10**8]), st.sampled_from([".txt", ".gz", ".csv"])), max_size=12
)
sizings = st.one_of(
    st.just(Sizing()),
    st.builds(Sizing, maps=st.integers(1, 40)),
    st.builds(Sizing, split_size=st.integers(10**6, 10**9)),
)


def sources_of(shapes):
    return [Source(f"{n}{ending}", f"/{n}{ending}", size, (n,)) for n, (size, ending) in enumerate(shapes)]


def assert_covers(tasks, sources):
    pieces = [piece for task in tasks for piece in task.pieces]
    assert sorted({piece.source for piece in pieces}) == sorted(sources)
    for source in sources:
        own = [piece for piece in pieces if piece.source == source]
        assert (own[0].start, own[-1].end) == (0, source.size)
        assert all(one.start < one.end == other.start < other.end for one, other in itertools.pairwise(own))
        assert len(own) == 1 or not source.name.endswith(".gz")


@given(files, sizings, st.integers(1, 9))
def test_every_byte_is_in_exactly_one_piece(shapes, sizing, workers):
    sources = sources_of(shapes)
    tasks = cut(sources, Reading(), sizing, workers)
    assert_covers(tasks, sources)
    assert all(task.pieces for task in tasks)
    assert len(tasks) <= (sizing.maps or config.MOST_MAPS)


@given(st.lists(st.integers(0, 500), min_size=1, max_size=12).filter(any), st.integers(1, 40))
def test_plain_text_gives_as_many_equal_shares_as_asked_for(sizes, maps):
    tasks = cut(sources_of((size, ".txt") for size in sizes), Reading(), Sizing(maps=maps), 2)
    assert len(tasks) == min(maps, sum(sizes))
    assert max(task.size for task in tasks) - min(task.size for task in tasks) <= 1


def test_by_default_tiny_files_are_packed_and_large_ones_cut():
    assert len(cut(sources_of([(100, ".txt")] * 500), Reading(), Sizing(), 4)) == 1
    tasks = cut(sources_of([(20 * config.GIB, ".txt")]), Reading(), Sizing(), 3)
    assert len(tasks) % 3 == 0
    assert max(task.size for task in tasks) <= config.MOST_SPLIT


def test_as_many_tasks_as_archives_gives_each_its_own():
    sources = sources_of((size, ".gz") for size in (100, 104, 98, 101))
    assert [len(task.pieces) for task in cut(sources, Reading(), Sizing(maps=4), 2)] == [1, 1, 1, 1]


def test_the_default_number_of_reducers_grows_with_the_input():
    counts = [default_reducers(size, 1, 2) for size in (0, config.GIB, 100 * config.GIB, 2**52)]
    assert counts == [1, 4, 30, config.MOST_REDUCERS]


@given(files, sizings, st.data())
def test_recutting_keeps_the_tasks_of_unchanged_files(shapes, sizing, data):
    before = sources_of(shapes)
    tasks = cut(before, Reading(), sizing, 2)
    fates = [data.draw(st.sampled_from(["same", "same", "changed", "gone", "refused"])) for _ in before]
    fated = list(zip(before, fates, strict=True))
    now = [s._replace(size=s.size + 1) if fate == "changed" else s for s, fate in fated if fate != "gone"]
    refused = {source.path for source, fate in fated if fate == "refused"}
    again, changed = recut(tasks, now, refused, Reading(), sizing, 2)
    assert_covers(again, now)
    touched = {source for source, fate in fated if fate != "same"}
    assert changed == [index for index, task in enumerate(tasks) if any(p.source in touched for p in task.pieces)]
    old, new = (dict(n for task in numbering_cut_files(each) for n in task.argument.items()) for each in (tasks, again))
    assert len(set(new.values())) == len(new)
    assert all(new[s.path] == old[s.path] for s, fate in fated if fate == "same" and s.path in old)


def test_a_few_small_documents_are_spread_over_all_workers():
    for ending, size in (".pdf", 20_000), (".html", 50_000):
        tasks = cut(sources_of([(size, ending)] * 20), Reading(), Sizing(), 4)
        assert len(tasks) % 4 == 0
        assert max(len(task.pieces) for task in tasks) <= 5
