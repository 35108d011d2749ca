import os
import re

from tests.support.guides import run_guide
from tests.support.harness import ROOT, until


def test_the_guide_prints_what_it_shows(shell):
    (shell.folder / "examples").symlink_to(ROOT / "examples")
    assert all(run_guide(shell, "auditing.md"))


def test_a_stock_worker_finishes_a_job_that_outlives_its_submitter(shell, server):
    (shell.folder / "a.txt").write_text("green tea " * 500)
    options = "--phrases", "p.txt", "--overlap", "3", "-m", "2", "--url", server.url
    (shell.folder / "p.txt").write_text("tea green tea and cake\ncoffee\n")
    submitter = shell.cluster("find", "a.txt", *options)
    job = until(lambda: re.search(r"job (\w+) waits", submitter.err.read_text()))[1]
    submitter.kill()
    os.remove(shell.folder / "p.txt")
    server.worker(stock=True)
    done = shell.run("wait", job, "--url", server.url)
    assert done.stdout == "tea green tea and cake\t3\t1\ncoffee\t1\t0\n"
    assert "1 of 2 phrases touched (50.00%)" in done.stderr
