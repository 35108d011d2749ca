"""What the CLI, the dashboard and Python users call to count and to run a cluster."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated, Unpack

from cluster.arguments import checked, reworded
from cluster.counts.request import CountSpec
from cluster.counts.searching import NothingCounted
from cluster.counts.submitting import Ranking, cancel, detach, resume, submit, wait
from cluster.errors import InputRefused, UsageError
from cluster.inputs.discovery.search import PathLike
from cluster.model import Observer, Refusal
from cluster.options import CountOptions
from cluster.runtime.operations import Status, attach, down, join_url, run_master, run_worker, scale, status, up

if TYPE_CHECKING:
    import pyarrow as pa

__all__ = [
    "CountSpec", "Ranking", "Status", "attach", "cancel", "count", "detach", "down", "join_url", "resume",
    "run_master", "run_worker", "scale", "status", "submit", "up", "wait",
]  # fmt: skip


class _Logged(Observer):
    """Sends notes to the logger `cluster`, as warnings, which Python shows unless the program says otherwise."""

    def note(self, message: str) -> None:
        import logging

        logging.getLogger("cluster").warning(reworded(message))


@checked
def count(
    paths: Annotated[PathLike | Iterable[PathLike] | None, "to count a table, save it as Parquet first"] = None,
    *,
    observer: Observer | None = None,
    **options: Unpack[CountOptions],
) -> pa.Table:
    """Count files, folders or globs, and return the ranking with columns `key` and `count`, after `group` with `by`.

    The options are those of `cluster submit`, under their long names; `format` is `--as`:

        cluster.count(["data/"], ngram=2, top=100)

    With a range, as `ngram="1-5"`, the column `size` comes before `key`.
    Raises InputRefused, which carries the table of the rest, if any file had to be left out.
    """
    spec, observer = CountSpec.of(() if paths is None else paths, options), observer or _Logged()
    if paths is None and spec.search.files_from is None:
        raise UsageError('name a file or folder to count: cluster.count("data/")')
    try:
        with submit(spec, observer, options.get("name"), options.get("replace", False)) as ranking:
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
        raise _refused(error.refusals, columns.empty_table()) from None
    if ranking.refusals:
        raise _refused(ranking.refusals, table)
    for note in ranking.notes:
        observer.note(note)
    return table


def _refused(refusals: Iterable[Refusal], table: pa.Table) -> InputRefused:
    return InputRefused([Refusal(name, reworded(reason)) for name, reason in refusals], table)
