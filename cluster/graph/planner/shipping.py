"""Pickles steps, with users' functions in them, for workers, and explains why a worker can't load them."""

from __future__ import annotations

import io
import linecache
import marshal
import os
import pickle
import site
import socket
import sys
import sysconfig
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib.machinery import EXTENSION_SUFFIXES
from types import CodeType, ModuleType
from typing import IO, Any, NamedTuple

import cloudpickle

from cluster.errors import JobFailed, UsageError
from cluster.graph.operators.functions import FAILURES

_registry = threading.Lock()  # cloudpickle's list of modules is the whole process's


class Shipment(NamedTuple):
    """Pickled code, in a wrapper that any version of Python can unpickle."""

    python: str
    code: bytes
    lines: dict[str, dict[int, str]]  # for tracebacks: those of the functions alone, since a script may hold secrets


class _Pickler(cloudpickle.Pickler):
    """Keeps the file name and source lines of each function, which cloudpickle by itself leaves out."""

    def __init__(self, stream: IO[bytes]) -> None:
        super().__init__(stream)
        self.lines: dict[str, dict[int, str]] = {}

    def reducer_override(self, value: Any) -> Any:
        if not isinstance(value, CodeType):
            return super().reducer_override(value)
        lines = self.lines.setdefault(value.co_filename, {})
        for code in (nested := [value]):
            nested += [each for each in code.co_consts if isinstance(each, CodeType)]
            lines |= {line: linecache.getline(code.co_filename, line) for _, _, line in code.co_lines() if line}
        return marshal.loads, (marshal.dumps(value),)


def python_version() -> str:
    return f"{sys.implementation.name} {sys.version_info.major}.{sys.version_info.minor}"


def pack(content: Any, label: str) -> Shipment:
    pickler = _Pickler(code := io.BytesIO())
    try:
        pickler.dump(content)
    except (TypeError, AttributeError, ValueError, pickle.PicklingError) as error:
        raise UsageError(f"{label} can't be sent to workers: {error}; make that object inside the function") from None
    return Shipment(python_version(), code.getvalue(), pickler.lines)


def unpack(shipment: Shipment) -> Any:
    worker = f"the worker on {socket.gethostname()}"
    if shipment.python != python_version():
        raise JobFailed(
            f"{worker} runs {python_version()}, but the graph was sent from {shipment.python};"
            " use the same version of Python on both"
        )
    for file, lines in shipment.lines.items():
        if any(linecache.getline(file, number) != line for number, line in lines.items()):
            linecache.cache[file] = (0, None, [lines.get(each, "\n") for each in range(1, max(lines) + 1)], file)
    try:
        return pickle.loads(shipment.code)
    except ModuleNotFoundError as error:
        raise JobFailed(
            f"{worker} has no module {error.name!r}, which the graph's functions need; install it on every worker,"
            " or send it along with cloudpickle.register_pickle_by_value(module)"
        ) from None
    except FAILURES as error:
        raise JobFailed(
            f"{worker} can't load the graph's functions ({type(error).__name__}: {error});"
            " install the same versions of their modules on every worker"
        ) from None


@contextmanager
def sending_source(functions: Iterable[Any], *, neighbours: bool) -> Iterator[None]:
    """Within this block, a function from the user's own files is pickled as its code, not as a name to import.

    So is whatever it uses from its module and, with `neighbours`, from the modules in the same folder.
    """
    calls = [each for call in functions for each in (call, getattr(call, "func", None))]  # as in functools.partial
    modules = {sys.modules.get(getattr(call, "__module__", "")) for call in calls}
    own = {module for module in modules if module and _is_user_code(module)}
    if neighbours:
        folders = {os.path.dirname(file) for file in (*map(_file, own), *map(_script, calls)) if file}
        own |= {module for module in list(sys.modules.values()) if _folder(module) in folders and _is_user_code(module)}
    with _registry:
        known = cloudpickle.list_registry_pickle_by_value()
        added = [module for module in own if module.__name__ not in known and module.__name__ in sys.modules]
        for module in added:
            cloudpickle.register_pickle_by_value(module)
        try:
            yield
        finally:
            for module in added:
                cloudpickle.unregister_pickle_by_value(module)


def _script(call: Any) -> str:
    """The file of a function whose module can't be imported, as when `runpy` ran it."""
    space = getattr(call, "__globals__", {})
    return os.path.abspath(space["__file__"]) if "__file__" in space and space["__name__"] not in sys.modules else ""


def _file(module: Any) -> str:
    return (isinstance(module, ModuleType) and vars(module).get("__file__")) or ""


def _folder(module: Any) -> str:
    """Returns the folder from which a module or a package is imported."""
    return os.path.dirname(_file(module).removesuffix(os.sep + "__init__.py"))


def _is_user_code(module: ModuleType) -> bool:
    installed = (sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages())
    file = _file(module)
    is_source = file != "" and not file.endswith(tuple(EXTENSION_SUFFIXES))
    return is_source and not file.startswith(installed) and module.__name__.split(".")[0] != "cluster"
