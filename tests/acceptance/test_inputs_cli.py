import gzip
import os
import subprocess
import sys

from tests.reading import json_lines, parquet, write


def submit(folder, *arguments, **streams):
    command = [sys.executable, "-m", "cluster", "submit", "--local", *arguments]
    run = subprocess.run(command, cwd=folder, capture_output=True, env=os.environ, **streams)
    return run.returncode, run.stdout.decode(), run.stderr.decode()


def test_a_mixed_folder_counts_the_good_files_and_none_of_the_bad(tmp_path):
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
        write(tmp_path / "birds" / name, content)
    status, printed, said = submit(tmp_path, "birds", "-m", "5")
    assert (status, printed) == (3, "heron\t3\ncrane\t2\n")
    assert said.count("late fault.jsonl: line 100001: not valid JSON") == 1
    assert "1 hidden entry, 1 binary file" in said
    assert "4 files" in said


def test_compressed_records_on_standard_input(tmp_path):
    piped = gzip.compress(json_lines({"who": "B", "text": "a b"}, {"who": "A", "text": "c"}).encode())
    status, printed, _ = submit(tmp_path, "-", "--as", "jsonl", "--by", "who", "--totals", input=piped)
    assert (status, printed) == (0, "A\t1\nB\t2\n")
