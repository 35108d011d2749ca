"""File systems whose inode numbers mislead, or that can't be watched. Each test has namespaces of its own."""

import os
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from benchmarks.chaos import hosts
from tests.support.harness import BIN, until
from tests.support.watching import configure, stored, write

SFTP_SERVER = "/usr/lib/openssh/sftp-server"


@pytest.fixture
def mounted(shell):
    """Runs a shell script that may mount things, if the programs that it needs are there."""

    def run(script, *needs):
        alone = [*hosts.unshare("--mount"), "--pid", "--fork", "--kill-child", "--mount-proc"]
        if not all(map(shutil.which, ["unshare", *needs])) or (needs and not os.access("/dev/fuse", os.W_OK)):
            pytest.skip(f"this needs FUSE, unshare and {needs}")
        if subprocess.run([*alone, "true"], capture_output=True).returncode:
            pytest.skip("mounting needs namespaces, which are not allowed here")
        path = os.pathsep.join([str(BIN), os.environ["PATH"]])
        return shell.finish(shell.start(*alone, "sh", "-ec", script, env={"PATH": path}))

    return run


def test_different_files_and_folders_with_the_same_numbers_all_count(mounted):
    ran = mounted(
        """
        mkdir -p disks/a disks/b d
        for disk in a b; do
            mount -t tmpfs none disks/$disk
            mkdir disks/$disk/sub
            echo $disk$disk > disks/$disk/sub/text
            ln disks/$disk/sub/text disks/$disk/sub/twin
            ln -s .. disks/$disk/sub/loop
        done
        bindfs disks d
        test "$(stat -c %d:%i d/a/sub d/a/sub/text)" = "$(stat -c %d:%i d/b/sub d/b/sub/text)"
        cluster submit d --local
        cluster submit d/a --local -o d/b/sub/out.tsv && cat d/b/sub/out.tsv && rm d/b/sub/out.tsv
        cluster pipeline add-counter w
        for disk in a b; do cluster pipeline add-input $disk d/$disk --link w; done
        cluster watch --once --local && cluster show w
        """,
        "bindfs",
    )
    assert ran.stdout == "aa\t1\nbb\t1\n" + "aa\t1\n" + "aa\t1\nbb\t1\n"
    assert "(hard links or mounts): d/a/sub/twin, d/b/sub/twin" in ran.stderr


def test_a_bind_mount_counts_once(mounted):
    ran = mounted(
        """
        mkdir -p d/a/inside d/b && echo one > d/a/text && touch d/z
        mount --bind d/a d/b && mount --bind d/a/text d/z && mount --bind d d/a/inside
        cluster submit d --local
        """
    )
    assert ran.stdout == "one\t1\n"
    assert "passed over 2 second names of files" in ran.stderr


def test_files_that_sshfs_renumbers_have_not_changed(mounted, shell):
    (shell.folder / "ssh").write_text(f"#!/bin/sh\nexec {SFTP_SERVER}\n")  # so that nothing goes over a network
    (shell.folder / "ssh").chmod(0o700)
    ran = mounted(
        """
        mkdir far d && echo one > far/a && echo three > far/b && touch -d 2020-01-01 far/*
        sshfs -o ssh_command=$PWD/ssh localhost:$PWD/far d
        before=$(stat -c %i d/a)
        cluster watch d --name w --once --local
        umount d && sshfs -o ssh_command=$PWD/ssh localhost:$PWD/far d
        test $(stat -c %i d/b) = $before
        echo again >&2
        cluster watch --name w --once --local && cluster show w
        """,
        "sshfs",
        SFTP_SERVER,
    )
    assert ran.stdout == "one\t1\nthree\t1\n"
    assert "counted" not in ran.stderr.partition("again")[2]


@pytest.mark.parametrize("folders_at_first", [10, 0])
def test_a_watch_that_runs_out_of_inotify_watches_says_so_and_scans(shell, folders_at_first):
    limited = ["unshare", "-Ur", "sh", "-c", 'echo 5 > /proc/sys/user/max_inotify_watches && exec "$@"', "sh"]
    if not shutil.which("unshare") or subprocess.run([*limited, "true"], capture_output=True).returncode:
        pytest.skip("a limit of its own needs a user namespace, which is not allowed here")

    def make_folders(count):
        for number in range(count):
            write(shell.folder / f"d/{number}/a.txt", "old")

    def watches():
        with suppress(OSError):
            return any("inotify wd" in path.read_text() for path in Path(f"/proc/{process.pid}/fdinfo").iterdir())

    write(shell.folder / "d/top.txt", "top")
    make_folders(folders_at_first)
    configure("interval = 0.05\nsettle = 0\n")
    costly = "import runpy, cluster.watch.scanning as s; s.COSTLY = -1; runpy.run_module('cluster', None, '__main__')"
    process = shell.start(*limited, sys.executable, "-c", costly, "watch", "d", "--name", "w", "--local")
    if not folders_at_first:
        until(watches)
        make_folders(10)
    until(lambda: "out of inotify watches" in process.err.read_text(), seconds=20)
    for number in range(10):
        write(shell.folder / f"d/{number}/a.txt", "new")
    until(lambda: (stored("w") or [None])[0], [("new", 10), ("top", 1)], seconds=20)
    assert process.err.read_text().count("inotify watches") == 1
