"""Stores the sum of other results under a new name."""

from __future__ import annotations

import dataclasses
import logging
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterable

from cluster import config
from cluster.arguments import checked
from cluster.errors import InputMissing
from cluster.results.building import with_ranking, with_refusals, with_tables
from cluster.results.catalogue import Catalogue
from cluster.results.committing import open_writer
from cluster.results.folders import checked_name, taken, version_of
from cluster.results.inputs import files_of_sum, with_inputs
from cluster.results.listing import ResultState, list_results
from cluster.results.reading import Result
from cluster.results.selecting import ProgressCallback, SumPhase, parse_part, selection, silent

POLL = 0.05  # seconds between looks at a part that is being counted
_LOGGER = logging.getLogger("cluster")


@checked
def sum_results(
    name: str,
    parts: str | Iterable[str],
    *,
    replace: bool = False,
    memory: int = config.DEFAULT_MEMORY,
    progress: ProgressCallback = silent,
    note: Callable[[str], object] = _LOGGER.warning,
) -> Result:
    """Adds parts such as `books` and `letters:data/1900`, once none of them is still being counted.

    If all are by file, or by the same field, so is the sum. It has documents only if they all have.
    """
    parts = [parts] if isinstance(parts, str) else list(parts)
    name, needed = checked_name(name), dict(map(parse_part, parts))
    if not replace and version_of(name):
        raise taken(name)
    # Waiting comes before the name is held, so that two sums can never wait for each other.
    _wait_for(needed, progress)
    with open_writer(name, replace) as writer, writer.changing():
        chosen = selection(parts)  # with the name held, or a sum into one of its parts could undo another's
        for one in chosen.results:
            if not one.snapshot.catalogue.distinct and writer.holds_rows():
                raise InputMissing(
                    f"the result {one.snapshot.name} is empty, so the result {name} is left as it is; "
                    "correct the input, or choose another name"
                )
        sizes: Counter[str] = Counter()
        for selected in chosen.results if chosen.by is not None else ():
            sizes.update(selected.snapshot.index.sizes(selected.chosen))
        files = len(sizes) if chosen.by == "file" else chosen.files
        rule = dataclasses.replace(chosen.rule, documents=not chosen.why_no_documents(chosen.by))
        overlaps = rule.documents and bool(chosen.why_no_documents())
        catalogue = Catalogue(
            rule, chosen.rule_version, chosen.by, "sum", overlaps=overlaps, files=files, input_bytes=chosen.input_bytes
        )
        writer.mark(catalogue)
        catalogue = with_refusals(writer, catalogue, chosen.refusals)
        catalogue = with_inputs(writer, catalogue, files_of_sum(chosen.results))
        if chosen.by is not None:
            catalogue = with_tables(writer, catalogue, chosen.all_rows(chosen.by, memory, progress), sizes)
        writer.commit(with_ranking(writer, catalogue, chosen.all_rows(None, memory, progress)))
        chosen.note_lost_documents(chosen.by, note)
        return Result(name)


def _wait_for(names: Collection[str], progress: ProgressCallback) -> None:
    waiting = list(names)
    while waiting := [one.name for one in list_results(waiting) if one.state is ResultState.COUNTING]:
        progress(SumPhase.WAITING, len(names) - len(waiting), len(names))
        time.sleep(POLL)
