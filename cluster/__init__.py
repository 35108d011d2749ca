"""Exact word, phrase and character counts over any amount of text."""

from importlib import import_module
from typing import Any

from cluster.config import VERSION as __version__  # noqa: F401

# Each name's module is imported when the name is first used, so that a worker or a command loads only what it needs.
_HOMES = {
    "count": "api",
    "ClusterError": "errors",
    "InputRefused": "errors",
    "JobFailed": "errors",
    "ServerError": "errors",
    "UsageError": "errors",
    "Result": "results.reading",
    "result": "results.reading",
    "list_results": "results.listing",
    "file_tables": "results.listing",
    "selection": "results.selecting",
    "sum_results": "results.summing",
    "remove_result": "results.committing",
}

__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'cluster' has no attribute {name!r}")
    return getattr(import_module(f"cluster.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*_HOMES, "__version__"]
