"""A pruned count on a server, whose workers read each file several times through the submitter."""

import signal

import pytest

from cluster.options import Rule
from tests.support.harness import signal_tree
from tests.support.scenes import Hold, answer, latest_job, write_corpus


@pytest.mark.slow
def test_a_pruned_count_survives_a_killed_worker_and_is_resumed_with_a_changed_file(shell, server):
    folder, where = shell.folder / "d", ("--url", server.url)
    write_corpus(folder, ["a"])
    # This file sets a cut that no phrase of the other reaches. Once it changes, the other's finished map is of no use.
    (folder / "b.txt").write_text("one two three four " * 700)
    in_map, in_reduce = Hold(shell, "other host, pruned map"), Hold(shell, "other host, pruned reduce")
    doomed = server.worker(stock=True, env=in_map.env)
    options = "--ngram", 2, "--top", 3, "-m", 2, "-r", 1
    job = shell.cluster("submit", "d", *options, *where, env=Hold(shell, "pruned").env)
    in_map.reached()
    signal_tree(doomed, signal.SIGKILL)
    server.worker(stock=True, env=in_reduce.env)
    in_reduce.reached()
    job.send_signal(signal.SIGINT)
    shell.finish(job, 130)
    record = latest_job(shell, *where)
    done = {stage["name"]: stage["done"] for stage in record["stages"]}
    assert done == {"sample": 2, "choose": 1, "bound": 2, "select": 1, "map": 2, "reduce": 0}
    assert [retry["stage"] for retry in record["retries"]] == ["map"]

    (folder / "b.txt").write_text("one two")
    in_reduce.release()
    resumed = shell.run("resume", record["id"], *where)
    rows = answer(folder, Rule(window=2)).splitlines(keepends=True)
    assert resumed.stdout == "".join(rows[:3])
    assert f" {sum(int(row.split()[-1]) for row in rows):,} phrases" in resumed.stderr
    assert "distinct" not in resumed.stderr
    assert server.leftovers() == []
