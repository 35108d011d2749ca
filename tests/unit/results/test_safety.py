import errno
import itertools
import os
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from cluster.errors import ClusterError, UsageError
from cluster.options import Rule
from cluster.results.committing import remove_result
from cluster.results.folders import NameTaken, folder_of, root
from cluster.results.listing import list_results
from cluster.results.reading import result
from cluster.results.reserving import reserve
from tests.support.stored import by_file, rows_of, store, total

OLD = {"a": {"old": 2}, "b": {"old": 1, "too": 1}}
NEW = {"a": {"new": 1}, "c": {"new": 4}}


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("CLUSTER_HOME", str(tmp_path / "home"))


def held(name):
    """OLD or NEW, whichever the result is in all its parts."""
    stored = result(name)
    (files,) = [files for files in (OLD, NEW) if rows_of(stored.table()) == total(files)]
    assert rows_of(stored.table(by="file")) == by_file(files)
    return files


def assert_no_litter(name):
    assert {path.name for path in folder_of(name).iterdir()} == {"catalogue.json", *result(name).catalogue.data_files()}


def python(script, *arguments):
    command = [sys.executable, "-c", script, *arguments]
    return subprocess.Popen(command, cwd=Path(__file__).parents[3], stdin=subprocess.PIPE, stdout=subprocess.PIPE)


@pytest.mark.parametrize(
    "name", ["", ".", "..", "../x", "/tmp/x", "a/b", "a\\b", "a:b", "-r", "*a", "a\n", "\x1b[2J", "é" * 101]
)
def test_a_name_is_one_plain_component(name, tmp_path):
    for action in (lambda: store(name, OLD), lambda: result(name), lambda: remove_result(name)):
        with pytest.raises(UsageError):
            action()
    assert list(tmp_path.iterdir()) == []


def test_names_in_any_script_and_form():
    store("cafe\u0301 किताब 2.0", OLD)
    assert held("caf\u00e9 किताब 2.0") == OLD


def test_a_copy_under_an_impossible_name_is_listed_as_such():
    store("books", OLD)
    shutil.copytree(folder_of("books"), root() / "books 10:30")
    books, copy = list_results()
    assert (books.state, copy.state) == ("ready", "unreadable")
    assert "rename it" in copy.error


@pytest.mark.skipif(sys.platform == "darwin", reason="its file systems take only UTF-8 names")
def test_a_home_whose_path_is_not_utf8(tmp_path, monkeypatch):
    monkeypatch.setenv("CLUSTER_HOME", str(tmp_path / os.fsdecode(b"jos\xe9")))
    store("books", OLD)
    assert held("books") == OLD


def test_a_taken_name_is_refused():
    store("books", OLD)
    with pytest.raises(NameTaken, match="--replace"):
        store("books", NEW)
    assert held("books") == OLD
    store("nothing", {})
    assert rows_of(result("nothing").table()) == []


def test_a_count_that_fails_leaves_no_name():
    with pytest.raises(KeyboardInterrupt), reserve("books", Rule(), None, replace=False):
        raise KeyboardInterrupt
    assert list(root().iterdir()) == []


def test_a_disk_that_fills_at_any_step_leaves_a_whole_result(monkeypatch):
    outcomes = []
    for step in itertools.count():
        store("books", OLD, replace=True)
        calls = itertools.count()

        def fsync(descriptor, step=step, calls=calls):
            if next(calls) >= step:
                raise OSError(errno.ENOSPC, "No space left on device")

        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", fsync)
            try:
                store("books", NEW, replace=True)
                break
            except ClusterError as error:
                assert "No space left on device; make room" in str(error)
        outcomes.append(held("books"))
        assert_no_litter("books")
    assert outcomes == [OLD] * 6 + [NEW]  # four files, their folder and the catalogue; then the folder again


def test_everything_reaches_the_disk_before_the_catalogue_names_it(monkeypatch):
    events, rename = [], os.replace
    monkeypatch.setattr(os, "fsync", lambda descriptor: events.append(os.fstat(descriptor).st_ino))
    monkeypatch.setattr(os, "replace", lambda old, new: (rename(old, new), events.append(Path(new).name)))
    store("books", OLD)
    folder, commit = folder_of("books"), events.index("catalogue.json")
    needed = [*folder.iterdir(), folder, root(), root().parent]
    assert {path.stat().st_ino for path in needed} <= set(events[:commit])
    assert folder.stat().st_ino in events[commit:]


KILLED_AT_STEP = """
import itertools, os, signal, sys
from tests.support.stored import store
calls = itertools.count()
os.fsync = lambda _: next(calls) == int(sys.argv[1]) and os.kill(os.getpid(), signal.SIGKILL)
store("books", {"a": {"new": 1}, "c": {"new": 4}}, replace=True)
"""


@pytest.mark.parametrize(("step", "survivor"), [(1, OLD), (5, OLD), (6, NEW)])
def test_a_kill_leaves_a_whole_result_and_the_next_command_tidies(step, survivor):
    store("books", OLD)
    with python(KILLED_AT_STEP, str(step)) as process:
        assert process.wait() == -signal.SIGKILL
    assert held("books") == survivor
    assert [summary.label for summary in list_results()] == ["books"]
    store("other", OLD)
    assert_no_litter("books")


HOLDS_A_NAME_AND_FORKS = """
import os, sys
from cluster.options import Rule
from cluster.results.reserving import reserve
with reserve("books", Rule(), None, replace=False):
    if os.fork() == 0:
        print(flush=True)
    sys.stdin.read()
    os._exit(0)
"""


def test_a_killed_command_holds_no_name_though_its_child_lives():
    with python(HOLDS_A_NAME_AND_FORKS) as process:
        process.stdout.readline()
        assert [summary.label for summary in list_results()] == ["*books"]
        process.kill()
        process.wait()
        assert list_results() == []
        store("books", NEW)
    assert held("books") == NEW


def test_readers_beside_a_writer_see_one_version_or_the_other():
    store("books", OLD)
    writer = threading.Thread(target=lambda: [store("books", files, replace=True) for files in [NEW, OLD] * 10 + [NEW]])
    writer.start()
    while writer.is_alive():
        held("books")
        assert [summary.name for summary in list_results()] == ["books"]
    assert held("books") == NEW


@pytest.mark.parametrize("harm", [lambda path: os.truncate(path, 100), lambda path: os.truncate(path, 0), os.remove])
def test_a_result_with_a_file_cut_short_or_missing_is_listed_as_damaged(harm):
    for kind in ("ranking", "index", "tables"):
        store("books", OLD)
        harm(next(folder_of("books").glob(f"{kind}-*")))
        [summary] = list_results()
        assert (summary.state, kind in summary.error) == ("damaged", True)
        remove_result("books")
