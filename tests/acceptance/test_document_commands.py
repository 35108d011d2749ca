"""--documents from the command line, on real workers."""

from tests.support.reading import json_lines, write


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
