"""Builds a document-term matrix: `cluster.matrix`, and its job."""

from __future__ import annotations

import importlib.util
import pickle
import struct
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from cluster import native
from cluster.analysis.matrix import kernels
from cluster.analysis.matrix.sparse import Cells, join
from cluster.analysis.matrix.vocabulary import checked_keys, kept_cells
from cluster.arguments import checked
from cluster.errors import ClusterError
from cluster.inputs.stopwords import load_stopwords
from cluster.jobs.driver import call
from cluster.jobs.kind import Kind
from cluster.jobs.search import Search
from cluster.model import Job, JobKind, Observer, Stage, Task
from cluster.options import MatrixOptions, Reading, Rows, Rule, Sizing
from cluster.output.progress import observing
from cluster.ranking.counts import Strings

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix

# The partition with a task's number of rows, and whether the first is shared. A block's is its window's size.
HEIGHT = 0


@checked
def matrix(
    paths: Any = None,
    *,
    texts: Any = None,
    vocabulary: list[str] | None = None,
    progress: bool = True,
    observer: Observer | None = None,
    **options: Unpack[MatrixOptions],
) -> tuple[csr_matrix, list[str]]:
    """Return a SciPy CSR matrix of counts, with a row for each document in input order, and the key of each column.

    It takes its input and the rule's options as `cluster.count` does. The keys are in code point order. They are those
    that a count with the same `min_documents`, `min_count`, `top` and `stopwords` would give. With `vocabulary`, the
    columns are just those keys in that order, and these four options choose nothing.

        matrix, vocabulary = cluster.matrix(texts=documents, ngram="1-2", min_documents=2)
        held_out, _ = cluster.matrix(texts=others, ngram="1-2", vocabulary=vocabulary)
    """
    kind, search = Matrix.of(options, vocabulary), Search.of(paths, options, texts)
    with observing(observer, progress) as shown:
        return call(kind, search, options, shown, lambda run: run.value if run else kind.joined([], 0))


@dataclass(frozen=True)
class Matrix(Kind):
    """Counts each key in each document. The result is the matrix, and the key of each of its columns."""

    name = JobKind.MATRIX
    owner = "a call of cluster.matrix"
    rule: Rule
    sizes: range | None  # as CountSpec.sizes
    stopwords: frozenset[str]
    kept: Rows  # which keys get a column
    vocabulary: Strings | None = None  # or else just these, in code point order
    order: Sequence[int] = ()  # the place among them of each column's key

    @classmethod
    def of(cls, options: Mapping[str, Any], vocabulary: list[str] | None = None) -> Matrix:
        if importlib.util.find_spec("scipy") is None:
            raise ClusterError("cluster.matrix needs SciPy; run `pip install 'cluster-count[matrix]'`")
        (rule, sizes), reading, rows = Rule.with_sizes(options), Reading.of(options), Rows.of(options)
        sizing = Sizing.of(options).beside(rule.tokenizer)
        if vocabulary is not None:
            return cls(reading, sizing, rule, sizes, frozenset(), Rows(), *checked_keys(vocabulary, rule, sizes))
        return cls(reading, sizing, rule, sizes, load_stopwords(options.get("stopwords"), rule), rows)

    def stages(self, maps: Sequence[Task]) -> Sequence[Stage]:
        return [Stage("map", "cluster.analysis.matrix.vectorizing:matrix_task", maps, self, keep=True)]

    def prepare(self) -> None:
        importlib.import_module("scipy.sparse")
        native.load(kernels.__name__)

    def collect(self, job: Job) -> tuple[csr_matrix, list[str]]:
        aboves, height, blocks = [], 0, list[Cells]()
        for own, continues in map(struct.Struct("<2q").unpack, job.read("map", HEIGHT)):
            aboves.append(height - continues)
            height += own - continues

        def read(window: int) -> Iterator[Cells]:
            for task, above in enumerate(aboves):
                for block in map(pickle.loads, job.read("map", window, task)):
                    yield block._replace(runs=np.add(block.runs, (above, 0)))

        for window in self.sizes or [self.rule.window]:
            if self.vocabulary:
                blocks += (block.keeping(self.vocabulary) for block in read(window))
            elif self.kept == Rows():
                blocks += read(window)
            else:
                blocks += kept_cells(partial(read, window), height, self.kept, self.sizing.memory)
        return self.joined(blocks, height)

    def joined(self, blocks: list[Cells], height: int) -> tuple[csr_matrix, list[str]]:
        if self.vocabulary is None:
            return join(blocks, height)
        nothing = np.empty(0, np.uint32)
        cells, keys = join([*blocks, Cells(np.empty((0, 2), np.int64), nothing, nothing, self.vocabulary)], height)
        return cells[:, self.order].sorted_indices(), [keys[place] for place in self.order]
