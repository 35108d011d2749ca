"""What the CLI, the dashboard and Python users call to count and to run a cluster."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any, Unpack

from cluster.arguments import checked
from cluster.counts.job import CountJob
from cluster.errors import InputRefused
from cluster.inputs import report
from cluster.jobs.driver import call, detach, dismiss, request_of, resume, submit, wait
from cluster.jobs.run import Run
from cluster.jobs.search import Search
from cluster.messages import Message, marked
from cluster.model import Observer
from cluster.options import CountOptions, Rule, RuleOptions
from cluster.output.progress import observing
from cluster.output.totals import with_totals
from cluster.runtime.operations import Status, attach, cancel, down, join_url, run_master, run_worker, scale, status, up

if TYPE_CHECKING:
    import pyarrow as pa

__all__ = [
    "Status", "attach", "cancel", "count", "detach", "dismiss", "down", "join_url", "request_of", "resume",
    "run_master", "run_worker", "scale", "status", "submit", "up", "wait", "words",
]  # fmt: skip


@checked
def count(
    paths: Any = None,
    *,
    texts: Any = None,
    progress: bool = True,
    observer: Observer | None = None,
    **options: Unpack[CountOptions],
) -> pa.Table:
    """Count some text, and return the ranking with columns `key` and `count`, after `group` with `by`.

    `paths` names files, folders or globs, or is a frame, a data set or dicts. `texts` takes strings instead.
    The options are those of `cluster submit`, under their long names; `format` is `--as`:

        cluster.count(["data/"], ngram=2, top=100)
        cluster.count(frame, field="body", by="label")
        cluster.count(texts=["the cat sat", "the end"])

    With a range, as `ngram="1-5"`, the column `size` comes before `key`. `cluster.totals` gives the table's totals.
    Raises InputRefused, which carries the table of the rest, if any file had to be left out.
    """
    kind, search = CountJob.of(options), Search.of(paths, options, texts)

    def table(run: Run | None) -> pa.Table:
        import pyarrow as pa

        tallies = run.tallies if run else {"distinct": 0}
        sums = ["tokens"] if search.data else ["tokens", report.FILES, report.BYTES]
        totals = {name: tallies.get(name, 0) for name in sums} | {"distinct": tallies.get("distinct")}
        return with_totals(pa.Table.from_batches(run.rows if run else [], kind.schema()), totals)

    with observing(observer, progress) as observer:
        try:
            return call(kind, search, options, observer, table)
        except InputRefused as refused:
            if not refused.table and any(" " in path and not os.path.lexists(path) for path in search.paths):
                refused.args = (Message(f"{marked(refused)}. To count the strings themselves, give them as `texts`"),)
            raise


@checked
def words(text: str, **options: Unpack[RuleOptions]) -> list[str]:
    """Return the keys that a count would find in a text, in order: its words, or with `ngram` or `bag` its phrases."""
    from cluster.text import words_of

    rule, sizes = Rule.with_sizes(options)
    return [key for each in rule.each(sizes) for key in words_of(text, each)]
