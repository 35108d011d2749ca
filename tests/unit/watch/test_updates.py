import gzip
import os
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest

import cluster
from cluster import watch
from cluster.errors import ClusterError, UsageError
from cluster.model import Source
from cluster.options import Placement, Reading, Rule, Sizing
from cluster.results.folders import NameTaken, root
from cluster.results.listing import file_tables, list_results
from cluster.results.reading import result
from cluster.runtime import local
from cluster.system import mounts
from cluster.watch import growing, scanning, updater
from cluster.watch.pipeline import pipeline_file
from cluster.watch.state import Unsettled
from tests.support.harness import until
from tests.support.stored import store
from tests.support.watching import Notes, configure, expected, stored, write

PAIRS = Rule(window=2)


@pytest.fixture(autouse=True)
def notes(tmp_path, monkeypatch):
    monkeypatch.setenv("CLUSTER_HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    configure("interval = 0.02\nsettle = 0.02\n")
    write("data/a.txt", "the owl and the fox")
    write("data/sub/b.txt", "the end")
    return Notes()


@pytest.fixture
def watcher(notes):
    return lambda **options: watch.Watcher(Placement(local=True, workers=2), observer=notes, **options)


@pytest.fixture
def opened(monkeypatch):
    """The names of the files that jobs open. Clear `go` to hold them there."""

    class Opened(list):
        go = threading.Event()

    names, real = Opened(), local.open_here

    def open_here(source):
        names.append(source.name)
        assert names.go.wait(60)
        return real(source)

    monkeypatch.setattr(local, "open_here", open_here)
    names.go.set()
    yield names
    names.go.set()


def current(name, *folders, rule=None):
    until(lambda: stored(name), expected(*folders, rule=rule))


def counter_state(name):
    return {counter.name: counter for counter in watch.pipeline_state().counters}[name]


def test_a_restart_counts_only_what_changed(watcher, opened):
    write("data/gone.txt", "soon gone")
    assert watcher().watch("data", "w").catch_up() == []
    opened.clear()
    write("data/a.txt", "the cat")
    write("data/new.txt", "new")
    os.remove("data/gone.txt")
    watcher().watch("data", "w").catch_up()
    assert sorted(opened) == ["data/a.txt", "data/new.txt"]
    assert stored("w") == expected("data")
    version = result("w").catalogue
    watcher().resume_watch("w").catch_up()
    assert result("w").catalogue == version


def test_an_edit_that_keeps_size_and_date_is_seen(watcher):
    with watcher().watch("data", "w"):
        current("w", "data")
        before = os.stat("data/sub/b.txt")
        write("data/sub/b.txt", "the top")
        os.utime("data/sub/b.txt", ns=(before.st_atime_ns, before.st_mtime_ns))
        current("w", "data")
        write("data/future.txt", "later")
        os.utime("data/future.txt", (time.time() + 9999,) * 2)
        current("w", "data")


def test_a_file_that_is_being_written_settles_first(watcher):
    configure("interval = 0.02\nsettle = 600\n")
    for path in Path("data").rglob("*.txt"):
        os.utime(path, (0, 0))
    with watcher().watch("data", "w"):
        current("w", "data")
        write("data/a.txt", "half")
        os.remove("data/sub/b.txt")
        until(lambda: stored("w")[0], [("the", 2), ("and", 1), ("fox", 1), ("owl", 1)])
        until(lambda: watch.pipeline_state().inputs[0].settling, ["data/a.txt"])
        os.utime("data/a.txt", (1, 1))
        current("w", "data")


def test_a_file_that_is_emptied_before_its_time_changes_settles_too(watcher):
    configure("interval = 0.02\nsettle = 600\n")
    write("empty", "")
    for path in "data/a.txt", "data/sub/b.txt", "empty":
        os.utime(path, (0, 0))
    with watcher().watch("data", "w"):
        current("w", "data")
        os.replace("empty", "data/a.txt")
        until(lambda: watch.pipeline_state().inputs[0].settling, ["data/a.txt"])
        assert stored("w")[0][0] == ("the", 3)


def test_a_refused_file_is_reported_once_and_tried_when_it_changes(watcher, notes, opened):
    with watcher().watch("data", "w"):
        current("w", "data")
        Path("data/a.txt").write_bytes(b"caf\xe9 noir")
        current("w", "data/sub")
        write("data/sub/c.txt", "more")
        current("w", "data/sub")
        until(lambda: list(counter_state("w").problems), ["data/a.txt"])
    opened.clear()
    assert [refusal.name for refusal in watcher().watch("data", "w").catch_up()] == ["data/a.txt"]
    assert (opened, len(notes.about("data/a.txt"))) == ([], 1)
    write("data/a.txt", "café noir")
    assert watcher().watch("data", "w").catch_up() == []
    assert stored("w") == expected("data")


def test_a_file_that_changes_under_the_count_is_not_called_refused(watcher, notes, opened):
    opened.go.clear()
    with watcher().watch("data", "w"):
        until(lambda: bool(opened))
        write("data/a.txt", "x")
        opened.go.set()
        current("w", "data")
    assert notes.about("refused") == []


def test_a_folder_out_of_reach_keeps_its_counts(watcher, notes):
    write("other/c.txt", "c")
    with watcher().watch(["data", "other"], "w"):
        current("w", "data", "other")
        before = stored("w")
        os.rename("data", "away")
        until(lambda: len(notes.about("data: can't be reached")), 1)
        assert stored("w") == before
    assert [problem.name for problem in watcher().watch(["data", "other"], "w").catch_up()] == ["data"]
    assert stored("w") == before
    os.rename("away", "data")
    shutil.rmtree("data/sub")
    assert watcher().watch(["data", "other"], "w").catch_up() == []
    assert stored("w") == expected("data", "other")


def test_a_folder_that_is_empty_keeps_its_counts_until_it_has_a_file(watcher, notes):
    write("other/c.txt", "c")
    os.mkdir("unused")
    assert watcher().watch(["data", "other", "unused"], "w").catch_up() == []
    before = stored("w")
    shutil.rmtree("data")
    write("data/NOT_MOUNTED", "")
    assert [problem.name for problem in watcher().resume_watch("w").catch_up()] == ["data"]
    assert stored("w") == before
    assert len(notes.about("data: it is empty")) == 1
    write("data/new.txt", "new")
    assert watcher().resume_watch("w").catch_up() == []
    assert stored("w") == expected("data", "other")


@pytest.mark.parametrize(("move", "name"), [(os.rename, "data/renamed.txt"), (shutil.copy2, "data/c.txt")])
def test_the_last_file_that_is_moved_out_of_a_folder_counts_once(watcher, move, name):
    write("inbox/c.txt", "moved")
    watcher().watch(["data", "inbox"], "w").catch_up()
    move("inbox/c.txt", name)
    Path("inbox/c.txt").unlink(missing_ok=True)
    assert watcher().resume_watch("w").catch_up() == []
    assert stored("w") == expected("data")


def test_a_watched_result_of_records_can_be_summed_and_read_again(watcher):
    write("records/r.csv", "text,lang\nthe owl,en\n")
    watcher().watch("records", "w").catch_up()
    cluster.sum_results("copy", "w")
    assert cluster.corpus("copy").stats()["words"].to_pylist() == [2]


@pytest.mark.parametrize("mount", ["data", "data/sub", "data/my disk"])
def test_an_unmounted_disk_keeps_its_counts(watcher, notes, monkeypatch, tmp_path, mount):
    write("data/my disk/c.txt", "far away")
    table, away = tmp_path / "mounts", os.path.realpath(mount)
    entry = "/dev/sdb {} ext4 rw 0 0\n".format(away.replace(" ", r"\040"))
    table.write_text(entry)
    monkeypatch.setattr(mounts, "MOUNT_TABLE", table)
    watcher().watch("data", "w").catch_up()
    before = stored("w")
    shutil.rmtree(mount)
    os.mkdir(mount)
    table.write_text("")
    watcher().watch("data", "w").catch_up()
    assert stored("w") == before
    assert len(notes.about(f"{away}: its disk is not mounted")) == 1
    table.write_text(entry)
    write(f"{mount}/new.txt", "back")
    watcher().watch("data", "w").catch_up()
    assert stored("w") == expected("data") != before


def test_the_pipeline_changes_while_it_runs(watcher):
    write("more/c.txt", "the owl sleeps")
    write("third/d.txt", "the third")
    with watcher().watch("data", "w"):
        watch.add_counter("pairs", PAIRS, inputs=["w"])
        watch.add_input("extra", "more", counters=["w", "pairs"])
        current("pairs", "data", "more", rule=PAIRS)
        watch.add_folder("extra", "third")
        current("w", "data", "more", "third")
        watch.remove_folder("extra", "more/")
        watch.unlink("w", "pairs")
        current("pairs", "third", rule=PAIRS)
        watch.remove_counter("pairs")
        watch.remove_input("extra")
        current("w", "data")
        until(lambda: [(one.name, one.state) for one in list_results()], [("pairs", "ready"), ("w", "watching")])
        assert stored("pairs") == expected("third", rule=PAIRS)


def test_a_paused_input_keeps_its_counts_and_resumes_with_a_scan(watcher):
    write("more/c.txt", "c")
    with watcher(interval=3600).watch("data", "w"):
        current("w", "data")
        watch.pause("w")
        watch.add_input("extra", "more", counters=["w"])
        current("w", "data", "more")
        frozen = expected("data")
        write("data/a.txt", "changed")
        watch.remove_input("extra")
        until(lambda: stored("w"), frozen)
        watch.resume("w")
        current("w", "data")


def test_a_file_that_two_inputs_reach_counts_once(watcher, monkeypatch):
    watcher().watch("data", "w").catch_up()
    watch.add_input("again", [os.path.abspath("data/sub"), "data"], counters=["w"])
    watcher().catch_up()
    assert stored("w") == expected("data")
    write("elsewhere/data/a.txt", "namesake")
    with monkeypatch.context() as patch:
        patch.chdir("elsewhere")
        watch.add_input("namesake", "data", counters=["w"])
    watcher().catch_up()
    assert stored("w") == expected("data", os.path.abspath("elsewhere"))


def test_edits_by_hand_are_followed_and_a_mistake_stops_nothing(watcher, notes):
    with watcher().watch("data", "w"):
        current("w", "data")
        good = pipeline_file().read_text()
        configure(good.replace("[counters.w]", "[counters.w]\nngram = 0"))
        until(lambda: len(notes.about("counters.w.ngram")), 1)
        write("data/c.txt", "still going")
        current("w", "data")
        configure(good.replace("[counters.w]", "[counters.w]\nngram = 2"))
        current("w", "data", rule=PAIRS)
        assert result("w").catalogue.rule == PAIRS


def test_another_way_of_reading_counts_the_files_again(watcher):
    write("records/r.jsonl", '{"text": "one", "title": "two"}\n')
    watcher().watch("records", "w").catch_up()
    watch.add_input("plain", "data/sub", counters=["w"])
    watcher().watch("records", "w", reading=Reading(field="title")).catch_up()
    assert stored("w")[0] == [("end", 1), ("the", 1), ("two", 1)]


def test_an_update_may_lack_one_of_several_fields(watcher):
    write("records/r.jsonl", '{"ask": "one"}\n')
    watcher().watch("records", "w", reading=Reading(field=["ask", "answer"])).catch_up()
    assert stored("w")[0] == [("one", 1)]


def test_what_is_being_counted_shows(watcher, opened):
    with watcher().watch("data", "w", rule=PAIRS):
        current("w", "data", rule=PAIRS)
        before = stored("w")
        opened.go.clear()
        write("data/a.txt", "new words")
        until(lambda: counter_state("w").counting, ["data/a.txt"])
        until(lambda: [one.label for one in file_tables("w")], ["*data/a.txt-arity2", "data/sub/b.txt-arity2"])
        assert [(one.state, one.reading) for one in watch.pipeline_state().inputs] == [("reading", ["data/a.txt"])]
        assert ([one.label for one in list_results()], stored("w")) == (["*w"], before)
        opened.go.set()
        until(lambda: counter_state("w").state, "idle")
    assert (watch.pipeline_state().running, counter_state("w").state) == (False, "stopped")


def test_a_watch_overwrites_no_other_result(watcher):
    store("kept", {"a": {"x": 1}})
    watcher().watch("data", "w").catch_up()
    for name in ("kept", "w"):
        with pytest.raises(NameTaken, match="`replace=True`"):
            watcher().watch("data", name, rule=PAIRS)
    with pytest.raises(UsageError, match="no such folder"):
        watcher().watch("dta", "typo")
    configure(pipeline_file().read_text().replace('["w"]', '["w", "kept"]') + "\n[counters.kept]\n")
    with pytest.raises(ClusterError, match="stored by submit"):
        watcher().catch_up()
    write("empty/picture", "\0")
    watch.remove_counter("kept")
    watcher().watch("empty", "kept", replace=True).catch_up()
    assert stored("kept")[0] == [("x", 1)]
    watcher().watch("data", "kept", rule=PAIRS, replace=True).catch_up()
    assert stored("kept") == expected("data", rule=PAIRS)


def test_watches_with_other_names_leave_each_other_alone(watcher):
    watcher().watch("data", "stopped").catch_up()
    before = stored("stopped")
    with watcher().watch("data", "one"), watcher().watch("data/sub", "two"):
        with pytest.raises(NameTaken, match="another command"):
            watcher().watch("data", "one")
        write("data/sub/c.txt", "more")
        current("one", "data")
        current("two", "data/sub")
    assert stored("stopped") == before


def test_a_failed_update_is_reported_and_tried_again(watcher, notes, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    with watcher().watch("data", "w"):
        current("w", "data")
        until(lambda: counter_state("w").state, "idle")
        before = stored("w")
        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", full)
            write("data/c.txt", "more")
            until(lambda: counter_state("w").state, "failed")
            assert stored("w") == before
        current("w", "data")
    assert len(notes.about("No space left")) == 1


def test_its_own_files_are_not_counted(watcher):
    for _ in range(2):
        assert watcher().watch(".", "w").catch_up() == []
    assert stored("w") == expected("data")


@pytest.mark.parametrize("folder", ["home", "home/results"])
def test_its_own_folders_are_refused(watcher, folder):
    store("books", {"a": {"x": 1}})
    assert watcher().watch(["data", folder], "w").catch_up() == [(folder, f"refused: {scanning.OWN_FOLDER}")]
    assert stored("w") == expected("data")


def test_the_result_lists_what_was_refused_until_it_is_mended(watcher):
    def lacking():
        watcher().watch("data", "w").catch_up()
        return [refusal.name for refusal in result("w").refusals]

    Path("data/bad.txt").write_bytes(b"caf\xe9")
    assert lacking() == ["data/bad.txt"]
    os.symlink("nowhere", "data/link.txt")
    assert lacking() == ["data/bad.txt", "data/link.txt"]
    watch.pause("w")
    assert lacking() == ["data/bad.txt", "data/link.txt"]
    watch.resume("w")
    os.remove("data/link.txt")
    assert lacking() == ["data/bad.txt"]
    write("data/bad.txt", "café")
    assert lacking() == []


def test_a_file_that_turns_binary_leaves_the_tree(watcher):
    watcher().watch("data", "w").catch_up()
    for content, files in (("words", 3), ("\0", 2), ("...", 3)):
        write("data/c", content)
        watcher().watch("data", "w").catch_up()
        assert len(file_tables("w")) == result("w").catalogue.files == files


def test_the_disk_and_the_split_size_reach_the_job(watcher, monkeypatch):
    requests, run = [], updater.Run
    monkeypatch.setattr(updater, "Run", lambda *given: requests.append(given[1]) or run(*given))
    configure('settle = 0\nsplit_size = "1K"\n')
    watcher(sizing=Sizing(reducers=3)).watch("data", "w", disk="slow").catch_up()
    (request,) = requests
    assert request.kind.sizing == Sizing(reducers=3, split_size=1024)
    assert [source.disk for source in request.inputs.found.sources] == ["slow", "slow"]


@pytest.mark.slow
def test_a_costly_scan_is_skipped_until_the_system_reports_a_change(watcher, monkeypatch):
    looks, scans, find, look = [], [], scanning.find, scanning.InputScanner.look
    monkeypatch.setattr(scanning, "COSTLY", -1)
    monkeypatch.setattr(scanning, "find", lambda *given, **named: scans.append(len(looks)) or find(*given, **named))
    monkeypatch.setattr(scanning.InputScanner, "look", lambda *given: looks.append(1) or look(*given))
    monkeypatch.setattr(scanning, "LONGEST_TRUST", 3600)
    write("outside.txt", "linked")
    os.symlink("../outside.txt", "data/link.txt")
    with watcher().watch("data", "w"):
        current("w", "data")
        until(lambda: len(looks) > scans[-1] + 3)
        write("data/new/deep/c.txt", "heard")
        current("w", "data")
        until(lambda: len(looks) > scans[-1] + 10)
        scanned = len(scans)
        write("data/a.txt", "edited in place")
        current("w", "data")
        assert len(scans) == scanned
        write("outside.txt", "unheard")
        monkeypatch.setattr(scanning, "LONGEST_TRUST", 0)
        current("w", "data")


def test_a_watched_result_of_format_1_is_taken_up(watcher):
    shutil.copytree(Path(__file__).parents[2] / "fixtures" / "results-format-1", root())
    write("texts/a.txt", "the owl again")
    watcher().watch("texts", "watched").catch_up()
    assert stored("watched") == expected("texts")


def test_one_watcher_can_catch_up_again(watcher):
    reused = watcher().watch("data", "w")
    reused.catch_up()
    write("data/c.txt", "a new owl")
    assert reused.catch_up() == []
    assert stored("w") == expected("data")


def test_a_watched_result_of_rule_version_1_stays_until_it_is_counted_again(watcher, monkeypatch):
    write("texts/a.txt", "U.S. owl")
    with monkeypatch.context() as patch:
        patch.setattr("cluster.text.RULE_VERSION", "1")
        watcher().watch("texts", "w").catch_up()
    meanwhile, run = [], updater.Run

    def spy(*arguments):
        meanwhile.append(result("w").catalogue)
        return run(*arguments)

    monkeypatch.setattr(updater, "Run", spy)
    watcher().watch("texts", "w").catch_up()
    assert [(catalogue.rule_version, catalogue.tokens) for catalogue in meanwhile] == [("1", 2)]
    assert result("w").catalogue.rule_version.startswith("2")
    assert stored("w") == expected("texts")


@contextmanager
def appending(path, text):
    """Adds to a file for as long as the block lasts. Its date is in the future, so no pause passes for rest."""
    done = threading.Event()

    def append():
        while not done.wait(0.005):
            file.write(text)
            os.utime(path, (time.time() + 9999,) * 2)

    with open(path, "ab", buffering=0) as file, ThreadPoolExecutor() as pool:
        writer = pool.submit(append)
        try:
            yield
        finally:
            done.set()
        writer.result()


@pytest.mark.slow
def test_a_busy_log_is_counted_as_it_grows(watcher):
    configure("interval = 0.02\nsettle = 0.1\n")
    write("logs/busy.jsonl", '{"text": "ti')
    with appending("logs/busy.jsonl", b'ck"}\n{"text": "ti'):  # it never ends with a whole record
        assert watcher().watch("logs", "w").catch_up() == []
        ((key, first),) = stored("w")[0]
        assert key == "tick"
        with watcher().watch("logs", "w"):
            until(lambda: any(count > first for _, count in stored("w")[0]))
    with open("logs/busy.jsonl", "a") as file:
        file.write('ck"}\n')
    watcher().watch("logs", "w").catch_up()
    assert stored("w")[0] == [("tick", len(Path("logs/busy.jsonl").read_text().splitlines()))]


def test_a_growing_file_that_cannot_be_read_is_left_out_and_its_cause_told_once():
    configure("interval = 0.02\nsettle = 0.1\n")
    write("logs/busy.jsonl", '{"text": "owl"}\n')
    notes = Notes()
    with appending("logs/busy.jsonl", b"{oops\n"):
        [file] = watch.Watcher(Placement(local=True, workers=1), observer=notes).watch("logs", "w").catch_up()
    assert (type(file), file.name) == (Unsettled, "logs/busy.jsonl")
    assert len(notes.about("logs/busy.jsonl is being written")) == 1


def test_only_a_file_that_keeps_growing_is_counted_before_it_rests(monkeypatch):
    def beginnings(now, size, inode=1):
        monkeypatch.setattr(growing, "time", SimpleNamespace(monotonic=lambda: now))
        source = Source("log", "log", size, (inode, now, now))
        return [one.size for one in files.beginnings({"log": source}, settle=1).values()]

    files = growing.GrowingFiles()
    write("log", "line\n" * 20)
    assert [beginnings(0, 7), beginnings(9, 12), beginnings(10, 17), beginnings(19, 22)] == [[], [], [15], [15]]
    assert beginnings(21, 27) == [25]
    assert [beginnings(22, 32, inode=2), beginnings(40, 32, inode=2), beginnings(41, 6, inode=2)] == [[], [], []]


def test_half_an_archive_is_tried_once_and_not_called_refused(watcher, notes, opened, monkeypatch):
    updates, update = [], updater.Updater._serve
    monkeypatch.setattr(updater.Updater, "_serve", lambda *given: updates.append(update(*given)))
    monkeypatch.setattr(growing, "BYTES_A_SECOND", 0.001)
    configure("interval = 0.02\nsettle = 0.1\n")
    before = expected("data")
    Path("data/copy.txt.gz").write_bytes(gzip.compress(b"a" * 60_000, compresslevel=0)[:100])
    with appending("data/copy.txt.gz", b"a"), watcher().watch("data", "w"):
        until(lambda: "data/copy.txt.gz" in opened)
        tried = len(updates)
        until(lambda: len(updates) > tried + 3)
        assert (opened.count("data/copy.txt.gz"), notes.about("refused"), stored("w")) == (1, [], before)


def test_a_folder_moved_into_another_is_not_counted_twice(watcher):
    write("inbox/c.txt", "moved")
    watcher().watch(["data", "inbox"], "w").catch_up()
    os.rename("inbox", "data/inbox")
    watcher().resume_watch("w").catch_up()
    assert stored("w") == expected("data")


def test_the_same_command_in_the_wrong_folder_changes_nothing(watcher, monkeypatch):
    watcher().watch("data", "w").catch_up()
    before = pipeline_file().read_text()
    monkeypatch.chdir("data/sub")
    with pytest.raises(UsageError, match="no such folder"):
        watcher().watch("data", "w")
    assert pipeline_file().read_text() == before


@pytest.mark.parametrize(
    "let_go",
    [
        lambda: watch.unlink("w", "w"),
        lambda: watch.remove_input("w"),
        lambda: watch.remove_folder("w", "data"),
        lambda: watch.change_input("w", exclude=["*.txt", "*.md"]),
    ],
)
def test_a_paused_input_keeps_the_files_that_another_lets_go_of(watcher, let_go):
    write("data/sub/c.md", "filtered")
    os.symlink("data/sub", "link")
    watcher().watch("data", "w").catch_up()
    watch.add_input("sub", "link", include="*.txt", counters="w")
    watch.pause("sub")
    let_go()
    watcher().catch_up()
    assert stored("w")[1] == [("data/sub/b.txt", "end", 1), ("data/sub/b.txt", "the", 1)]
    watch.resume("sub")
    watcher().catch_up()
    assert stored("w")[1] == [("link/b.txt", "end", 1), ("link/b.txt", "the", 1)]


def test_a_deletion_is_seen_by_the_input_that_is_not_paused(watcher):
    watcher().watch("data", "w").catch_up()
    watch.add_input("sub", "data/sub", counters="w")
    watch.pause("sub")
    os.remove("data/sub/b.txt")
    watcher().catch_up()
    assert stored("w") == expected("data")
