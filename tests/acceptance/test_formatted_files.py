import sys

import pytest

from tests.support.formatted import crawled, docx, paragraph, pdf, response, xlsx
from tests.support.reading import write


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit on memory")
@pytest.mark.parametrize("where", ["local", "our worker", "stock worker"])
def test_a_job_goes_on_past_a_file_that_exhausts_its_library(shell, server, tmp_path, where):
    files = {
        "a.pdf": pdf("owl elk", ""),
        "b.docx": docx(paragraph("owl")),
        "c.xlsx": xlsx({"A1": "text", "XFD6000": "no"}),
        "d.xlsx": xlsx([["text"], ["owl"]]),
        "e.warc": crawled("conversion", b"elk") + response(b"<p>yak"),
    }
    for name, content in files.items():
        write(tmp_path / "d" / name, content)
    if where != "local":
        server.worker(stock=where == "stock worker")
    place = ["--local"] if where == "local" else ["--url", server.url]
    done = shell.run("submit", "d", "-m", "2", *place, status=3)
    assert done.stdout == "owl\t3\nelk\t2\nyak\t1\n"
    assert "refused d/c.xlsx" in done.stderr
    assert "1 PDF page has no text" in done.stderr
