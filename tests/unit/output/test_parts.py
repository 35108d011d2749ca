import os
from collections import Counter
from itertools import pairwise
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import cluster
from cluster.counts import plan
from cluster.errors import ClusterError, InputMissing, UsageError
from cluster.output import parts
from cluster.output.parts import INCOMPLETE, SUCCESS, DraftsLost, PartsFolder
from cluster.runtime import local
from tests.support.runners import Cramped, always_pruned

WORDS = [f"w{number * number % 211}" for number in range(3000)]
COUNTS = sorted(Counter(WORDS).items())


@pytest.fixture(autouse=True)
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("d").mkdir()
    Path("d/a.txt").write_text(" ".join(WORDS))


def count(paths="d", output="out/", **options):
    return cluster.count(paths, output=output, local=True, reducers=3, **options)


def rows_in(folder, whole=True):
    assert Path(folder, SUCCESS).exists() == whole
    assert all(name == SUCCESS or name.startswith("part-") for name in os.listdir(folder))
    return sorted(tuple(row.values()) for row in pq.read_table(folder).to_pylist())


def draft(folder, key):
    batch = pa.record_batch({"key": [key], "count": [1]})
    return folder.write([batch], batch.schema)


def opened(output="out/"):
    (folder := PartsFolder.at(output)).open()
    return folder


@pytest.mark.parametrize(
    ("options", "files"),
    [
        ({}, 3),
        ({"ngram": 2, "by": "file", "min_count": 15}, 3),
        ({"min_count": 10**6}, 3),
        ({"ngram": "1-3", "by": "file"}, 9),
        ({"ngram": "1-3", "top": 5}, 1),
        ({"top": 5}, 1),
        ({"totals": True}, 1),
        ({"count": "chars", "classes": True}, 1),
        ({"name": "kept", "replace": True, "min_count": 20}, 1),
    ],
)
def test_the_parts_and_the_returned_table_hold_the_ranking(options, files):
    expected = count(output=None, **options)
    assert count(**options) == expected
    assert rows_in("out") == sorted(tuple(row.values()) for row in expected.to_pylist())
    assert len(os.listdir("out")) == files + 1


def test_a_pruned_count_writes_parts(monkeypatch):
    monkeypatch.setattr(plan, "pruning_for", always_pruned())
    count(ngram=2, min_count=15)
    assert rows_in("out") == sorted(row for row in Counter(map(" ".join, pairwise(WORDS))).items() if row[1] >= 15)


def test_passes_that_start_again_leave_each_key_in_one_part(monkeypatch):
    Path("d/b.txt").write_text("gone " * 9)
    runner = Cramped(lambda number: number == 2 and Path("d/b.txt").write_text("changed"))
    monkeypatch.setattr(local, "LocalRunner", lambda *_: runner)
    with pytest.raises(cluster.InputRefused):
        count()
    assert rows_in("out", whole=False) == COUNTS
    assert len(os.listdir("out")) == 4 * 3


def test_parts_that_lack_a_refused_file_are_not_marked_whole():
    count()
    Path("d/cut.gz").write_bytes(b"\x1f\x8b\x08\0\0")
    with pytest.raises(cluster.InputRefused):
        count()
    assert rows_in("out", whole=False) == COUNTS
    count(exclude="*.gz")
    assert rows_in("out") == COUNTS


@pytest.mark.parametrize("paths", ["out", "out/*.parquet", ["d", "link"]])
def test_its_own_parts_are_no_input(paths):
    count()
    Path("link").symlink_to(next(Path("out").glob("part-*")))
    with pytest.raises(UsageError, match="choose another output"):
        count(paths, field="key")
    assert rows_in("out") == COUNTS


@pytest.mark.parametrize(
    "name",
    [
        "notes.txt",
        "part-00000.parquet",
        "part-00000-1f2e-c000.snappy.parquet",
        f"part-00000-{0:016}.parquet",
        SUCCESS,
        INCOMPLETE,
    ],
)
def test_a_folder_of_other_files_is_refused(name):
    Path("out").mkdir()
    Path("out", name).write_text("mine")
    with pytest.raises(UsageError, match=f"it holds {name!r}"):
        count()
    assert os.listdir("out") == [name]


def test_rows_are_kept_when_an_input_is_missing():
    count()
    with pytest.raises(InputMissing):
        count(["d", "typo"], ngram=2)
    assert rows_in("out") == COUNTS


def test_rows_go_beside_the_folder_when_an_input_vanishes(monkeypatch):
    count(ngram=2)
    before = rows_in("out")
    Path("d/b.txt").write_text("gone")
    monkeypatch.setattr(local, "LocalRunner", lambda *_: runner)
    runner = Cramped(lambda _: Path("d/b.txt").unlink(missing_ok=True))
    with pytest.raises(InputMissing, match=r"is in \.partial-"):
        count()
    assert rows_in("out") == before
    assert rows_in(next(Path().glob(".partial-*")), whole=False) == COUNTS


def test_drafts_that_were_not_committed_never_become_parts():
    folder = opened()
    draft(folder, "of an attempt that lost")
    winner = draft(folder, "won")

    def late():
        yield pa.record_batch({"key": ["late"]})
        folder.publish([winner])
        folder.close()

    for batches in (late(), []):
        with pytest.raises(ClusterError):
            folder.write(batches, pa.schema({"key": pa.string()}))
    assert rows_in("out") == [("won", 1)]


@pytest.mark.parametrize("steps", range(1, 5))
def test_publishing_that_is_cut_short_is_marked_and_can_be_finished(monkeypatch, steps):
    count()
    folder = opened()
    drafts, left = [draft(folder, key) for key in "ab"], iter(range(steps))

    def each(request, names):
        for name in names:
            if next(left, None) is None:
                raise KeyboardInterrupt
            request(name)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(parts, "_each", each)
        folder.publish(drafts)
    assert not Path("out", SUCCESS).exists()
    with pytest.raises(pa.ArrowInvalid, match=INCOMPLETE):
        pq.read_table("out")
    folder.publish(drafts)
    folder.close()
    assert rows_in("out") == [("a", 1), ("b", 1)]


def test_a_damaged_draft_leaves_the_earlier_result():
    count()
    folder = opened()
    damaged = draft(folder, "a")
    os.truncate(Path("out", folder.drafts, damaged.name), 10)
    with pytest.raises(DraftsLost):
        folder.publish([damaged])
    folder.close()
    assert rows_in("out") == COUNTS
