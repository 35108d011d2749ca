"""Checks the -o of a command that reads stored results."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from typing import Any

import pyarrow as pa

from cluster.output.overwriting import OutputGuard
from cluster.output.parts import check_output
from cluster.output.target import is_folder, is_replaced
from cluster.results.folders import folder_of
from cluster.results.selecting import Selection


def checked_output(options: Mapping[str, Any], selections: Iterable[Selection], columns: pa.Schema) -> str | None:
    """Returns the option `output`, unless it would replace the stop words, the results or a file counted in them."""
    if options.get("output") is None:
        return None
    check_output(output := os.fspath(options["output"]))
    guard, snapshots = OutputGuard(), [one.snapshot for chosen in selections for one in chosen.results]
    guard.protect([options["stopwords"]] if isinstance(options.get("stopwords"), str | os.PathLike) else [])
    guard.protect(path for snapshot in snapshots for path in folder_of(snapshot.name).iterdir())
    if is_folder(output):
        guard.check(output)
    elif is_replaced(output):
        from cluster.output.earlier import is_ranking

        guard.passed_over += [path for snapshot in snapshots for path in snapshot.input_paths()]
        any_keys = not snapshots[0].catalogue.rule.has_plain_words
        guard.check(output, lambda path: "count" in columns.names and is_ranking(path, columns, any_keys=any_keys))
    return output
