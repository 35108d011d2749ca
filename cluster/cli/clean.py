"""`cluster clean`, and how its report is printed."""

from __future__ import annotations

import shutil
import sys
from collections import Counter
from typing import Unpack

from cluster.analysis.cleaning import steps as s
from cluster.analysis.cleaning.job import Cleaning
from cluster.cli import options as o
from cluster.cli.delivery import require_input, run_job
from cluster.cli.progress import Progress
from cluster.jobs.run import Run
from cluster.options import CleanCommandOptions
from cluster.output import write_tsv
from cluster.output.figures import share_text, size_text

EXAMPLES = 2  # for each reason
EXAMPLE_LINES = 5


def clean(
    paths: o.Paths = None,
    detach: o.Detach = False,
    verbose: o.Verbose = False,
    **options: Unpack[CleanCommandOptions],
) -> None:
    """Find duplicates, contamination and boilerplate, and copy the rest.

    \b
    cluster clean shards/ --duplicates near
    cluster clean shards/ --min-words 20 --duplicates exact --repeated-lines 100 --to clean/ -o removed.parquet
    cluster clean shards/ --phrases test.jsonl --phrases-field question --overlap 13 --to s3://bucket/clean/
    """
    with Progress(verbose) as progress:
        run_job(*Cleaning.of(require_input(paths, options), options, progress), options, progress, detach)


def show(run: Run) -> bool:
    if not sys.stdout.isatty():
        write_tsv(run.kind.spelled(run), sys.stdout.buffer)
        return True
    from cluster.cli.table import print_table  # slow to import

    job, tallies = run.kind, run.tallies
    asked = job.reading.where, job.steps.min_words, job.phrases, job.steps.duplicates, job.steps.is_near
    reasons = [reason for reason, step in zip(s.REASONS, [*asked, job.steps.repeated_lines], strict=False) if step]
    documents = {reason: tallies[s.REMOVED_DOCUMENTS + reason] for reason in reasons}
    sizes = {reason: tallies[s.REMOVED_BYTES + reason] for reason in reasons}
    wanted, removed = Counter({reason: min(documents[reason], EXAMPLES) for reason in reasons}), sum(documents.values())
    if lines := run.value.commonest_lines(EXAMPLE_LINES) if job.steps.repeated_lines else []:
        documents["lines"], sizes["lines"] = 0, tallies[s.LINE_BYTES]
    documents["kept"], sizes["kept"] = tallies[s.DOCUMENTS] - removed, tallies[s.TEXT_BYTES] - sum(sizes.values())
    cells = [["reason", "documents", "share", "text", "share"]]
    for reason, amount in documents.items():
        size, share = sizes[reason], share_text(amount, tallies[s.DOCUMENTS])
        cells.append([reason, f"{amount:,}", share, size_text(size), share_text(size, tallies[s.TEXT_BYTES])])
    print_table(cells, range(1, 5))
    cells = [["reason", "example", "text"]]
    for row, text, source_text in run.value.examples(wanted):
        similarity = f" {row['similarity']:.2f}" if row["reason"] == "near" else ""
        cells.append([row["reason"] + similarity, _place(row["file"], row["document"]), " ".join(text.split())])
        if row["source"]:
            cells.append(["  matches", _place(row["source"], row["source_document"]), " ".join(source_text.split())])
    cells += [["lines", f"in {line['count']:,} documents", line["key"]] for line in lines]
    if removed or lines:
        print()
        print_table(cells, ())
    if removed > wanted.total():
        print(f"These are {wanted.total()} of {removed:,} removals. -o FILE or a pipe gets all.")
    return removed == wanted.total()


def _place(file: str, document: object) -> str:
    """Names a document, in the room that a terminal has beside its text."""
    place, most = f"{file}:{document}", max(shutil.get_terminal_size().columns // 3, 16)
    return place if len(place) <= most else "..." + place[3 - most :]
