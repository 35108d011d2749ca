import gzip

from tests.support.reading import json_lines, parquet, write


def test_a_mixed_folder_counts_the_good_files_and_none_of_the_bad(shell):
    files = {
        "a.txt": "Heron\r\n".encode("utf-16"),
        "b.csv": "Birds\n\nid;Text\n1;heron crane\n",
        "c.jsonl.gz": gzip.compress(json_lines({"text": "heron"}).encode()),
        "d.parquet": parquet({"text": ["crane", None]}),
        "late fault.jsonl": json_lines(*[{"text": "crow"}] * 100_000) + '{"text": "cr',
        "photo.png": b"\x89PNG\0",
        ".hidden": "crow",
    }
    for name, content in files.items():
        write(shell.folder / "birds" / name, content)
    run = shell.run("submit", "--local", "birds", "-m", "5", status=3)
    assert run.stdout == "heron\t3\ncrane\t2\n"
    assert run.stderr.count("late fault.jsonl: line 100001: not valid JSON") == 1
    assert "passed over 1 hidden entry: birds/." in run.stderr
    assert "passed over 1 binary file: birds/" in run.stderr
    assert "4 files" in run.stderr


def test_compressed_records_on_standard_input(shell):
    piped = gzip.compress(json_lines({"who": "B", "text": "a b"}, {"who": "A", "text": "c"}).encode())
    run = shell.run("submit", "-", "--as", "jsonl", "--by", "who", "--totals", input=piped)
    assert run.stdout == "A\t1\nB\t2\n"


def test_an_empty_pipe_leaves_earlier_results_as_they_are(shell, tmp_path):
    earlier = tmp_path / "earlier.tsv"
    shell.run("submit", "-", "--local", "-o", str(earlier), input=b"otter")
    shell.run("submit", "-", "--local", "--name", "zoo", input=b"otter")
    shell.run("submit", "-", "--local", "-o", str(earlier), input=b"", status=1)
    shell.run("submit", "-", "--local", "--name", "zoo", "--replace", input=b"", status=1)
    assert earlier.read_text() == shell.run("show", "zoo").stdout == "otter\t1\n"
    assert "no input" in shell.run("submit", "-", input=b"").stderr


def test_a_misspelt_group_stores_and_writes_nothing(shell):
    (shell.folder / "a.jsonl").write_text('{"text": "a", "source": "x"}\n')
    (shell.folder / "a.csv").write_text("text,source\na,x\n")
    for name in "a.jsonl", "a.csv":  # known at the end, and at the start
        run = shell.run("submit", name, "--by", "sorce", "--name", "kept", "-o", "out.tsv", status=1)
        assert "there are 'source', 'text'" in run.stderr
        assert not (shell.folder / "out.tsv").exists()
        shell.run("show", "kept", status=1)
    assert shell.run("submit", "a.jsonl", "--by", "source", "--name", "kept").stdout == "x\ta\t1\n"
