"""Which paths are one file, with stand-ins for file systems whose inode numbers mislead."""

import os
import random
from contextlib import closing
from pathlib import Path

import pytest

import cluster
from cluster.errors import Unreadable
from cluster.inputs.discovery.search import find
from cluster.inputs.filesystems import growing
from cluster.inputs.filesystems.identity import SeenFiles, same_file
from cluster.jobs.search import Search
from cluster.options import Reading
from cluster.runtime.spools import Spool
from cluster.system import mounts
from cluster.watch.deciding import FileRecord, decide, signatures
from cluster.watch.pipeline import InputSpec
from cluster.watch.scanning import Scan
from tests.support.watching import write


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def file_system(tmp_path, monkeypatch):
    """Makes the test's folder seem to be on a file system of the given type."""

    def pretend(kind):
        write("mounts", f"none {tmp_path} {kind} rw 0 0\n")
        monkeypatch.setattr(mounts, "MOUNT_TABLE", tmp_path / "mounts")
        mounts._mounts_in.cache_clear()

    yield pretend
    mounts._mounts_in.cache_clear()


def renumbered(source, inode=0):
    return source._replace(stamp=(inode, *source.stamp[1:]))


def test_a_second_hard_link_is_passed_over_and_a_symbolic_link_is_not_mentioned():
    write("d/a", "text")
    os.link("d/a", "d/b")
    os.symlink("a", "d/c")
    found = find(["d", "d/a", "d/b"])
    assert ([source.name for source in found.sources], found.passed_over) == (["d/a"], [("d/b", "link")])


def test_a_hard_link_to_a_file_that_is_being_written_is_the_same_file():
    write("a", "text")
    os.link("a", "b")
    seen, (one, other) = SeenFiles(), map(os.path.realpath, "ab")
    seen.earlier_name(one, os.stat(one))
    status = os.stat(other)
    write("a", "text and more")
    assert seen.earlier_name(other, status) == one


def test_a_copy_that_shares_its_inode_number_but_not_its_time_is_another_file(file_system, monkeypatch):
    file_system("nfs4")
    write("a", "equal")
    write("b", "equal")
    os.utime("b", (1, 1))
    monkeypatch.setattr(os.path, "samestat", lambda one, other: True)
    assert not same_file("a", "b") and not same_file("b", "a")


@pytest.fixture
def one_inode(monkeypatch):
    """Shows all files with one inode, two links and the same times, and all folders with another."""

    def disguised(real_stat):
        def look(*arguments, **options):
            status = real_stat(*arguments, **options)
            times = dict.fromkeys(["st_mtime_ns", "st_ctime_ns"], 1)
            return os.stat_result((status.st_mode, status.st_mode, 1, 2, 0, 0, status.st_size, 1, 1, 1), times)

        return look

    for name in "stat", "lstat", "fstat":
        monkeypatch.setattr(os, name, disguised(getattr(os, name)))


@pytest.mark.parametrize("kind", ["fuse", "nfs4", "a-future-one"])
@pytest.mark.parametrize("start", ["", "x" * 2**20], ids=["short", "long"])
def test_files_written_in_one_tick_are_told_apart_by_their_bytes(file_system, one_inode, kind, start):
    file_system(kind)
    contents = {"a/text": "aa", "b/text": "bb", "B/text": "BB", "a/twin": "aa", "b/twin": "bb"}
    for name, content in contents.items():
        write(name, start + content)
    found = find(contents)
    assert [source.name for source in found.sources] == ["a/text", "b/text", "B/text"]
    assert found.passed_over == [("a/twin", "link"), ("b/twin", "link")]


def test_such_a_file_is_not_taken_for_the_output(file_system, one_inode):
    file_system("fuse")
    write("in.txt", "aa")
    write("out.txt", "bb")
    cluster.count("in.txt", output="out.txt", local=True)
    assert Path("out.txt").read_text() == "aa\t1\n"


def test_such_folders_are_told_apart_by_what_they_hold(file_system, one_inode):
    file_system("fuse")
    write("x/x/x", "aa")
    write("y/y/x", "bb")
    seen, (outer, inner, other) = SeenFiles(), map(os.path.abspath, ["x", "x/x", "y"])
    assert all(seen.enter(folder, os.stat(folder), None) for folder in (outer, inner))
    assert not same_file(outer, other)


def test_hard_links_are_not_read_where_inodes_are_unique(file_system, monkeypatch):
    file_system("ext4")
    write("a", "text")
    os.link("a", "b")
    monkeypatch.setattr("cluster.inputs.filesystems.identity._same_content", None)
    assert find(["a", "b"]).passed_over == [("b", "link")]


def test_real_paths_are_those_of_the_standard_library():
    chance, names = random.Random(0), [Path("a/b/c"), Path("d/e")]
    for name in names:
        name.mkdir(parents=True)
    for number in range(30):
        link, target = Path(chance.choice(names), f"link{number}"), chance.choice(names)
        link.symlink_to(chance.choice([target.absolute(), "..", "./", os.path.relpath(target, link.parent.resolve())]))
        names += [link] * link.resolve().is_relative_to(Path.cwd())
    seen = SeenFiles()
    for path in (f"{name.absolute()}{end}" for name in names for end in ("", "/", "/..")):
        assert seen.look(path)[0] == os.path.realpath(path)


@pytest.mark.parametrize("may_grow", [False, True])
def test_a_new_inode_is_a_new_file_only_where_inodes_are_stable(file_system, may_grow):
    write("a", "text")
    planned = renumbered(find(["a"], may_grow=may_grow).sources[0])
    file_system("ext4")
    with pytest.raises(Unreadable, match="replaced"), closing(growing.open_here(planned)) as file:
        file.read_at(0, 0)
    assert Search(["a"]).again([planned], Spool(), Reading()).sources != [planned]
    file_system("fuse.sshfs")
    with closing(growing.open_here(planned)) as file:
        assert file.read_at(0, 4) == b"text"
    assert Search(["a"]).again([planned], Spool(), Reading()).sources == [planned]
    write("a", "another text")
    with pytest.raises(Unreadable, match="replaced"), closing(growing.open_here(planned)) as file:
        file.read_at(0, 0)


@pytest.mark.parametrize(
    ("kind", "inodes", "recounted"),
    [
        ("fuse.sshfs", {"a": 7, "b": 8}, []),
        ("ext4", {"a": 7, "b": 2}, ["a"]),
        ("fuse.sshfs", {"a": 2, "b": 1}, ["a", "b"]),  # swapped
        ("fuse.sshfs", {"a": 7}, ["a"]),  # b may have been moved over it
    ],
)
def test_a_watch_tells_renumbering_from_renaming_among_files_that_look_alike(file_system, kind, inodes, recounted):
    file_system(kind)
    write("a", "text")
    (model,) = find(["a"], may_grow=False).sources
    known = {
        name: FileRecord(
            "in", os.path.abspath(name), model.size, renumbered(model, inode).stamp, signatures(Reading())(model), "/"
        )
        for name, inode in {"a": 1, "b": 2}.items()
    }
    files = {name: renumbered(model, n)._replace(name=name, path=known[name].path) for name, n in inodes.items()}
    work = decide(known, {}, {"in": Scan(InputSpec(folders=(".",), base=os.getcwd()), files)}, ())
    assert [source.name for source in work.count.get("in", [])] == recounted
