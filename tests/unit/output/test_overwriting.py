"""An output never replaces a file that its job reads, nor rows that a missing input would leave out."""

import gzip
import os
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cluster
from cluster import cli
from cluster.graph import Count, Files, Graph
from cluster.options import Rows
from cluster.output import write_file
from cluster.output.earlier import holds_rows, is_ranking
from cluster.output.overwriting import InputMissing
from cluster.ranking.filtering import schema

ENDINGS = [format + codec for format in (".tsv", ".csv", ".jsonl", ".parquet") for codec in ("", ".gz", ".zst")]
PLAIN = schema(Rows(), False)
EARLIER, COUNTS = "kept\t7\n", "a\t2\nb\t1\n"
LINES = Graph.input("docs").reduce(Count(), by=["text"])
JOIN = Graph.input("docs").join(Graph.input("side"), on=["text"], how="left")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("d", "empty", "pictures"):
        Path(name).mkdir()
    Path("d/a.txt").write_text("a b a\n")
    Path("pictures/cat.png").write_bytes(b"\x89PNG\0\0\0\0")
    Path("blank.txt").touch()
    Path("header.csv").write_text("text\n")
    Path("out.tsv").write_text(EARLIER)
    Path("g.py").write_text(
        "from cluster.graph import *\n"
        "graph = Graph.input('docs')\n"
        "two = {'x': graph, 'y': graph.reduce(Count())}\n"
        "join = graph.join(Graph.input('side'), on=['text'], how='left')\n"
    )


def command(line):
    arguments = line.split()
    return cli.run([*arguments, "--local"] if arguments[0] in ("submit", "run") else arguments)


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "line",
    [
        "submit d -o d/mine.txt",
        "submit d/*.txt -o d/mine.txt",
        "submit d/**/m* -o d/mine.txt",
        "submit d -o soft.txt",
        "submit d -o hard.txt",
        "submit d/a.txt soft.txt -o hard.txt",
        "submit out.tsv -o out.tsv",
        "submit --files-from list -o list",
        "submit --files-from list -o d/mine.txt",
        "submit d/a.txt --stopwords soft.txt -o hard.txt",
        "show kept --stopwords soft.txt -o hard.txt",
        "run g.py -i d -o d/mine.txt",
        "run g.py -i d -o script.txt",
        "run g.py:two -i d -o x=new.tsv -o y=hard.txt",
        "run g.py:two -i soft.txt -o x=new.tsv -o y=hard.txt",
        "run g.py:join -i docs=out.tsv -i side=d -o d/mine.txt",
        "draw g.py:graph -o script.svg",
    ],
)
def test_a_file_that_the_job_reads_is_never_replaced(line, capsys):
    if line.startswith("show"):
        cluster.count("d", name="kept", local=True)
    Path("d/mine.txt").write_text("my only copy\n")
    Path("list").write_text("d\n")
    os.link("d/mine.txt", "hard.txt")
    for link, target in {"soft.txt": "d/mine.txt", "script.txt": "g.py", "script.svg": "g.py"}.items():
        os.symlink(target, link)
    before = contents()
    assert command(line) == 2
    assert contents() == before
    assert "choose another output" in capsys.readouterr().err


def test_the_files_of_a_stored_result_are_never_replaced(home):
    cluster.count("d", name="kept", local=True)
    [part] = (home / "results/kept").glob("ranking-*.parquet")
    os.link(part, "hard.parquet")
    os.symlink(part, "soft.parquet")
    for line in (f"show kept -o {part}", "show kept -o hard.parquet", "submit d -o soft.parquet"):
        assert command(line) == 2
    assert cluster.result("kept").table()["count"].to_pylist() == [2, 1]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"by": "file"},
        {"by": "file", "totals": True},
        {"totals": True},
        {"ngram": 9},
        {"count": "chars"},
        {"ngram": "1-3"},
        {"ngram": "1-2", "by": "file"},
        {"ngram": "1-9", "totals": True},
    ],
)
@pytest.mark.parametrize("ending", [".txt", ".csv.gz", ".jsonl.zst", ".parquet"])
def test_a_count_replaces_its_own_ranking_and_does_not_read_it(ending, options):
    first, second = (cluster.count("d", output=f"d/out{ending}", local=True, **options) for _ in range(2))
    assert first == second


TEXTS = st.text("ab \t\n\r\\'=\",é\ufeff😀", max_size=3)


@pytest.mark.parametrize("ending", ENDINGS)
@settings(max_examples=12)
@given(counts=st.dictionaries(st.tuples(TEXTS, TEXTS.filter(bool)), st.integers(1, 3), min_size=1, max_size=12))
def test_whatever_ranking_is_written_is_recognised(ending, counts):
    rows = sorted((group, -count, key) for (group, key), count in counts.items())
    table = pa.Table.from_pylist([{"group": g, "key": k, "count": -n} for g, n, k in rows], schema(Rows(), True))
    write_file(table.to_batches(), table.schema, f"r{ending}")
    assert is_ranking(f"r{ending}", PLAIN, any_keys=True) and holds_rows(f"r{ending}")
    write_file([], table.schema, f"r{ending}")
    assert not holds_rows(f"r{ending}")


LONG = "".join(f"w{number:07}\t1\n" for number in range(500_000))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("labels.tsv", "fine\t1\ndull\t0\n"),
        ("stars.tsv", "a fine film\t5\ndull\t1\n"),
        ("ties.tsv", "fine\t1\ndull\t1\n"),
        ("reviews.tsv", "1\ta fine film\t5\n2\tdull\t1\n"),
        ("ages.tsv", "ann\t30\nbob\t45\n"),
        ("twice.tsv", "ann\t30\nann\t30\n"),
        ("number.txt", "42\n"),
        ("notes.tsv", LONG + "my notes\n"),
        ("two-lists.tsv", LONG + "a\t2\n"),
        ("other.csv", "word,count\na,2\n"),
        ("wider.csv", "key,count,note\na,2,mine\n"),
        ("wider.jsonl", '{"key": "a", "count": 2, "note": "mine"}\n'),
        ("narrower.jsonl", '{"key": "a"}\n'),
        ("not-packed.tsv.gz", COUNTS),
        ("not.parquet", COUNTS),
    ],
    ids=lambda value: value[:20],
)
def test_other_data_is_no_ranking(name, content):
    Path(name).write_text(content)
    assert holds_rows(name) and not is_ranking(name, PLAIN)


def test_long_and_binary_files_are_judged_whole():
    Path("whole.tsv.gz").write_bytes(packed := gzip.compress(LONG.encode(), 1))
    Path("cut.tsv.gz").write_bytes(packed[:-100])
    pq.write_table(pa.table({"key": ["a"], "count": [2], "note": ["mine"]}), "wider.parquet")
    assert [is_ranking(name, PLAIN) for name in ("whole.tsv.gz", "cut.tsv.gz", "wider.parquet")] == [True, False, False]


@pytest.mark.skipif(not hasattr(os, "setxattr"), reason="needs extended attributes")
def test_a_graph_replaces_only_what_a_run_over_the_same_paths_wrote():
    for _ in range(2):
        assert command("run g.py:two -i d -o d/{name}.jsonl") == 0
        assert Path("d/y.jsonl").read_text() == '{"count": 1}\n'
    assert command("run g.py -i d/*l -i d/a.txt -o d/x.jsonl") == 2
    with open("d/x.jsonl", "a") as file:
        file.write('{"text": "mine"}\n')
    assert command("run g.py:two -i d -o d/{name}.jsonl") == 2


@pytest.mark.parametrize(
    "line",
    [
        "submit d gone",
        "submit d gone*",
        "submit d empty",
        "submit empty",
        "submit d blank.txt",
        "submit d /dev/null",
        "submit d pictures --include *.txt",
        "submit d --files-from blank.txt",
        "submit pictures",
        "submit header.csv",
        "run g.py -i d -i gone",
        "run g.py -i header.csv",
        "run g.py:join -i docs=d -i side=empty",
        "run g.py:join -i docs=d -i side=gone",
    ],
)
def test_rows_outlast_a_missing_or_empty_input(line, capsys):
    before = contents()
    assert command(f"{line} -o out.tsv") == 1
    assert contents() == before
    assert "out.tsv is left as it is" in capsys.readouterr().err
    os.remove("out.tsv")  # as advised
    assert command(f"{line} -o out.tsv") == (3 if "gone" in line else 0)


@pytest.mark.parametrize("paths", ["d", "d d/ ./d/a.txt", "d alias", "alias d/*", "d/*", "--files-from list"])
def test_paths_that_overlap_and_empty_files_among_others_are_no_missing_input(paths):
    Path("d/nothing.txt").touch()
    Path("list").write_text("d/a.txt\nd/nothing.txt\n")
    os.symlink("d", "alias")
    assert command(f"submit {paths} -o out.tsv") == 0
    assert Path("out.tsv").read_text() == COUNTS


@pytest.mark.parametrize("line", ["submit {} gone", "run g.py:join -i docs={} -i side=gone"])
def test_a_pipe_is_not_used_up_by_a_job_that_cant_write(line):
    reading, writing = os.pipe()
    os.write(writing, b"costly")
    os.close(writing)
    with open(reading, "rb") as pipe:
        assert command(line.format(f"/dev/fd/{reading}") + " -o out.tsv") == 1
        assert pipe.read() == b"costly"


def test_finished_work_is_saved_beside_the_rows_that_it_may_not_replace(capsys, monkeypatch):
    assert command("run g.py:join -i docs=d -i side=header.csv -o out.tsv") == 1
    assert "a b a" in Path(capsys.readouterr().err.split()[-1]).read_text()

    Path("d/gone.txt").write_text("c")
    planned = cluster.counts.passes.plan_count
    monkeypatch.setattr("cluster.counts.passes.plan_count", lambda *given: os.remove("d/gone.txt") or planned(*given))
    with pytest.raises(InputMissing, match=r"gone\.txt") as failure:
        cluster.count("d", output="out.tsv", local=True)
    assert Path(str(failure.value).split()[-1]).read_text() == COUNTS
    assert Path("out.tsv").read_text() == EARLIER


@pytest.mark.parametrize("options", [{}, {"threads": 2}])
def test_python_writes_under_the_same_guards(options):
    before = contents()
    for side in ("gone", "empty", "header.csv", ["d", "gone"], Files("d", exclude=["*.txt"]), []):
        result = JOIN.run({"docs": "d", "side": side}, **options)
        with pytest.raises(InputMissing):
            result.write("out.tsv")
    result = LINES.run({"docs": "d"}, **options)
    with pytest.raises(cluster.UsageError, match="input"):
        result.write("d/a.txt")
    assert contents() == before
    result.write("out.tsv")
    assert Path("out.tsv").read_text() == "text\tcount\na b a\t1\n"


@pytest.mark.parametrize("line", ["submit d --by file --name kept", "watch d --name kept --once --local"])
def test_show_replaces_no_file_that_its_result_counted_but_a_ranking(line):
    Path("d/out.txt").write_text(EARLIER)
    for path in Path("d").iterdir():
        os.utime(path, (0, 0))  # or the watch would wait for it to settle
    assert command(line) == 0
    assert command("show kept -o d/a.txt") == 2
    assert Path("d/a.txt").read_text() == "a b a\n"
    assert command("show kept --top 1 -o d/out.txt") == 0
    assert Path("d/out.txt").read_text() == "a\t2\n"
