"""After any history, a watched result equals a fresh count of its folder."""

import itertools
import os
import shutil
import string
import tempfile
from pathlib import Path

import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

import cluster
from cluster import watch
from cluster.options import Placement, Rule
from cluster.results import parquet, updating
from cluster.watch import watcher
from tests.support.harness import until
from tests.support.stored import rows_of
from tests.support.watching import configure, stored

names = st.sampled_from(["a", "b.txt", "d/a", "d/b.txt", "d/e/a", "d e/é", ".hidden"]).map(Path("data").joinpath)
folders = st.sampled_from(["d", "d e", "d/e", "f"]).map(Path("data").joinpath)
words = st.lists(st.sampled_from([*"abcdefghij", "Owl", "owl", "東"]), max_size=8).map(" ".join).map(str.encode)
contents = st.one_of(words, words, words, st.sampled_from([b"bad \xff", b"binary \0"]))


def fresh(**options):
    try:
        return rows_of(cluster.count(["data"], local=True, **options))
    except cluster.InputRefused as refused:
        return rows_of(refused.table)


class Watching(RuleBasedStateMachine):
    @initialize(window=st.sampled_from([1, 2]))
    def begin(self, window):
        self.folder, self.patch = tempfile.mkdtemp(), pytest.MonkeyPatch()
        self.patch.chdir(self.folder)
        self.patch.setenv("CLUSTER_HOME", f"{self.folder}/home")
        self.patch.setattr(watcher, "TICK", 0.005)
        # Small enough for a few words to reach the amending of rankings.
        self.patch.setattr(parquet, "ROW_GROUP_ROWS", 4)
        self.patch.setattr(updating, "FEW_ROWS", 25)
        configure("interval = 0.01\nsettle = 0.02\n")
        self.write(Path("data/a"), b"a b")
        self.write(Path("data/base"), " ".join(string.ascii_lowercase + string.digits).encode())
        self.window, self.paused, self.watcher = window, False, None
        self.steps = itertools.count()
        self.start()

    @rule(path=names, content=contents)
    def write(self, path, content):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)

    @rule(path=names, content=words)
    def append(self, path, content):
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("ab") as file:
            file.write(content)

    @rule(place=st.integers(0, 7), new=names)
    def rename(self, place, new):
        new.parent.mkdir(parents=True, exist_ok=True)
        if old := self.existing(place):
            old.replace(new)

    @rule(place=st.integers(0, 7))
    def delete(self, place):
        if path := self.existing(place):
            path.unlink()

    @rule(old=folders, new=folders)
    def move_or_delete_folder(self, old, new):
        if old.exists() and not new.exists() and not new.is_relative_to(old):
            os.renames(old, new)
        else:
            shutil.rmtree(old, ignore_errors=True)

    @rule()
    def pause_or_resume(self):
        (watch.resume if self.paused else watch.pause)("w")
        self.paused = not self.paused

    @rule()
    def stop_or_start(self):
        if self.watcher:
            self.watcher = self.watcher.stop()
        else:
            self.start()

    @invariant()
    def catches_up(self):
        """Every third step goes unchecked, so that the next one meets an update under way."""
        if next(self.steps) % 3 != 1 and self.watcher and not self.paused:
            self.check()

    def check(self):
        until(lambda: stored("w"), (fresh(ngram=self.window), fresh(ngram=self.window, by="file")), seconds=30)

    def start(self):
        self.watcher = watch.Watcher(Placement(local=True)).watch("data", "w", rule=Rule(window=self.window))
        self.watcher.start()

    def existing(self, place):
        paths = sorted(path for path in Path("data").rglob("*") if path.is_file() and path.name != "base")
        return paths[place % len(paths)] if paths else None

    def teardown(self):
        try:
            watch.resume("w")
            if not self.watcher:
                self.start()
            self.check()
        finally:
            self.watcher.stop()
            self.patch.undo()
            shutil.rmtree(self.folder)


TestWatching = pytest.mark.slow(Watching.TestCase)
TestWatching.settings = settings(
    max_examples=8, stateful_step_count=25, deadline=None, derandomize=True, phases=[Phase.generate]
)
