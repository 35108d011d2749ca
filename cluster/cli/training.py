"""`cluster train-tokenizer`."""

import sys
from typing import Annotated, Unpack

from cluster.analysis.training.job import Training, train_on_stored
from cluster.cli import options as o
from cluster.cli.delivery import deliver
from cluster.cli.progress import Progress
from cluster.errors import UsageError
from cluster.jobs.destination import Destination
from cluster.jobs.driver import submit
from cluster.jobs.run import Run
from cluster.jobs.search import Search
from cluster.options import Placement, TrainingOptions


def train_tokenizer(  # type: ignore[misc]  # three options have their own help here
    paths: o.Paths = None,
    *,
    tokens: Annotated[str | None, o.Option(metavar="RULE", help="llama3 (the default), gpt2 or o200k.")] = None,
    min_count: Annotated[int | None, o.Option(metavar="N", help="Leave out the pieces that are rarer.")] = None,
    output: Annotated[str | None, o.Option("-o", "--output", metavar="FILE", help="Write it to a file or URL.")] = None,
    verbose: o.Verbose = False,
    **options: Unpack[TrainingOptions],
) -> None:
    """Train a byte-level BPE tokenizer on all the text, and print its tokenizer.json.

    \b
    cluster train-tokenizer corpus/ --size 32000 --special '<|end|>' -o tokenizer.json
    cluster count corpus/ --tokens llama3 --by lang --name pieces
    cluster train-tokenizer --from pieces --weight fr=3 --size 32000 -o tokenizer.json
    """
    options |= {"tokens": tokens, "min_count": min_count, "output": output}
    with Progress(verbose) as progress:
        if options["from_"]:
            train_on_stored({**options, "output": output or "-"}, bool(paths), progress)
        elif paths or options["files_from"] is not None:
            kind, search = Training.of(options), Search.of(paths or [], options)
            deliver(submit(kind, search, Placement.of(options), Destination.of(options), progress))
        else:
            raise UsageError("name a file or folder to train on, or stored counts: cluster train-tokenizer data/")


def show(run: Run) -> bool:
    sys.stdout.buffer.write(run.rows[0].encode())
    return True
