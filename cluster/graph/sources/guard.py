"""Decides which files the results of a graph's run may replace."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress

from cluster.graph.sources.files import Files, InputSummary
from cluster.model import Source
from cluster.output import check_target
from cluster.output.overwriting import OutputGuard, keep_rows, vanished
from cluster.output.target import is_replaced

MARK = "user.cluster.output"  # an extended attribute


def records_tally(name: str) -> str:
    """Names the tally of an input's records."""
    return f"records in the input {name}"


class GraphGuard(OutputGuard):
    """Knows an earlier output by a mark that its run left on the file, since a graph's table could be any data."""

    def __init__(self, inputs: Iterable[str], files: Mapping[str, Files]) -> None:
        super().__init__()
        self._inputs = list(inputs)
        paths = {name: sorted(map(os.path.abspath, each.paths)) for name, each in files.items()}
        self._paths = hashlib.sha256(ascii(sorted(paths.items())).encode()).hexdigest()

    def check_before(self, output: str, sources: Sequence[Source] = ()) -> None:
        """Raises for all that can be known before the run."""
        check_target(output)
        self.check(output, self._is_marked, sources)

    def check_after(self, output: str, sources: Sequence[Source], summary: InputSummary) -> None:
        """Raises InputMissing if the run has shown an input to be missing or empty, and `output` holds rows."""
        empty = [name for name in self._inputs if not summary.tallies[records_tally(name)]]
        missing = [*vanished(summary.refusals, sources), *(f"the input {name!r} gave no records" for name in empty)]
        keep_rows(output, missing)

    def mark(self, output: str) -> None:
        """Records that a run over these paths wrote the file, if its file system can."""
        if is_replaced(output) and hasattr(os, "setxattr"):
            with suppress(OSError):
                os.setxattr(output, MARK, self._mark_for(output))

    def _is_marked(self, output: str) -> bool:
        with suppress(OSError):
            return hasattr(os, "getxattr") and os.getxattr(output, MARK) == self._mark_for(output)
        return False

    def _mark_for(self, output: str) -> bytes:
        status = os.stat(output)  # so that any change to the file voids the mark
        return f"{self._paths} {status.st_size} {status.st_mtime_ns}".encode()
