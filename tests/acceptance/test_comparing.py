from tests.support.guides import run_guide
from tests.support.harness import ROOT


def test_the_guide_prints_what_it_shows(shell):
    (shell.folder / "examples").symlink_to(ROOT / "examples")
    assert all(run_guide(shell, "comparing.md"))


def test_a_detached_job_keeps_its_columns_and_its_match(shell, server):
    (shell.folder / "a.txt").write_text("the tea the owl")
    (shell.folder / "b.txt").write_text("tin the")
    server.worker()
    options = "--by", "file", "--match", "t..", "--stopwords", "en", "--columns", "coverage,rank"
    job = shell.run("submit", "a.txt", "b.txt", *options, "--detach", "--url", server.url).stdout.strip()
    assert shell.run("wait", job, "--url", server.url).stdout == "a.txt\ttea\t1\t0.25\t1\nb.txt\ttin\t1\t0.5\t1\n"
