"""`cluster train-tokenizer`."""

import sys
from typing import Annotated, Unpack

from cluster.analysis.training.job import Training, train_on_stored
from cluster.cli import options as o
from cluster.cli.delivery import require_input, run_job
from cluster.cli.progress import Progress
from cluster.jobs.run import Run
from cluster.jobs.search import Search
from cluster.options import TrainingOptions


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
        else:
            run_job(Training.of(options), Search.of(require_input(paths, options), options), options, progress)


def show(run: Run) -> bool:
    sys.stdout.buffer.write(run.rows[0].encode())
    return True
