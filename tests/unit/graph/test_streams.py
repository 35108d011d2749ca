"""Runs in one thread: laziness, endless streams, windows, files and results."""

import gc
import gzip
import json
import tracemalloc
from itertools import count, islice

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from cluster.errors import InputRefused, JobFailed, UsageError
from cluster.graph import AddColumn, Count, Files, Graph, Identity, LowerCase, Sum, Tokenizer, run
from cluster.graph.columnar import store

ROWS = Graph.input("rows")
ENDLESS = Graph.input("rows", endless=True)
PLACES = pytest.mark.parametrize("place", [{}, {"threads": 2, "maps": 3}], ids=["thread", "plan"])


def numbers(taken):
    for n in count():
        taken.append(n)
        yield {"n": n}


@pytest.mark.parametrize("source", [ROWS, ENDLESS])
def test_mappers_answer_each_record_before_the_next_is_asked_for(source):
    taken = []
    result = source.map(AddColumn("twice", lambda record: 2 * record["n"])).run({"rows": numbers(taken)})
    assert taken == []
    for n in range(3):
        assert (next(result), taken[-1]) == ({"n": n, "twice": 2 * n}, n)


def test_an_endless_stream_runs_in_constant_memory():
    graph = ENDLESS.map(lambda record: [record]).window(7).reduce(Sum("n"))
    result = graph.run({"rows": ({"n": n} for n in count())})

    def memory_after(sets):
        for _ in islice(result, sets):
            pass
        gc.collect()  # empties Python's free lists, which tracemalloc takes for memory in use
        return tracemalloc.get_traced_memory()[0] + pa.total_allocated_bytes()

    tracemalloc.start()
    try:
        before = memory_after(30)
        assert memory_after(300) - before < 50_000  # less than one batch for each of those sets
    finally:
        tracemalloc.stop()


def test_a_window_answers_as_soon_as_it_is_full():
    taken = []
    result = ENDLESS.window(3).sort("n", descending=True).run({"rows": numbers(taken)})
    assert [record["n"] for record in islice(result, 6)] == [2, 1, 0, 5, 4, 3]
    assert len(taken) == 6


def test_each_set_of_an_endless_stream_can_be_joined_with_a_table():
    graph = ENDLESS.window(2).join(Graph.input("names"), on=["n"])
    result = graph.run({"rows": numbers([]), "names": [{"n": 5, "name": "five"}, {"n": 0, "name": "zero"}]})
    assert [record["name"] for record in islice(result, 2)] == ["zero", "five"]


@pytest.mark.parametrize(
    "graph", [ENDLESS.sort("n"), ENDLESS.map(Identity()).reduce(Count()), ENDLESS.window(2).join(ENDLESS, on=[])]
)
def test_waiting_for_the_end_of_an_endless_stream_is_refused_when_the_run_starts(graph):
    with pytest.raises(UsageError, match=r"step \d .* endless .*window"):
        graph.run({"rows": numbers([])})


def test_an_endless_stream_is_not_sent_to_workers():
    with pytest.raises(UsageError, match="only in this process"):
        ENDLESS.run({"rows": numbers([])}, workers=2)


def test_a_column_that_an_endless_stream_never_brings_is_named():
    with pytest.raises(JobFailed, match="no record has a column 'text'; the columns are 'n'"):
        next(ENDLESS.map(Tokenizer("text")).run({"rows": numbers([])}))


def test_a_branch_is_computed_once_for_all_outputs():
    calls = []
    shared = ROWS.map(lambda record: calls.append(record["n"]) or [record])
    results = run({"sum": shared.reduce(Sum("n")), "pairs": shared.join(shared, on=[])}, {"rows": [{"n": 1}, {"n": 2}]})
    assert (list(results["sum"]), len(results["pairs"].to_arrow()), calls) == ([{"n": 3}], 4, [1, 2])


def test_each_run_and_each_task_has_its_own_copy_of_a_mappers_state():
    class Number:
        seen = 0

        def __call__(self, record):
            self.seen += 1
            yield {"n": self.seen}

    graph, rows = ROWS.map(Number()), {"rows": [{}] * 4}
    runs = [graph.run(rows), graph.run(rows), graph.run(rows, threads=2, maps=2)]
    assert [[record["n"] for record in each] for each in runs] == [[1, 2, 3, 4], [1, 2, 3, 4], [1, 2, 1, 2]]


def test_a_result_can_be_read_again_unless_it_came_from_an_iterator(monkeypatch):
    monkeypatch.setattr(store, "HELD_IN_MEMORY", 0)
    rows = [{"n": 1}, {"n": 2}]
    result = ROWS.run({"rows": rows})
    assert [next(result), *result] == list(result) == result.to_arrow().to_pylist() == rows
    next(once := ROWS.run({"rows": iter(rows)}))
    with pytest.raises(UsageError, match="read already"):
        once.to_arrow()


def test_a_run_that_failed_never_passes_for_a_short_one():
    result = ROWS.map(lambda record: 1 / 0).run({"rows": [{}]})
    for _ in range(2):
        with pytest.raises(JobFailed, match="ZeroDivisionError"):
            result.to_arrow()


@PLACES
def test_files_of_every_kind_are_inputs(tmp_path, place):
    (tmp_path / "a.txt").write_bytes("\ufeffOne\r\nTwo".encode())
    (tmp_path / "b.jsonl.gz").write_bytes(gzip.compress(b'{"text": "Three", "more": {"x": 1}}\n'))
    (tmp_path / "c.csv").write_text("Id; Text \n1;Four\n")
    pq.write_table(pa.table({"text": ["Five"]}), tmp_path / "d.parquet")
    lowered = ROWS.map(LowerCase("text"))
    records = list(lowered.run({"rows": Files(tmp_path, name_column="file")}, **place))
    assert [(each["file"].rpartition("/")[2][0], each["text"]) for each in records] == [
        *zip("aabcd", ["one", "two", "three", "four", "five"], strict=True)
    ]
    assert records[2]["more"] == {"x": 1}
    assert list(lowered.map(Tokenizer("text")).reduce(Count()).run({"rows": tmp_path}, **place)) == [{"count": 5}]


@PLACES
def test_a_column_that_files_lack_is_named_with_those_that_they_have(tmp_path, place):
    (tmp_path / "a.csv").write_text("id,body\n1,a\n")
    with pytest.raises(JobFailed, match="no record has a column 'text'; the columns are 'id', 'body'"):
        list(ROWS.reduce(Count(), by=["text"]).run({"rows": tmp_path}, **place))


@PLACES
@pytest.mark.parametrize("read", [list, lambda result: result.to_arrow()])
def test_a_file_is_used_whole_or_not_at_all(tmp_path, place, read):
    (tmp_path / "bad.txt").write_bytes(b"fine\n" * 600_000 + b"\xff")
    (tmp_path / "good.txt").write_text("kept\n")
    with pytest.raises(InputRefused) as raised:
        read(ROWS.run({"rows": [tmp_path, tmp_path / "gone.txt"]}, **place))
    assert [refusal.name.rpartition("/")[2] for refusal in raised.value.refusals] == ["bad.txt", "gone.txt"]
    assert raised.value.table.to_pylist() == [{"text": "kept"}]


def test_json_that_fits_no_table_is_written_as_it_was_read(tmp_path):
    text = '{"n": 1180591620717411303424, "more": {"a": [1, "b"]}}\n{"n": 1, "more": {"c": null}}\n'
    (tmp_path / "in.jsonl").write_text(text)
    ROWS.run({"rows": tmp_path / "in.jsonl"}).write(tmp_path / "out.jsonl")
    assert (tmp_path / "out.jsonl").read_text() == text


@pytest.mark.parametrize(("name", "value"), [("out.csv", {(1, 2): 3}), ("out.parquet", {})])
def test_a_value_that_a_format_cant_hold_leaves_no_file(tmp_path, name, value):
    with pytest.raises(JobFailed, match="can't be written in this format"):
        ROWS.run({"rows": [{"v": value}]}).write(tmp_path / name)
    assert not any(tmp_path.iterdir())


def test_a_result_is_written_as_its_files_name_says(tmp_path):
    rows = [{"word": "a\tb", "share": 0.1, "tags": ["x"]}, {"word": None, "share": 2.0, "tags": []}]
    result = ROWS.run({"rows": rows})
    result.write(tmp_path / "out.parquet")
    result.write(tmp_path / "out.jsonl")
    assert pq.read_table(tmp_path / "out.parquet").to_pylist() == rows
    assert list(map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines())) == rows
