"""An output never replaces a file that its job reads, nor rows that a missing input would leave out."""

import os
import shlex
from pathlib import Path

import pyarrow as pa
import pytest

import cluster
from cluster import cli
from cluster.errors import InputMissing
from cluster.graph import Count, Files, Graph
from cluster.options import Rows
from cluster.output import write_file
from cluster.output.files import holds_rows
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
    return cli.run([*arguments, "--local"] if arguments[0] in ("submit", "run", "stats", "find") else arguments)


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


@pytest.mark.parametrize("start", ["submit .", "stats d", "find d -e a", "run g.py -i d"])
@pytest.mark.parametrize("output", ["d/o[u]t's.tsv", "d/out/"])
def test_an_earlier_output_among_the_inputs_is_replaced_only_once_it_is_left_out(start, output, capsys):
    start += " --exclude g.py --exclude ./out.tsv" * ("." in start.split())
    Path("d/d").mkdir()
    Path("d/d", "o[u]t's.tsv").write_text("text\nnamesake\n")
    assert command(f"{start} -o {output}") == 0
    before = contents()
    capsys.readouterr()
    assert command(f"{start} -o {output}") == 2
    assert contents() == before
    advice = shlex.split(capsys.readouterr().err.partition("leave it out with")[2])
    assert command(f"{start} -o {output} {' '.join(advice)}") == 0
    assert sorted(contents().values()) == sorted(before.values())


@pytest.mark.parametrize("ending", ENDINGS)
def test_a_table_with_no_rows_is_told_from_one_with_some_and_from_a_damaged_one(ending):
    for rows in ([], [{"key": "a", "count": 1}]):
        write_file(pa.Table.from_pylist(rows, PLAIN).to_batches(), PLAIN, f"r{ending}")
        assert holds_rows(f"r{ending}") == bool(rows)
    Path(f"r{ending}").write_text(COUNTS)
    assert holds_rows(f"r{ending}")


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
    planned = cluster.counts.plan.plan_count
    monkeypatch.setattr("cluster.counts.plan.plan_count", lambda *given: os.remove("d/gone.txt") or planned(*given))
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
def test_show_replaces_no_file_that_its_result_counted(line):
    Path("d/out.txt").write_text(EARLIER)
    for path in Path("d").iterdir():
        os.utime(path, (0, 0))  # or the watch would wait for it to settle
    assert command(line) == 0
    assert command("show kept -o d/a.txt") == 2
    assert Path("d/a.txt").read_text() == "a b a\n"
    assert command("show kept --top 1 -o d/out.txt") == 2
