"""Whole counts in this process, against the plain reference."""

import errno
import os
from collections import Counter

import fakeredis
import pytest
import rq
from hypothesis import given, settings
from hypothesis import strategies as st

import cluster
from cluster.blobs import in_process
from cluster.broker.connection import Server, client
from cluster.counts.plan import plan_count
from cluster.errors import ClusterError, ServerError, UsageError
from cluster.jobs.run import Run
from cluster.model import Observer
from cluster.options import PRESETS, Rule
from cluster.options.values import parse_size
from cluster.runtime.remote import RemoteRunner
from tests.support import reference
from tests.support.runners import Cramped, counting, request_for
from tests.support.scenes import tsv, write_corpus

PARTS = [
    "a",
    "B",
    "don’t",
    "é",
    "e\u0301",
    "山",
    "ホテル",
    "Σ",
    "3.14",
    " ",
    " ",
    "\n",
    "\r\n",
    ",",
    "\u00ad",
    "\x1b[1m",
]
texts = st.lists(st.lists(st.sampled_from(PARTS), max_size=60).map("".join), min_size=1, max_size=4)
rules = st.one_of(
    st.fixed_dictionaries({"count": st.sampled_from(["chars", "lines"])}),
    st.fixed_dictionaries({"pattern": st.just(r"\w+"), "ngram": st.integers(1, 2)}),
    *(
        st.fixed_dictionaries(
            {
                "tokens": st.sampled_from(PRESETS),
                "keep_case": st.booleans(),
                kind: st.integers(1, 5),
                "within_lines": st.booleans(),
            }
        )
        for kind in ("ngram", "bag")
    ),
)


def printed(batches):
    return "".join(f"{row['key']}\t{row['count']}\n" for batch in batches for row in batch.to_pylist())


@settings(max_examples=80)
@given(texts, rules, st.integers(1, 30), st.integers(1, 5), st.sampled_from(["1M", "1G"]), st.booleans())
@pytest.mark.slow
def test_no_division_of_the_work_changes_a_count(tmp_path_factory, texts, options, maps, reducers, memory, by_file):
    folder, rule = tmp_path_factory.mktemp("texts"), Rule.of(options)
    files = {str(folder / f"{number}.txt"): text for number, text in enumerate(texts)}
    for path, text in files.items():
        with open(path, "wb") as file:
            file.write(text.encode())
    sizing = {"maps": maps, "reducers": reducers, "memory": memory}
    table = cluster.count(folder, local=True, by="file" if by_file else None, **options, **sizing)
    groups = {(path,): [text] for path, text in files.items()} if by_file else {(): texts}
    assert [tuple(row.values()) for row in table.to_pylist()] == [
        (*group, *row)
        for group, own in groups.items()
        for row in sorted(reference.count(own, rule).items(), key=lambda row: (-row[1], row[0]))
    ]


def test_blobs_beyond_the_memory_limit_go_through_a_file(tmp_path, monkeypatch):
    expected = write_corpus(tmp_path / "d")
    monkeypatch.setattr(in_process, "HELD_IN_MEMORY", 5000)
    assert printed(cluster.count(tmp_path / "d", local=True, maps=6, reducers=3).to_batches()) == expected


def test_a_file_that_changes_between_passes_is_left_out_of_all_of_them(tmp_path):
    expected = write_corpus(tmp_path / "d")
    (tmp_path / "restless.txt").write_text(" ".join(f"w{number}" for number in range(500)))
    request = request_for(tmp_path)
    runner = Cramped(lambda number: number == 3 and (tmp_path / "restless.txt").write_text("shorter"))
    with counting(runner, request) as counted:
        assert printed(counted.rows) == expected
    assert [refusal.name for refusal in counted.refusals] == [str(tmp_path / "restless.txt")]
    assert (counted.tallies["files"], counted.tallies["tokens"]) == (4, 12_000)


def test_a_full_temporary_folder_is_named_with_the_way_out(tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    write_corpus(tmp_path / "d")
    monkeypatch.setattr(os, "pwrite", full)
    request = request_for(tmp_path)
    way_out = "No space left on device; point TMPDIR"
    with pytest.raises(ClusterError, match=way_out), counting(Cramped(id), request):
        pass
    monkeypatch.setattr(in_process, "HELD_IN_MEMORY", 0)
    with pytest.raises(ClusterError, match=way_out):
        cluster.count(tmp_path, local=True)


def test_the_store_and_its_scripts_work_on_fakeredis(tmp_path, monkeypatch):
    (tmp_path / "a.txt").write_text("b a b")
    connection = fakeredis.FakeRedis()
    monkeypatch.setattr(Server, "room", lambda *_: 1 << 30)  # it has no INFO
    request = request_for(tmp_path, maps=2, reducers=2)
    runner = RemoteRunner(Server(connection, "the fake"), "default")
    job = runner.submit(
        Run(runner, request, Observer()).plan(plan_count(request.kind, request.inputs.found.sources, 1))
    )
    rq.SimpleWorker(["default"], connection=connection).work(burst=True)
    with counting(runner, request, job) as counted:
        assert printed(counted.rows) == tsv(Counter(a=1, b=2))


def test_a_server_too_old_for_rq_is_refused(monkeypatch):
    connection = fakeredis.FakeRedis()
    monkeypatch.setattr(connection, "info", lambda: {"redis_version": "6.0.16"})
    with pytest.raises(ServerError, match=r"6\.0\.16; RQ needs 6\.2"):
        Server(connection, "the fake").check()


def test_sizes_are_read_as_people_write_them():
    assert [parse_size("-", size) for size in ("10", "64M", "1.5 GB", "2kib")] == [10, 64 << 20, 3 << 29, 2048]


def test_a_later_pass_remembers_what_earlier_ones_refused(tmp_path):
    expected = write_corpus(tmp_path / "d")
    (tmp_path / "bad.txt").write_bytes(b"caf\xe9")
    runner = Cramped(lambda number: None)
    with counting(runner, request_for(tmp_path)):
        last = runner.plan
    request = last.request._replace(inputs=last.request.inputs.with_sources(last.sources()))
    with counting(runner, request, runner.submit(last)) as counted:
        assert printed(counted.rows) == expected
    assert [refusal.name for refusal in counted.refusals] == [str(tmp_path / "bad.txt")]


def test_a_parsers_complaint_never_quotes_the_password():
    with pytest.raises(UsageError) as refused:
        client("unix://:hun[ter2]x@/tmp/r.sock")
    assert "ter2" not in str(refused.value)
