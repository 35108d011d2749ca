"""Exact word, phrase and character counts over any amount of text."""

from importlib import import_module
from typing import TYPE_CHECKING

from cluster.config import VERSION

__version__ = VERSION

# Each name's module is imported when the name is first used, so that a worker or a command loads only what it needs.
_EXPORTS = {
    "analysis.cleaning.job": ["clean"],
    "analysis.corpus": ["corpus"],
    "analysis.finding.job": ["find"],
    "analysis.importing.storing": ["import_list"],
    "analysis.matrix.job": ["matrix"],
    "analysis.scores.collocations": ["collocations"],
    "analysis.scores.compare": ["compare"],
    "analysis.stats.job": ["stats"],
    "analysis.training.job": ["train_tokenizer"],
    "api": ["count", "words"],
    "errors": ["ClusterError", "InputRefused", "JobFailed", "ServerError", "UsageError"],
    "output.totals": ["totals"],
    "results.committing": ["remove_result"],
    "results.listing": ["file_tables", "list_results"],
    "results.reading": ["Result", "result"],
    "results.selecting": ["selection"],
    "results.summing": ["sum_results"],
}

__all__ = [
    "ClusterError", "InputRefused", "JobFailed", "Result", "ServerError", "UsageError", "clean", "collocations",
    "compare", "corpus", "count", "file_tables", "find", "import_list", "list_results", "matrix", "remove_result",
    "result", "selection", "stats", "sum_results", "totals", "train_tokenizer", "words",
]  # fmt: skip


if TYPE_CHECKING:  # the same names, for editors and type checkers
    from cluster.analysis.cleaning.job import clean
    from cluster.analysis.corpus import corpus
    from cluster.analysis.finding.job import find
    from cluster.analysis.importing.storing import import_list
    from cluster.analysis.matrix.job import matrix
    from cluster.analysis.scores.collocations import collocations
    from cluster.analysis.scores.compare import compare
    from cluster.analysis.stats.job import stats
    from cluster.analysis.training.job import train_tokenizer
    from cluster.api import count, words
    from cluster.errors import ClusterError, InputRefused, JobFailed, ServerError, UsageError
    from cluster.output.totals import totals
    from cluster.results.committing import remove_result
    from cluster.results.listing import file_tables, list_results
    from cluster.results.reading import Result, result
    from cluster.results.selecting import selection
    from cluster.results.summing import sum_results
else:

    def __getattr__(name: str) -> object:
        for module, names in _EXPORTS.items():
            if name in names:
                return getattr(import_module(f"cluster.{module}"), name)
        raise AttributeError(f"module 'cluster' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
