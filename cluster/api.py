"""What the CLI, the dashboard and Python users call to count and to run a cluster."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated, Any

from cluster.arguments import checked
from cluster.counts.request import Order, order
from cluster.counts.submitting import NothingCounted, Ranking, detach, resume, submit, wait
from cluster.errors import InputRefused, UsageError
from cluster.inputs.discovery.search import PathLike
from cluster.model import Observer
from cluster.runtime.operations import Status, attach, cancel, down, join_url, run_master, run_worker, scale, status, up

if TYPE_CHECKING:
    import pyarrow as pa

__all__ = [
    "Order", "Ranking", "Status", "attach", "cancel", "count", "detach", "down", "join_url", "order", "resume",
    "run_master", "run_worker", "scale", "status", "submit", "up", "wait",
]  # fmt: skip

_checked_order = checked(order, "count")


class _Logged(Observer):
    """A library prints nothing by itself, but Python shows a logger's warnings unless the program says otherwise."""

    def note(self, message: str) -> None:
        import logging

        logging.getLogger("cluster").warning(message)


@checked
def count(
    paths: Annotated[PathLike | Iterable[PathLike] | None, "to count a table, save it as Parquet first"] = None,
    *,
    name: str | None = None,
    replace: bool = False,
    observer: Observer | None = None,
    **options: Any,
) -> pa.Table:
    """Count files, folders or globs, and return the ranking with columns `key` and `count`, after `group` with `by`.

    The options are those of `cluster submit`, under their long names (see `cluster.counts.request.order`):

        cluster.count(["data/"], ngram=2, top=100)

    Raises InputRefused, which carries the table of the rest, if any file had to be left out.
    """
    asked, observer = _checked_order(() if paths is None else paths, **options), observer or _Logged()
    if paths is None and asked.search.files_from is None:
        raise UsageError('name a file or folder to count: cluster.count("data/")')
    try:
        with submit(asked, observer, name, replace) as ranking:
            import pyarrow as pa

            table = pa.Table.from_batches(ranking.batches, ranking.schema)
            if asked.search.output is not None:
                from cluster.output import write_file

                for note in write_file(table.to_batches(), table.schema, asked.search.output):
                    observer.note(note)
    except NothingCounted as error:
        from cluster.ranking.filtering import schema

        raise InputRefused(error.refusals, schema(asked.rows, asked.reading.by is not None).empty_table()) from None
    if ranking.refusals:
        raise InputRefused(ranking.refusals, table)
    for note in ranking.notes:
        observer.note(note)
    return table
