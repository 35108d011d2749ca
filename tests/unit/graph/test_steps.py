"""What each step does, and that no value changes on the way, in one thread and as a plan."""

import datetime as dt
import math
import sys
from collections import Counter
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

from cluster.errors import JobFailed, UsageError
from cluster.graph import (
    AddColumn,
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
)

ROWS = Graph.input("rows")
OTHERS = Graph.input("others")


@pytest.fixture(params=["thread", "iterator", "plan"])
def run(request):
    """As a plan, each of a few records has a task to itself."""

    def run(graph, rows, **others):
        inputs = {"rows": rows, **others}
        if request.param == "iterator":
            inputs = {name: iter(data) if isinstance(data, list) else data for name, data in inputs.items()}
        return graph.run(inputs, **({"threads": 2, "maps": 8, "reducers": 3} if request.param == "plan" else {}))

    return run


def column(name, *values):
    return [{name: value} for value in values]


def test_a_tokenizer_follows_the_word_rule_and_keeps_case(run):
    rows = [{"id": 1, "text": "Don’t re-use 3.14"}, {"id": 2, "text": None}, {"id": 3, "text": "東京"}]
    words = [(1, "Don't"), (1, "re"), (1, "use"), (1, "3.14"), (3, "東京")]
    assert list(run(ROWS.map(Tokenizer("text", into="word")), rows)) == [{"id": id, "word": word} for id, word in words]


def test_lower_case_is_pythons(run):
    texts = ["İzmir ΚΟΣΜΟΣ", None, ""]
    assert list(run(ROWS.map(LowerCase("t")), column("t", *texts))) == column("t", texts[0].lower(), None, "")


def test_a_batch_mapper_takes_and_gives_arrow(run):
    double = BatchMapper(lambda batch: pa.table({"n": pc.multiply(batch["n"], 2).cast(pa.int32())}))
    assert list(run(ROWS.map(double), column("n", 1, 2, 3))) == column("n", 2, 4, 6)


def test_a_record_that_is_changed_and_yielded_again_is_two_records(run):
    def twice(record):
        for record["turn"] in (1, 2):
            yield record

    assert list(run(ROWS.map(twice), [{}])) == column("turn", 1, 2)


def test_none_forms_a_group_sorts_last_and_joins_nothing(run):
    rows = column("k", None, 2.0, math.nan, 1.0, None)
    counts = run(ROWS.reduce(Count(), by=["k"]).sort("k", descending=True), rows)
    assert [(str(each["k"]), each["count"]) for each in counts] == [("2.0", 1), ("1.0", 1), ("nan", 1), ("None", 2)]
    assert list(run(ROWS.join(OTHERS, on=["k"]), rows, others=column("k", None, 1))) == [{"k": 1}]


def test_keys_may_be_tuples_dates_and_decimals(run):
    zone = dt.timezone(dt.timedelta(hours=2))
    for first, same, other in [
        (("a", 1), ("a", 1.0), ("b", 0)),
        (Decimal("1.5"), Decimal("1.50"), Decimal(2)),
        (dt.date(1815, 6, 18), dt.date(1815, 6, 18), dt.date(2000, 1, 1)),
        (dt.datetime(2020, 1, 1, 2, tzinfo=zone), dt.datetime(2020, 1, 1, tzinfo=dt.UTC), dt.datetime.now(dt.UTC)),
        (0.0, -0.0, 1),
    ]:
        counts = run(ROWS.reduce(Count(), by=["k"]).sort("k"), column("k", other, first, same))
        assert list(counts) == [{"k": first, "count": 2}, {"k": other, "count": 1}]


def test_texts_that_differ_in_one_byte_or_in_length_are_different_keys(run):
    texts = ["a" * size + end for size in range(20) for end in ("", "\0", "b")] * 2
    counts = run(ROWS.reduce(Count(), by=["k"]), column("k", *texts))
    assert {each["k"]: each["count"] for each in counts} == Counter(texts)


@pytest.mark.parametrize(
    ("values", "total"),
    [
        ([2**62] * 5, 5 * 2**62),
        ([1e100, 0.1, -1e100, 0.2] * 5, math.fsum([0.1, 0.2] * 5)),
        ([1e308, 1e308, -1e308], 1e308),
        ([math.inf, 1.0], math.inf),
        ([Decimal("1e40"), Decimal("0.01")], Decimal("1" + "0" * 40 + ".01")),
        ([True, None, True], 2),
        ([None], None),
    ],
)
def test_sums_are_exact(run, values, total):
    assert list(run(ROWS.reduce(Sum("n")), column("n", *values))) == [{"n": total}]


def test_values_come_out_as_they_went_in(run):
    rows = [
        {"nested": {"a": (1, [2.0, True])}, "big": 2**80, "when": dt.datetime(1, 1, 1), "raw": b"\xff", "set": {1}},
        {"nested": {"b": None}, "big": 1, "when": None, "raw": b"", "set": set()},
    ]
    graph = ROWS.map(lambda record: [record]).map(BatchMapper(lambda batch: batch.drop_columns("nested")))
    assert repr(list(run(ROWS.sort("raw", descending=True).map(lambda record: [record]), rows))) == repr(rows)
    assert [each["set"] for each in run(graph, rows)] == [{1}, set()]


def test_numpy_numbers_are_numbers(run):
    assert list(run(ROWS.reduce(Sum("n")), column("n", np.int32(1), 2, np.float64(0.5)))) == [{"n": 3.5}]


def test_no_column_is_lost_because_early_records_lacked_it(run):
    rows = [{"a": 1}] * 20_000 + [{"a": 2.5, "late": "X"}]
    graph = ROWS.map(LowerCase("late")).map(AddColumn("again", lambda record: record["late"]))
    table = run(graph, rows).to_arrow()
    assert table.slice(19_999).to_pylist() == [
        {"a": 1.0, "late": None, "again": None},
        {"a": 2.5, "late": "x", "again": "x"},
    ]


def test_a_function_sees_none_and_absence_alike(run):
    graph = ROWS.map(AddColumn("seen", lambda record: ("b" in record, record.get("b", 7))))
    assert [each["seen"] for each in run(graph, [{"a": 1}, {"b": 2}, {"b": None}])] == [
        (False, 7),
        (True, 2),
        (False, 7),
    ]


def test_an_empty_result_keeps_its_columns(run):
    graph = ROWS.map(Filter(lambda record: False)).reduce(WordFrequency("w", into="share"), by=["k"]).sort("k")
    table = run(graph, [{"k": 1, "w": "a"}]).to_arrow()
    assert (table.column_names, len(table)) == (["k", "w", "share"], 0)


def test_arrow_tables_of_any_types_are_inputs(run):
    table = pa.table(
        {"k": pa.array(["x", "y", "x"]).dictionary_encode(), "n": pa.array([2**64 - 1, 2, 3], pa.uint64())}
    )
    assert list(run(ROWS.reduce(Sum("n"), by="k").sort("k"), table)) == [{"k": "x", "n": 2**64 + 2}, {"k": "y", "n": 2}]


def test_nested_string_views_can_be_sorted(run):
    table = pa.table({"n": [2, 1], "tags": pa.array([["b"], ["a"]], pa.list_(pa.string_view()))})
    assert list(run(ROWS.sort("n"), table)) == [{"n": 1, "tags": ["a"]}, {"n": 2, "tags": ["b"]}]


def test_a_graph_may_be_longer_than_pythons_stack_is_deep():
    graph = ROWS
    for _ in range(600):
        graph = graph.map(Identity())
    assert list(graph.run({"rows": [{"n": 1}]})) == [{"n": 1}]


@pytest.mark.parametrize("value", [["a", b"b"], {"flags": [0.5, True]}, object()])
def test_a_value_that_a_table_would_change_is_refused(value):
    with pytest.raises(JobFailed, match="column 'v' fits no table"):
        ROWS.run({"rows": [{"v": value}]}).to_arrow()


def test_nested_values_go_into_a_table(run):
    table = run(ROWS, [{"tags": [], "big": 1}, {"tags": ["a"], "big": 2**70}]).to_arrow()
    assert table.to_pylist() == [{"tags": [], "big": 1}, {"tags": ["a"], "big": 2**70}]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([1, "1"], "mixes int and str"),
        ([True, 1], "mixes bool and int"),
        ([1.0, True], "mixes bool and float"),
        (["a", b"a"], "mixes bytes and str"),
        ([[1], (1,)], "mixes list and tuple"),
        ([2**53 + 1, 0.5], "mixes int and float, and no float is exactly 9007199254740993"),
        (["\ud83d"], "holds text that is not Unicode"),
    ],
)
def test_a_mix_of_types_is_refused_by_name(run, values, message):
    with pytest.raises(JobFailed, match=f"column 'v' {message}"):
        run(ROWS.map(Identity()), column("v", *values)).to_arrow()


def test_the_sides_of_a_join_must_agree_on_the_type_of_its_key(run):
    with pytest.raises(JobFailed, match=r"step 3 \(inner join on k\): column 'k' mixes int and str"):
        list(run(ROWS.join(OTHERS, on=["k"]), column("k", 1), others=column("k", "1")))


@pytest.mark.parametrize(
    ("graph", "step", "columns"),
    [
        (ROWS.map(LowerCase("typo")), "step 2 (map LowerCase(typo))", "'id', 'text'"),
        (ROWS.map(Tokenizer("typo")).reduce(Count()), "step 2 (map Tokenizer", "'id', 'text'"),
        (ROWS.map(Tokenizer("text", into="word")).reduce(Count(), by=["typo"]), "step 3 (reduce Count", "'id', 'word'"),
        (ROWS.map(RetainColumns(["id"])).sort("typo"), "step 3 (sort by typo)", "'id'"),
        (ROWS.sort("typo").reduce(FirstN(1)), "step 2 (sort by typo)", "'id', 'text'"),
        (ROWS.join(ROWS, on=["typo"]), "step 2 (inner join on typo)", "'id', 'text'"),
        (ROWS.map(Filter(lambda record: record["typo"])), "step 2 (map Filter", "'id', 'text'"),
        (ROWS.map(AddColumn("n", lambda record: len(record["typo"]))), "step 2 (map AddColumn", "'id', 'text'"),
        (ROWS.reduce(lambda key, rows: [{"n": rows[0]["typo"]}]), "step 2 (reduce lambda", "'id', 'text'"),
    ],
)
def test_a_missing_column_is_named_with_the_step_and_the_columns_that_exist(run, graph, step, columns):
    with pytest.raises(JobFailed) as raised:
        list(run(graph, [{"id": 1, "text": "a"}, {"id": 2, "text": "b"}]))
    assert step in str(raised.value)
    assert str(raised.value).endswith(f"no record has a column 'typo'; the columns are {columns}")


def test_an_exception_in_a_function_shows_its_traceback_and_the_record(run):
    def invert(record):
        yield {"inverse": 1 / record["n"]}

    with pytest.raises(JobFailed) as raised:
        list(run(ROWS.map(invert), column("n", 1, 0, 2)))
    first, *trace = str(raised.value).splitlines()
    assert first == "step 2 (map invert): ZeroDivisionError on the record {'n': 0}"
    assert [line for line in trace if "File" in line] == [
        f'  File "{__file__}", line {invert.__code__.co_firstlineno + 1}, in invert'
    ]
    assert '    yield {"inverse": 1 / record["n"]}' in trace


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        (ROWS.map(lambda record: record), "it returned .*; yield records, or return a list"),
        (ROWS.map(lambda record: None), "it returned None"),
        (ROWS.map(lambda record: [1]), "a record must be a dict, not int 1"),
        (ROWS.map(lambda record: [{1: 1}]), "a column's name must be a string"),
        (ROWS.map(lambda record: next(iter([]))), "StopIteration on the record"),
        (ROWS.map(Filter(lambda record: next(iter([])))), "StopIteration on the record"),
        (ROWS.map(lambda record: sys.exit(0)), "SystemExit on the record"),
        (ROWS.map(BatchMapper(lambda batch: [batch])), "return a pyarrow.RecordBatch"),
        (ROWS.reduce(lambda key, rows: 1 / 0, by=["n"]), r"ZeroDivisionError on the group \{'n': 1\}"),
        (ROWS.map(LowerCase("n")), "column 'n' holds int, not text"),
        (ROWS.reduce(Sum("s")), "column 's' holds str, not numbers"),
        (ROWS.join(ROWS, on=["n", "s2"], suffixes=("", "2")), "two columns would be named 's2'"),
    ],
)
def test_a_step_that_cant_go_on_says_why(run, graph, message):
    with pytest.raises(JobFailed, match=message):
        list(run(graph, [{"n": 1, "s": "a", "s2": 0}]))


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (lambda: ROWS.run({"row": []}), "step 1 reads an input named 'rows', but the inputs given are 'row'"),
        (lambda: ROWS.run([{}]), "give the inputs as a dict"),
        (lambda: ROWS.run({"rows": {"a": 1}}), "give a list of dicts"),
        (lambda: ROWS.run({"rows": []}, threads=1, workers=1), "leave out threads"),
        (lambda: ROWS.map(Identity), "not the class itself"),
        (lambda: ROWS.map(Count()), "a reducer goes to"),
        (lambda: ROWS.map("text"), "or a function"),
        (lambda: ROWS.reduce(Count(into="k"), by=["k"]), "would overwrite the column 'k'"),
        (lambda: ROWS.sort(), "one or more columns"),
        (lambda: ROWS.join(ROWS, on=["k"], how="full"), "inner, left, right, outer"),
        (lambda: ROWS.window(0), "1 or more"),
        (lambda: Tokenizer("text", tokens="word"), "words, alnum"),
    ],
)
def test_wrong_usage_is_named_at_once(error, message):
    with pytest.raises(UsageError, match=message):
        error()


def test_the_row_numbers_of_a_filtered_frame_are_no_column():
    frame = pytest.importorskip("pandas").DataFrame({"name": list("abcd"), "n": [1, 2, 0, 3]})
    rows = Graph.input("rows")
    assert list(rows.run({"rows": frame[frame.n > 0]})) == frame[frame.n > 0].to_dict("records")
    assert list(rows.run({"rows": frame.set_index("name")})) == frame.to_dict("records")
