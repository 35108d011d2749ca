"""Keeps an output from replacing a file that its job reads, or rows that its job lacks the input to make again."""

from __future__ import annotations

import os
import re
import stat
from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import filterfalse, islice

from cluster.errors import ClusterError, Refusal, Unreadable, UsageError
from cluster.inputs import naming
from cluster.inputs.discovery.search import Found, PassedOver, PathLike
from cluster.inputs.filesystems import urls
from cluster.model import Source
from cluster.output.parts import PartsFolder
from cluster.output.target import is_folder, is_replaced

Finder = Callable[[Sequence[str], str | None], Found]  # takes paths, and a file that lists more

_OR_REMOVE = "or, if it is an earlier output, remove it and run the job again"


class InputMissing(ClusterError):
    """An input is missing or empty, so an output that holds rows was not replaced."""


@dataclass
class OutputGuard:
    """Records what a job reads, and which inputs are missing or empty. It is kept with the job, for `wait -o`."""

    named: list[str] = field(default_factory=list)  # all that it reads by name: inputs, stop words, lists, a script
    outputs: list[str] = field(default_factory=list)  # those that its search knew of, which are among no sources
    passed_over: list[str] = field(default_factory=list)  # those of them that a folder or a glob yielded
    missing: list[str] = field(default_factory=list)  # a clause for each input that is missing or empty

    def protect(self, paths: Iterable[PathLike], base: str = "") -> None:
        """Notes paths that the job reads by name."""
        folder = os.path.abspath(base)
        for given in paths:
            path = "/dev/stdin" if given == "-" else urls.concealed(os.fspath(given))
            path = path if urls.is_url(path) else os.path.join(folder, path)
            # For a later command, /dev/stdin is another file.
            self.named.append(os.path.realpath(path) if path.startswith("/dev/") else path)

    def search(
        self, paths: Sequence[str], find: Finder, outputs: Sequence[str], listing: str | None = None, base: str = ""
    ) -> Found:
        """Returns `find(paths, listing)` without any of the `outputs`, and notes what it met and what it lacked.

        `find` itself must pass over the first output.
        """
        self.protect([*paths, *([listing] if listing else [])], base)
        for output in outputs:
            self._require_unnamed(output if urls.is_url(output) else os.path.join(base, output), output)
            self.outputs.append(urls.absolute(output, base))

        def without_outputs(some: Sequence[str], listing: str | None) -> Found:
            found = find(some, listing)
            if any(why == "output" for _, why in found.passed_over):
                self.passed_over.append(urls.absolute(outputs[0], base))
            for output in outputs[0 if outputs and is_folder(outputs[0]) else 1 :]:
                self.leave_out(output, found)
            return found

        found = without_outputs(paths, listing)
        self.missing += [f"{name}: {reason.rpartition('; ')[0] or reason}" for name, reason in found.refusals]
        if len(paths) > 1 or listing or not _has_bytes(found):
            self.missing += [f"there is no input in {name}" for name in _empty(paths, found, without_outputs)]
        if listing and not urls.is_url(listing) and not os.path.getsize(os.path.join(base, listing)):
            self.missing.append("the list of --files-from is empty")
        return found

    def leave_out(self, output: str, found: Found) -> bool:
        """Takes `output` out of the files found, and says whether it was among them."""
        same = _same_file(output)
        taken = [source for source in found.sources if same(source.path)] if _has_files(output) else []
        found.sources[:] = filterfalse(set(taken).__contains__, found.sources)
        for source in taken:
            found.passed_over.append(PassedOver(source.name, "output"))
            (self.named if source.named else self.passed_over).append(source.path)
        return bool(taken)

    def check(
        self, output: str, is_earlier: Callable[[str], bool] | None = None, sources: Iterable[Source] = ()
    ) -> None:
        """Raises unless the job may write `output`.

        A file that was passed over may be replaced if it `is_earlier` output. One of the `sources` never may.
        """
        if not _has_files(output):
            return
        self._require_unnamed(output, output)
        same = _same_file(output)
        if urls.absolute(output) not in self.outputs and any(same(source.path) for source in sources):
            raise UsageError(f"{output} is one of the job's input files; choose another output, {_OR_REMOVE}")
        if any(map(same, self.passed_over)) and not is_folder(output):  # parts are known by their names
            from cluster.output.earlier import holds_rows

            if not (is_earlier and is_earlier(output)) and holds_rows(output):
                raise UsageError(
                    f"{output} is among the input files, and is not known to be this command's own output;"
                    f" choose another output, {_OR_REMOVE}"
                )
        keep_rows(output, self.missing)

    def _require_unnamed(self, path: str, shown: str) -> None:
        if _has_files(path) and any(map(_same_file(path), self.named)):
            raise UsageError(f"{shown} is both an input and the output; choose another output, {_OR_REMOVE}")


def keep_rows(output: str, missing: Sequence[str]) -> None:
    """Raises InputMissing if any input is `missing` and `output` holds rows, as after a typo or a failed mount."""
    if missing and _has_files(output):
        from cluster.output.earlier import holds_rows

        if PartsFolder.at(output).holds_rows() if is_folder(output) else holds_rows(output):
            more = f", and {len(missing) - 1:,} more inputs are missing or empty" if len(missing) > 1 else ""
            raise InputMissing(
                f"{missing[0]}{more}, so {output} is left as it is;"
                f" correct the input, or choose another output, or remove {output}"
            )


def vanished(refusals: Iterable[Refusal], sources: Iterable[Source]) -> list[str]:
    """Returns a clause for each file that was refused for having gone since it was found."""
    refused = {refusal.name for refusal in refusals}
    suspects = [source for source in sources if source.name in refused]
    gone = [source for source in suspects if not urls.is_url(source.path) and not os.path.exists(source.path)]
    # One is enough, as a store that is down takes long to say so.
    gone += islice((source for source in suspects if urls.is_url(source.path) and not _is_served(source)), 1)
    return [f"{source.name} has gone since the job began" for source in gone]


def _is_served(source: Source) -> bool:
    from cluster.inputs.filesystems import store

    with suppress(Unreadable):
        return bool(store.stat(source.path))
    return False


def spare_name(output: str) -> str:
    """Names a hidden file, which no count of the folder reads, for finished work that may not replace `output`."""
    folder, name = os.path.split(output.rstrip("/"))
    return os.path.join(folder, f".partial-{os.urandom(3).hex()}-{name}") + "/" * is_folder(output)


def is_pipe(path: str) -> bool:
    """Says whether reading the path uses up what it holds."""
    try:
        return path == "-" or stat.S_ISFIFO(os.stat(path).st_mode)
    except (OSError, ValueError):
        return False


def _empty(paths: Sequence[str], found: Found, find: Finder) -> list[str]:
    """The paths that exist, but give not one byte to read."""
    names = sorted(source.name for source in found.sources if source.size)
    settled = {*names, *(refusal.name for refusal in found.refusals)}
    empty = []
    for path in dict.fromkeys(paths):
        name = naming.printable(naming.tidy(urls.shown(path)))
        after = bisect_left(names, name + "/")
        if name in settled or (after < len(names) and names[after].startswith(name + "/")):
            continue
        if urls.is_url(path):  # a store is listed only once
            if not any(map(re.compile(naming.glob_regex(name) + r"(?:/|\Z)").match, names)):
                empty.append(name)
        # A glob's files, and those that an earlier path reached too, go by other names.
        elif not names or (name, "empty") in found.passed_over or not _has_bytes(find([path], None)):
            empty.append("standard input" if path == "-" else name)
    return empty


def _has_bytes(found: Found) -> bool:
    return any(source.size for source in found.sources)


def _has_files(output: str) -> bool:
    """Says whether writing `output` would replace anything. Raises UsageError for a folder of other files."""
    return bool(PartsFolder.at(output).check()) if is_folder(output) else is_replaced(output)


def _same_file(output: str) -> Callable[[str], bool]:
    """A test for the paths that lead to `output`, or into it if it is a folder, by any name or link."""
    if is_folder(output):
        inside = PartsFolder.at(output).location + "/"
        return lambda path: "\0" not in path and (PartsFolder.locate(path) + "/").startswith(inside)
    if urls.is_url(output):
        return lambda path: urls.shown(path) == output
    status = os.stat(output) if os.path.exists(output) else None

    def test(path: str) -> bool:
        try:
            return status is not None and os.path.samestat(status, os.stat(path))
        except (OSError, ValueError):
            return False

    return test
