"""What a watch says of the files that it reads and leaves out."""

import os

import pytest

from cluster import watch
from cluster.options import Placement, Reading
from cluster.watch import growing
from tests.support.harness import until
from tests.support.watching import Notes, configure, stored, write

RECORD = '{"text": "owl"}\n'


@pytest.fixture(autouse=True)
def notes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    configure("interval = 0.02\nsettle = 0.02\n")
    return Notes()


@pytest.fixture
def watcher(notes):
    return lambda: watch.Watcher(Placement(local=True, workers=1), observer=notes)


def totals():
    return dict((stored("w") or [[]])[0])


def append(path, text):
    with open(path, "a") as file:
        file.write(text)


def test_formats_and_omissions_are_reported(watcher, notes):
    for name, text in {"a.txt": "fox", "b.jsonl": RECORD + "{oops\n", "c.png": "\0", ".hidden": "no"}.items():
        write(f"d/{name}", text)
    os.link("d/a.txt", "d/twin.txt")
    with watcher().watch("d", "w", reading=Reading(lenient=True)):
        until(totals, {"fox": 1, "owl": 1})
        write("d/c.png", "\0\0")
        append("d/b.jsonl", RECORD)
        until(totals, {"fox": 1, "owl": 2})
        write("d/.new", "no")
        until(lambda: notes.about("passed over 1 hidden entry: d/.new"))
    assert notes.about("counted 2 files (1 jsonl, 1 text)")
    for told in "d/c.png", "d/.hidden", "d/twin.txt":
        assert len(notes.about(told)) == 1, notes.lines
    assert len(notes.about("skipped 1 malformed record")) == 2  # by each update that read that file
    watcher().resume_watch("w").catch_up()
    assert len(notes.about("passed over 1 binary file: d/c.png")) == 2


def test_a_field_that_no_counted_record_has_is_named(watcher, notes):
    write("d/a.jsonl", '{"text": "owl", "lang": "en"}\n')
    watcher().watch("d", "right", reading=Reading(where=("lang = en",))).catch_up()
    watcher().watch("d", "w", reading=Reading(where=("lnag = en",))).catch_up()
    [note] = notes.about("has the field")
    assert note.startswith("w: no file that was counted has the field 'lnag'; there are 'lang'")


def test_a_hard_link_that_another_input_has_is_named(watcher, notes):
    write("d/a.txt", "fox")
    os.mkdir("e")
    os.link("d/a.txt", "e/b.txt")
    watch.add_counter("w")
    for name, folder in {"first": "d", "second": "e", "overlap": "d"}.items():
        watch.add_input(name, folder, counters=["w"])
    watcher().catch_up()
    assert totals() == {"fox": 1}
    assert notes.about("passed over") == ["w: passed over 1 second name of a file (a hard link or a mount): e/b.txt"]


@pytest.mark.parametrize("busy", [False, True])
@pytest.mark.parametrize("name", ["app.log", "syslog"])
def test_a_log_that_starts_with_nuls_after_copytruncate_is_named(watcher, notes, monkeypatch, name, busy):
    configure(f"interval = 0.02\nsettle = {0.3 if busy else 0.02}\n")
    monkeypatch.setattr(growing, "PATIENCE", 0.2)
    write("d/other.txt", "fox")
    with open(f"d/{name}", "w", buffering=1) as log:
        log.write("a line\n")
        with watcher().watch("d", "w"):
            until(totals, {"a": 1, "line": 1, "fox": 1})
            os.truncate(log.name, 0)
            log.write("a line\n")
            until(lambda: log.write("a line\n" * busy) >= 0 and notes.about(f"d/{name}"))
    assert "binary" in notes.about(f"d/{name}")[0]


def test_a_readme_is_counted_only_beside_other_text(watcher, notes):
    write("d/README.md", "about")
    with watcher().watch("d", "w"):
        until(totals, {"about": 1})
        write("d/part-0", RECORD)
        until(totals, {"owl": 1})
        write("d/notes", "fox")
        until(totals, {"about": 1, "owl": 1, "fox": 1})
        write("d/notes", RECORD)
        until(totals, {"owl": 2})
        os.remove("d/notes")
        os.remove("d/part-0")
        until(totals, {"about": 1})
    assert len(notes.about("describes or caches the data set: d/README.md")) == 2
