"""--where, several --by and --as lines on real workers."""

import gzip

from tests.support.guides import run_guide
from tests.support.reading import json_lines, parquet, write


def test_records_are_chosen_and_grouped_on_workers(shell, server):
    posts = [{"text": f"tea w{n % 2}", "stars": n, "date": f"202{n % 2}-03-04"} for n in range(200)]
    write(shell.folder / "d/lang=en/a.jsonl", json_lines(*posts))
    write(shell.folder / "d/lang=fr/b.parquet", parquet({"text": ["thé"] * 2, "stars": [1, 999], "date": [0, 0]}))
    write(shell.folder / "lines.gz", gzip.compress("thé\r\n\r\ntea\r\n".encode("utf-16")))
    server.worker()
    groups, place = ("--by", "lang", "--by", "date:year"), ("--url", server.url)
    done = shell.run("submit", "d", "--where", "stars >= 100", *groups, "--top", "1", "-m", "5", "--name", "n", *place)
    assert done.stdout == "en\t2020\ttea\t50\nen\t2021\ttea\t50\nfr\t1970\tthé\t1\n"
    assert "--where left out 101 records" in done.stderr
    assert shell.run("show", "n:en", *groups, "--totals").stdout == "en\t2020\t100\nen\t2021\t100\n"
    assert shell.run("submit", "lines.gz", "--as", "lines", "--where", "text ~ é", *place).stdout == "thé\t1\n"


def test_the_guide_prints_what_it_shows(shell):
    assert all(run_guide(shell, "filters.md"))
