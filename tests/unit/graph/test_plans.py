"""How a graph becomes stages, and what travels between them."""

import json
import linecache
import pickle
import runpy
import threading
from collections import Counter

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from cluster.errors import InputRefused, JobFailed, UsageError
from cluster.graph import (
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
    run,
)
from cluster.graph.columnar import batches, packing
from cluster.graph.execution.exchange import REPORTS
from cluster.graph.execution.running import GraphRun
from cluster.graph.operators import joining
from cluster.graph.operators.reducers import RecordReducer
from cluster.graph.operators.sorting import Sort
from cluster.graph.planner import shipping
from cluster.graph.planner.routing import Route, choose_route
from cluster.jobs.destination import Destination
from cluster.jobs.inputs import Inputs
from cluster.jobs.run import Request, Run
from cluster.model import Observer
from cluster.options import Sizing
from cluster.runtime.local import LocalRunner, _LocalContext

ROWS = Graph.input("rows")
SMALL = Sizing(maps=2, reducers=2, memory=1 << 20)


def plan_of(graph, rows=(), sizing=SMALL, **others):
    return GraphRun({"output": graph}, {"rows": list(rows), **others}, sizing).planned(2, same_host=True)


def records_of(plan):
    with Run(LocalRunner(), Request(plan, Inputs(), Destination(), ""), Observer()) as run:
        run.execute()
        return list(run.value["output"])


@pytest.fixture
def traffic(monkeypatch):
    """Runs a plan. Gives its records, and how many records each stage emitted."""

    def run(plan):
        emitted, emit = dict.fromkeys((stage.name for stage in plan.given_stages), 0), _LocalContext.emit

        def counting(context, partition, blob):
            if partition != REPORTS:
                emitted[plan.given_stages[context.task_id[0]].name] += len(packing.decode(blob))
            emit(context, partition, blob)

        monkeypatch.setattr(_LocalContext, "emit", counting)
        return records_of(plan), emitted

    return run


def test_mappers_in_a_row_share_a_stage_which_the_drawing_names():
    graph = ROWS.map(LowerCase("t")).map(Tokenizer("t")).reduce(Count(), by=["t"]).map(Filter(bool))
    plan = plan_of(graph)
    assert [(stage.name, stage.needs, stage.keep) for stage in plan.given_stages] == [
        ("1 input", (), False),
        ("4 reduce", ("1 input",), True),
    ]
    stages = [set(node[-1]) for node in json.loads(plan.drawing)]
    assert stages == [{"1 input"}] * 3 + [{"1 input", "4 reduce"}, {"4 reduce"}, set()]


@pytest.mark.parametrize(
    "graph", [ROWS.reduce(Count(), "k"), ROWS.reduce(Sum("n"), "k"), ROWS.sort("n").reduce(FirstN(1), "k")]
)
def test_reducers_combine_before_the_shuffle(traffic, graph):
    records, emitted = traffic(plan_of(graph, ({"k": n % 3, "n": n} for n in range(9000))))
    assert (len(records), emitted["1 input"]) == (3, 2 * 3)


def test_counting_words_makes_no_record_for_each_word(traffic, monkeypatch):
    monkeypatch.delattr(Tokenizer, "apply")
    graph = ROWS.map(Tokenizer("text", into="word")).reduce(Count(), by=["id"]).sort("id")
    records, _ = traffic(plan_of(graph, [{"id": 1, "text": "a b a"}, {"id": None, "text": "a"}, {"id": 2}] * 2))
    assert [tuple(each.values()) for each in records] == [(1, 6), (None, 2)]


@pytest.mark.parametrize(("how", "moved"), [("inner", 0), ("left", 0), ("outer", 20_003)])
def test_a_small_side_is_broadcast_unless_its_lone_records_are_kept(traffic, how, moved):
    graph = ROWS.join(Graph.input("names"), on=["k"], how=how)
    names = [{"k": k, "name": str(k)} for k in range(3)]
    records, emitted = traffic(plan_of(graph, ({"k": n % 3} for n in range(20_000)), names=names))
    assert (len(records), emitted["3 route"]) == (20_000, moved)


def test_columns_whose_values_no_later_step_uses_stay_behind(monkeypatch):
    sent, encode = set(), packing.encode
    joined = ROWS.sort("n").join(ROWS.map(Identity()), on=["k"]).map(RetainColumns(["k", "n_right"]))
    plan = plan_of(joined.sort("k"), [{"k": k, "n": -k, "page": "."} for k in range(3)])

    def noting(batch):
        sent.update(name for name in batch.schema.names if batch[name].null_count < len(batch))
        return encode(batch)

    monkeypatch.setattr(packing, "encode", noting)
    assert records_of(plan) == [{"k": k, "n_right": -k} for k in range(3)]
    assert {"k", "n", "page"} & sent == {"k", "n"}


def test_a_sort_is_cut_to_fit_memory_even_within_one_key(traffic, monkeypatch):
    sizes, apply = [], Sort.apply
    monkeypatch.setattr(Sort, "apply", lambda self, batch: sizes.append(batch.nbytes) or apply(self, batch))
    rows = [{"k": n % 100 == 0, "n": n, "padding": "." * 100} for n in range(20_000)]
    records, _ = traffic(plan_of(ROWS.sort("k"), rows))
    assert records == sorted(rows, key=lambda row: row["k"])
    assert sum(sizes) > 2 * SMALL.memory > 2 * max(sizes)


def test_a_reducer_takes_its_groups_a_part_at_a_time(traffic, monkeypatch):
    sizes, apply = [], RecordReducer.apply
    monkeypatch.setattr(RecordReducer, "apply", lambda self, batch: sizes.append(batch.nbytes) or apply(self, batch))
    graph = ROWS.reduce(lambda key, records: [key | {"ns": [each["n"] for each in records]}], by=["k"]).sort("k")
    records, _ = traffic(plan_of(graph, ({"k": n % 500, "n": n, "padding": "." * 100} for n in range(20_000))))
    assert records == [{"k": k, "ns": list(range(k, 20_000, 500))} for k in range(500)]
    assert sum(sizes) > 2 * SMALL.memory > 8 * max(sizes)


def shares_of_words(docs, by):
    counts = Counter((doc[by], word) for doc in docs for word in doc["text"].split())
    totals = Counter(doc[by] for doc in docs for _ in doc["text"].split())
    return sorted((key, word, count / totals[key]) for (key, word), count in counts.items())


def frequencies(graph, by):
    return graph.map(Tokenizer("text", into="word")).reduce(WordFrequency("word"), by=[by])


def documents(number):
    return [
        {"id": f"{n * 7919 % 1000}", "text": " ".join(f"w{n * k % 97}" for k in range(n % 60))} for n in range(number)
    ]


@pytest.mark.parametrize(
    ("docs", "graph", "shuffled"),
    [
        (documents(1000), ROWS, False),
        (documents(1000) + documents(2), ROWS, True),
        ([doc | {"id": None} if n in (1, 999) else doc for n, doc in enumerate(documents(1000))], ROWS, True),
        (documents(1000), ROWS.map(LowerCase("id")), True),
        (documents(1000), ROWS.map(lambda record: [record]), True),
    ],
    ids=["apart", "repeated", "lacking", "set", "function"],
)
def test_words_by_document_need_no_shuffle_if_no_key_lies_in_two_tasks(traffic, tmp_path, docs, graph, shuffled):
    pq.write_table(pa.Table.from_pylist(docs), tmp_path / "a.parquet", row_group_size=100)
    sizing = Sizing(memory=SMALL.memory)
    plan = GraphRun({"output": frequencies(graph, "id")}, {"rows": tmp_path}, sizing).planned(2, same_host=True)
    records, _ = traffic(plan)
    expected = shares_of_words([doc | {"id": str(doc["id"])} for doc in docs], "id")
    assert sorted((str(each["id"]), each["word"], each["frequency"]) for each in records) == expected
    assert len(plan.given_stages) == 1 + shuffled
    assert shuffled or len(plan.given_stages[0].tasks) > 1


def test_a_damaged_file_among_documents_is_refused_as_ever(tmp_path):
    pq.write_table(pa.Table.from_pylist(documents(3)), tmp_path / "a.parquet")
    (tmp_path / "b.parquet").write_bytes((tmp_path / "a.parquet").read_bytes()[:-9])
    with pytest.raises(InputRefused, match=r"b\.parquet") as raised:
        frequencies(ROWS, "id").run({"rows": tmp_path}, threads=1).to_arrow()
    assert len(raised.value.table) == len(shares_of_words(documents(3), "id"))


def test_partial_results_are_combined_as_they_pile_up(traffic, monkeypatch):
    sizes, combine = [], WordFrequency.combine
    monkeypatch.setattr(WordFrequency, "combine", lambda *given: sizes.append(len(given[1])) or combine(*given))
    graph, many = ROWS.reduce(WordFrequency("w"), by=[]), Sizing(maps=40, memory=SMALL.memory)
    records, _ = traffic(plan_of(graph, ({"w": n % 1000} for n in range(40_000)), many))
    assert records == [{"w": w, "frequency": 0.001} for w in range(1000)]
    assert max(sizes) < 10_000


@pytest.mark.slow
def test_many_reducers_of_one_stream_share_a_tasks_memory(monkeypatch):
    held, peaks, add = {}, [], batches.Buffer.add

    def noting(buffer, batch):
        held[buffer] = add(buffer, batch)
        peaks.append(sum(each.size for each in held))
        return held[buffer]

    monkeypatch.setattr(batches.Buffer, "add", noting)
    monkeypatch.setattr(batches, "BATCH_BYTES", 4000)
    graphs = {str(n): ROWS.reduce(FirstN(1), by=["k"]).reduce(Count()) for n in range(40)}
    results = run(graphs, {"rows": [{"k": k} for k in range(1900)]}, threads=1, memory=SMALL.memory)
    assert [list(result) for result in results.values()] == [[{"count": 1900}]] * 40
    assert max(peaks) < SMALL.memory / 2


@pytest.mark.parametrize(
    "graph",
    [
        ROWS.map(Tokenizer("words", into="k")),
        ROWS.map(Tokenizer("words", into="k")).map(RetainColumns(["id"])).join(ROWS, on=["id"]),
        ROWS.join(ROWS.map(Tokenizer("words", into="k")).map(RetainColumns(["id"])), on=["id"]),
    ],
)
def test_one_long_record_that_is_repeated_makes_no_huge_batch(graph):
    rows = [{"id": 0, "words": "a " * 300, "page": "." * 100_000}, *({"id": n} for n in range(1, 5000))]
    given = list(graph.run({"rows": rows}).batches())
    assert sum(map(len, given)) == 300
    assert max(batch.nbytes for batch in given) <= 2 * batches.BATCH_BYTES


def test_a_few_records_dont_keep_their_whole_batch_in_memory():
    rows, one = [{"k": k, "page": "." * 1000} for k in range(1000)], Graph.input("one")
    for graph in ROWS.map(BatchMapper(lambda batch: batch.slice(7, 1))), ROWS.join(one, on=["k"]):
        [batch] = graph.run({"rows": rows, "one": [{"k": 7}]}).batches()
        assert (batch.to_pylist(), batch.get_total_buffer_size() < 2000) == ([rows[7]], True)


@pytest.mark.parametrize(
    ("weight", "rows", "route"),
    [
        (100, 2, Route(broadcast=1, stride=1)),
        (4000, 80, Route(broadcast=1, stride=8)),
        (9000, 600, Route(buckets=112)),  # its records would fit, but not with their index
    ],
)
def test_a_side_is_broadcast_if_it_fits_and_indexed_by_few_tasks_if_that_is_dear(weight, rows, route):
    assert choose_route(ROWS.join(ROWS, on=["k"]).action, [90_000, weight], [3000, rows], 16, 2, 1000) == route


def test_a_table_that_every_set_is_joined_with_is_indexed_once(monkeypatch):
    indexed, index = [], joining.KeyIndex
    monkeypatch.setattr(joining, "KeyIndex", lambda keys: indexed.append(len(keys)) or index(keys))
    rows = [{"k": k} for k in range(50)]
    assert list(Graph.input("names").join(ROWS.window(2), on=["k"]).run({"rows": rows, "names": rows})) == rows
    assert indexed == [50]


def test_a_worker_with_another_python_says_so(traffic, monkeypatch):
    plan = plan_of(ROWS)
    monkeypatch.setattr(shipping, "python_version", lambda: "cpython 3.99")
    with pytest.raises(
        JobFailed, match=r"runs cpython 3\.99, but the graph was sent from cpython 3\.\d+; use the same"
    ):
        traffic(plan)


def test_a_traceback_shows_code_that_the_worker_lacks_but_no_other_line_travels(traffic, tmp_path):
    script = tmp_path / "job.py"
    script.write_text("URL = 'redis://:secret@host'\ndef fail(record):\n    return [1 / 0 for _ in 'a']\n")
    plan = plan_of(ROWS.map(runpy.run_path(str(script))["fail"]), [{}])
    script.unlink()
    linecache.clearcache()
    assert b"secret" not in pickle.dumps(plan)
    with pytest.raises(JobFailed, match=r"line 3, in fail\n    return \[1 / 0"):
        traffic(plan)


def test_a_function_that_cant_travel_is_named():
    lock = threading.Lock()
    with pytest.raises(UsageError, match=r"step 2 \(map Filter\(lambda\)\) can't be sent to workers: .*lock"):
        plan_of(ROWS.map(Filter(lambda record: lock)))


def test_the_results_come_in_the_order_of_the_outputs():
    rows = Graph.input("rows")
    graphs = {"sorted": rows.sort("k"), "given": rows}
    assert list(run(graphs, {"rows": [{"k": 1}]}, threads=1)) == list(graphs)
