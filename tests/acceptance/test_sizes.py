"""A range of sizes on a server, from one command to the next."""

import signal

from cluster.options import Rule
from tests.support.scenes import Hold, answer, latest_job, write_corpus


def test_a_stopped_range_is_resumed_with_a_changed_file_and_stored(shell, server):
    folder, where = shell.folder / "d", ("--url", server.url)
    write_corpus(folder)
    hold = Hold(shell, "reduce")
    server.worker(env=hold.env)
    job = shell.cluster("submit", "d", "--ngram", "1-3", "-m", "4", "-r", "2", *where)
    hold.reached()
    job.send_signal(signal.SIGINT)
    shell.finish(job, 130)
    hold.release()
    (folder / "b.txt").write_text("the sea the sea")
    done = shell.run("resume", latest_job(shell, *where)["id"], "--name", "n", *where)
    rankings = {size: answer(folder, Rule(window=size)) for size in (1, 2, 3)}
    assert done.stdout == "".join(f"{size}\t{row}" for size, rows in rankings.items() for row in rows.splitlines(True))
    assert shell.run("show", "n-3").stdout == rankings[3]
    assert server.leftovers() == []
