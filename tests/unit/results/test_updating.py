import tempfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cluster import config
from cluster.options import Rule
from cluster.results import parquet, updating
from cluster.results.catalogue import Catalogue
from cluster.results.committing import ResultWriter
from cluster.results.reading import result
from tests.support.stored import batches_of, by_file, rows_of, sources_of, total

SETTINGS = Catalogue(Rule(), "1", "file", "watch")
WORDS = [*"abcdefghijklmnopqrstuvw", "é", "東", "\U0001f989", "\uff5a"]

counts = st.dictionaries(st.sampled_from(WORDS), st.integers(1, 4), max_size=4)
changes = st.dictionaries(st.sampled_from([f"d/{number}" for number in range(8)]), st.none() | counts, max_size=2)


def apply(writer, change):
    """None removes a file."""
    arriving = {name: counts for name, counts in change.items() if counts is not None}
    counted = updating.FileCounts(batches_of(by_file(arriving), True), sources_of(arriving))
    old = result("r") if writer.is_stored() else None
    with writer.changing():
        writer.commit(
            updating.updated(writer, old, SETTINGS, change.keys() - arriving, [counted], config.DEFAULT_MEMORY)
        )


def shrink_limits(patch, home):
    patch.setenv("CLUSTER_HOME", str(home))
    patch.setattr(parquet, "ROW_GROUP_ROWS", 4)
    patch.setattr(updating, "ROW_GROUPS_AT_ONCE", 2)
    patch.setattr(updating, "FEW_ROWS", 16)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.lists(changes, min_size=3, max_size=8))
def test_any_updates_equal_a_fresh_sum(steps):
    files = {}
    first = {"d/0": {word: 1 + number % 3 for number, word in enumerate(WORDS[3:-2])}}
    with tempfile.TemporaryDirectory() as home, pytest.MonkeyPatch.context() as patch:
        shrink_limits(patch, home)
        with ResultWriter("r") as writer:
            for change in [first, *steps]:
                apply(writer, change)
                files = {name: counts for name, counts in (files | change).items() if counts is not None}
                stored, rows = result("r"), total(files)
                assert rows_of(stored.table()) == rows
                assert rows_of(stored.table(by="file")) == by_file(files)
                assert stored.total.page(5, 7) == ([(rank, *row) for rank, row in enumerate(rows, 1)][5:12], len(rows))
                catalogue = stored.catalogue
                assert (catalogue.files, catalogue.distinct) == (len(files), len(rows))
                assert catalogue.tokens == sum(count for _, count in rows)
                assert {path.name for path in writer.folder.glob("*.parquet")} == set(catalogue.data_files())


def test_a_small_change_rewrites_neither_the_ranking_nor_the_other_tables(tmp_path, monkeypatch):
    shrink_limits(monkeypatch, tmp_path)
    with ResultWriter("r") as writer:
        apply(writer, {"big": dict.fromkeys(WORDS, 2), "small": {"a": 1}})
        before = result("r").catalogue
        apply(writer, {"small": {"new": 9}})
        after = result("r").catalogue
    assert (after.ranking, after.tables[0]) == (before.ranking, before.tables[0])
    assert rows_of(result("r").table(top=2)) == [("new", 9), ("a", 2)]


def test_tables_stay_few_and_mostly_live(tmp_path, monkeypatch):
    shrink_limits(monkeypatch, tmp_path)
    with ResultWriter("r") as writer:
        for number in range(16):
            apply(writer, {f"f{number:02}": {"a": 1}})
            assert len(result("r").catalogue.tables) <= 5
        apply(writer, {f"f{number:02}": None for number in range(1, 16)})
        stored = result("r")
    assert [stored.file(name).rows for name in stored.catalogue.tables] == [1]
