import gzip
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from cluster.inputs import sandbox
from cluster.inputs.extractors.limits import limits_for
from tests.support.formatted import docx, ods, open_document, paragraph, pdf, xlsx
from tests.support.harness import is_running, until
from tests.support.reading import Read, texts_of, write

SLOW_PAGE = "<div>" * 400_000  # the parser's time grows as the square of the depth
SPACES = '<text:s text:c="2000000000"/>'
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces it")


@pytest.fixture(autouse=True)
def no_idle_children():
    sandbox.stop_idle()


def children(process=None):
    return [child for child in (process or psutil.Process()).children() if "child.serve" in " ".join(child.cmdline())]


BOMBS = {
    "a.docx": (lambda: docx(paragraph("a" * 150_000_000)), "unpacks to more than"),
    "a.html.gz": (lambda: gzip.compress(b"a" * 10**6) * 100, "unpacks to more than"),
    "a.odt": (lambda: open_document("text", f"<text:p>a{SPACES}b</text:p>"), "unpacks to more than"),
    "corner.xlsx": (lambda: xlsx({"A1": "text", "XFD1048576": "a"}), "too many cells"),
    "wide.xlsx": (lambda: xlsx({"A1": "text", "XFD6000": "a"}), "MiB of memory"),
    "rows.ods": (lambda: ods("text", "a" * 1000, repeats=5000), "limit for its size"),
}


@on_linux
@pytest.mark.parametrize("name", BOMBS)
def test_a_small_file_that_unpacks_to_too_much_is_refused(tmp_path, name):
    make, cause = BOMBS[name]
    write(tmp_path / name, make())
    write(tmp_path / "z.html", "kept")
    read = texts_of(tmp_path)
    assert cause in read.reason
    assert read.words == {"kept": 1}


def test_a_cell_with_billions_of_spaces_keeps_its_words(tmp_path):
    assert texts_of(write(tmp_path / "a.ods", ods("text", f"a{SPACES}b"))).words == {"a": 1, "b": 1}


def test_a_file_that_hangs_its_library_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(sandbox, "limits_for", lambda size: limits_for(size)._replace(seconds=0.5))
    write(tmp_path / "a.html", SLOW_PAGE)
    write(tmp_path / "z.html", "kept")
    read = texts_of(tmp_path)
    assert "of CPU time" in read.reason
    assert read.words == {"kept": 1}


def while_waiting(monkeypatch, act):
    """Calls `act` with the child, at the task's tenth progress call for the slow page."""
    calls, progress = iter(range(10**9)), Read.progress

    def hook(self, size):
        progress(self, size)
        if next(calls) == 10:
            act(*children())

    monkeypatch.setattr(sandbox, "WAIT", 0.02)
    monkeypatch.setattr(Read, "progress", hook)


@pytest.mark.parametrize("number, cause", [(signal.SIGSEGV, "crashes"), (signal.SIGKILL, "run the job again")])
def test_a_childs_death_refuses_one_file(tmp_path, monkeypatch, number, cause):
    while_waiting(monkeypatch, lambda child: child.send_signal(number))
    write(tmp_path / "a.html", SLOW_PAGE)
    write(tmp_path / "z.html", "kept")
    read = texts_of(tmp_path)
    assert cause in read.reason
    assert read.words == {"kept": 1}


def test_stopping_the_task_ends_the_child(tmp_path, monkeypatch):
    def stop(child):
        raise KeyboardInterrupt

    while_waiting(monkeypatch, stop)
    with pytest.raises(KeyboardInterrupt):
        texts_of(write(tmp_path / "a.html", SLOW_PAGE))
    assert not children()


def test_a_child_is_reused_and_replaced_if_it_died_meanwhile(tmp_path):
    path = write(tmp_path / "a.html", "owl")
    texts_of(path)
    (first,) = children()
    texts_of(path)
    assert children() == [first]
    first.kill()
    until(lambda: first.status() == psutil.STATUS_ZOMBIE)
    assert texts_of(path).words == {"owl": 1}


def test_threads_read_pdfs_side_by_side(tmp_path):
    paths = [write(tmp_path / f"{number}.pdf", pdf(f"w{number}")) for number in range(40)]
    with ThreadPoolExecutor(3) as threads:
        assert [read.strings for read in threads.map(texts_of, paths)] == [[f"w{number}"] for number in range(40)]


@on_linux
def test_a_busy_child_ends_with_its_parent(tmp_path):
    command = [sys.executable, "-m", "cluster", "submit", "--local", write(tmp_path / "a.html", SLOW_PAGE * 2)]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as parent:
        try:
            until(lambda: any(child.cpu_times().user > 0.4 for child in children(psutil.Process(parent.pid))))
            (child,) = children(psutil.Process(parent.pid))
        finally:
            parent.kill()
    until(lambda: not is_running(child.pid), seconds=10)


def test_a_child_loads_no_heavy_library():
    modules = ", ".join(f"cluster.inputs.extractors.{name}" for name in ("child", "epub", "responses", "sheets"))
    code = f"import sys, {modules}; sys.exit('numpy' in sys.modules or 'pyarrow' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
