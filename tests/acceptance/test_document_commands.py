"""--documents from the command line, on real workers."""

from cluster.options import Rule
from tests.support import reference
from tests.support.reading import json_lines, write
from tests.support.scenes import Hold, latest_job, write_corpus


def test_documents_are_counted_stored_and_summed(shell, server):
    write(shell.folder / "d/a.txt", "Owl owl elk " * 3000)
    write(shell.folder / "d/b.jsonl", json_lines({"text": "owl"}, {"text": "yak OWL"}))
    server.worker(stock=True)
    counted = shell.run("submit", "d", "--url", server.url, "-m", "3", "-r", "1", "--documents", "--name", "a")
    assert counted.stdout == "owl\t6002\t3\nelk\t3000\t1\nyak\t1\t1\n"
    assert shell.run("show", "a", "--min-documents", "2").stdout == "owl\t6002\t3\n"
    shell.run("submit", "d/b.jsonl", "--local", "--name", "b")
    mixed = shell.run("show", "a", "b", "--top", "1")
    assert mixed.stdout == "owl\t6004\n"
    assert "left out the column documents: b has no counts of documents" in mixed.stderr


def test_cut_files_stay_one_document_each_when_a_job_resumes_with_new_files(shell, server):
    write_corpus(shell.folder / "d", ["a", "b", "poison"])
    worker = server.worker(env=Hold(shell, "crash on poison").env)
    shell.run("submit", "d", "--split-size", "4K", "--documents", "--url", server.url, status=1)
    worker.terminate()
    write_corpus(shell.folder / "d", ["a", "c"], words=2000)
    documents = [[("", path.read_text())] for path in (shell.folder / "d").iterdir()]
    expected = "".join("{1}\t{2}\t{3}\n".format(*row) for row in reference.ranking_with_documents(documents, Rule()))
    job = latest_job(shell, "--url", server.url)["id"]
    assert shell.run("resume", job, "--url", server.url, "-w", "1").stdout == expected
