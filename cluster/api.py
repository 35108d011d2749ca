"""What the CLI, the dashboard and Python users call to count and to run a cluster."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Unpack

from cluster.arguments import checked, reworded
from cluster.counts.request import CountSpec
from cluster.counts.searching import NothingCounted
from cluster.counts.submitting import Ranking, cancel, detach, dismiss, recorded_name, resume, submit, wait
from cluster.errors import InputRefused
from cluster.inputs import report
from cluster.model import Observer, Refusal
from cluster.options import CountOptions, Rule, RuleOptions
from cluster.output.progress import observing
from cluster.output.totals import with_totals
from cluster.runtime.operations import Status, attach, down, join_url, run_master, run_worker, scale, status, up

if TYPE_CHECKING:
    import pyarrow as pa

__all__ = [
    "CountSpec", "Ranking", "Status", "attach", "cancel", "count", "detach", "dismiss", "down", "join_url",
    "recorded_name", "resume", "run_master", "run_worker", "scale", "status", "submit", "up", "wait", "words",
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
    spec = CountSpec.of(paths, options, texts)
    with observing(observer, progress) as observer:
        return _table(spec, observer, options.get("name"), options.get("replace", False))


@checked
def words(text: str, **options: Unpack[RuleOptions]) -> list[str]:
    """Return the keys that a count would find in a text, in order: its words, or with `ngram` or `bag` its phrases."""
    from cluster.text import words_of

    rule, sizes = Rule.with_sizes(options)
    return [key for each in rule.each(sizes) for key in words_of(text, each)]


def _table(spec: CountSpec, observer: Observer, name: str | None, replace: bool) -> pa.Table:
    try:
        with submit(spec, observer, name, replace) as ranking:
            import pyarrow as pa

            table = pa.Table.from_batches(ranking.batches, ranking.schema)
            if spec.search.output is not None and not ranking.written:
                from cluster.output import write_file

                for note in write_file(table.to_batches(), table.schema, spec.search.output):
                    observer.note(note)
    except NothingCounted as error:
        from cluster.ranking.filtering import schema
        from cluster.ranking.groups import split_schema

        columns = split_schema(schema(spec.rows, bool(spec.reading.by), bool(spec.sizes)), spec.reading.by)
        refused = _refused(error.refusals, with_totals(columns.empty_table(), _totals(spec, {"distinct": 0})))
        if any(" " in path and not os.path.lexists(path) for path in spec.search.paths):
            refused.args = (f"{refused}. To count the strings themselves, give them as `texts`",)
        raise refused from None
    table = with_totals(table, _totals(spec, ranking.tallies))
    if ranking.refusals:
        raise _refused(ranking.refusals, table)
    for note in ranking.notes:
        observer.note(note)
    return table


def _totals(spec: CountSpec, tallies: Mapping[str, int]) -> dict[str, int | None]:
    of_files = {} if spec.search.data else {name: tallies.get(name, 0) for name in (report.FILES, report.BYTES)}
    return {"tokens": tallies.get("tokens", 0), "distinct": tallies.get("distinct"), **of_files}


def _refused(refusals: Iterable[Refusal], table: pa.Table) -> InputRefused:
    return InputRefused([Refusal(name, reworded(reason)) for name, reason in refusals], table)
