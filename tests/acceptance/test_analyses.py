"""`stats` and `matrix` on a real server, and the life of such a job."""

import json
import signal

import cluster
from tests.support.harness import until
from tests.support.reading import write


def test_a_stopped_profile_is_resumed_or_cancelled_and_a_matrix_uses_the_same_workers(shell, server):
    write(shell.folder / "d/a.txt", "owl " * 9000)
    write(shell.folder / "d/b.txt", "an owl")
    url, jobs = ("--url", server.url), []
    for _ in range(2):
        waiting = shell.cluster("stats", "d", "missing", "--json", "-m", "5", *url)
        until(lambda log=waiting.err: "waits for a worker" in log.read_text())
        waiting.send_signal(signal.SIGINT)
        jobs.append(shell.finish(waiting, 130).stderr.partition("`cluster resume ")[2].split()[0])
    listed = {(job["kind"], job["state"], job["title"]) for job in shell.status(*url)["jobs"]}
    assert listed == {("stats", "stopped", "stats d, missing")}
    shell.run("cancel", jobs[0], *url)

    server.worker()
    resumed = shell.run("resume", jobs[1], *url, status=3)
    [row] = json.loads(resumed.stdout)
    assert (row["documents"], row["shortest"], row["longest"]) == (2, 2, 9000)
    assert "refused missing" in resumed.stderr

    matrix, vocabulary = cluster.matrix(shell.folder / "d", url=server.url, maps=5)
    assert (vocabulary, matrix.toarray().tolist()) == (["an", "owl"], [[0, 9000], [1, 1]])
    assert server.leftovers() == []
