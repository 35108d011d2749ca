"""Where a job's rows go: a file, a folder, a URL, a stored name, or else standard output. One guard serves all."""

from __future__ import annotations

import glob
import os
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from itertools import count
from typing import TYPE_CHECKING, Any

from cluster.errors import InputMissing, UsageError
from cluster.inputs.filesystems import urls
from cluster.inputs.filesystems.identity import same_file
from cluster.jobs.inputs import Inputs
from cluster.model import Source
from cluster.output.files import holds_rows, write_file
from cluster.output.parts import SUCCESS, PartsFolder
from cluster.output.target import check_target, is_folder, replaced_size
from cluster.results.folders import NameTaken, checked_name, folder_of, version_of
from cluster.runtime.spools import Spool

if TYPE_CHECKING:
    import pyarrow as pa

    from cluster.results.reserving import Reservation
    from cluster.results.selecting import Selection


@dataclass(frozen=True)
class Destination:
    """The `-o` and the `--name` of a job; either or both may be None."""

    output: str | None = None
    name: str | None = None
    may_replace: bool = False
    stem: str | None = None  # of an automatic name, which is the first free one of STEM, STEM-2 and so on
    files: Mapping[str, str] | None = None  # the output of each table, for a job with several
    folder: str | None = None  # the output as a later command finds it, if it is a folder
    replaced: Mapping[str, int | None] | None = None  # by result, the version that --replace was given for
    results: Mapping[str, Reservation] = field(default_factory=dict)  # while it is `held`
    is_table: bool = True  # as the job's kind says
    filters: Mapping[str, Any] = field(default_factory=dict)  # a result is stored whole, and first shown with these
    parts: dict[str, Mapping[str, int]] = field(default_factory=dict)  # what `check` found in each output folder

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> Destination:
        output = options.get("output")
        output = None if output is None else urls.concealed(os.fspath(output))
        return cls(output, options.get("name"), bool(options.get("replace")))

    @property
    def outputs(self) -> Mapping[str, str]:
        return self.files or ({} if self.output is None else {"": self.output})

    def overruled(self, output: str | None, name: str | None, may_replace: bool) -> Destination:
        """Returns the destination for a later command that has these options."""
        output = self.folder if output is None else output
        if name is None and not may_replace:
            return replace(self, output=output)
        return Destination(output, self.name if name is None else name, may_replace, filters=self.filters)

    def __str__(self) -> str:
        result = self.name and f"the result {self.name}{' (named automatically)' if self.stem else ''}"
        return " and ".join(filter(None, [result, *map(urls.shown, self.outputs.values())]))

    def check(self) -> None:
        """Raises UsageError unless each output can be written. Changes nothing."""
        for output in self.outputs.values():
            if is_folder(output) and not self.is_table:
                raise UsageError(f"{urls.shown(output)} names a folder, and this command writes one file; name a file")
            if not is_folder(output) or urls.is_url(output):
                check_target(output + SUCCESS if is_folder(output) else output, self.is_table)
            if is_folder(output):
                self.parts[output] = PartsFolder.at(output).check()

    @contextmanager
    def held(self, kind: Any) -> Iterator[Destination]:
        """Checks the outputs, and holds the name for a `Kind` until the block ends. Gives a copy with `results`."""
        self = replace(self, is_table=kind.is_table)
        self.check()
        if self.may_replace and self.name is None and self.stem is None:
            raise UsageError("\0--replace\0 replaces a stored result; name it with \0--name\0")
        folder = PartsFolder.locate(self.output) + "/" if self.output and is_folder(self.output) else None
        with ExitStack() as stack:
            is_stored = self.name is not None or self.stem is not None
            yield replace(self._reserved(stack, kind) if is_stored else self, folder=folder)

    def guard(self, inputs: Inputs, *, just_found: bool = False) -> None:
        """Raises if an output is a file that the job reads, or if an input is missing and rows would be replaced.

        If the inputs were `just_found`, their stamps spare a look at each.
        """
        for output in self.outputs.values():
            files = self._replaced_by(output)
            numbers = {_number(file): file for file in files}
            if any(_is_among(path, numbers) for path in inputs.named if files):
                raise UsageError(f"{urls.shown(output)} is both an input and the output; choose another output")
            names = set(map(os.path.basename, files))  # some file systems make up new inode numbers
            for source in inputs.found.sources if files else ():
                may_be = source.stamp[0] in numbers or urls.shown(source.path).rpartition("/")[2] in names
                if (may_be or not just_found) and _is_among(source.path, numbers):
                    raise _among_inputs(output, source)
        self.keep_rows(inputs.missing)

    def _replaced_by(self, output: str) -> list[str]:
        if is_folder(output):
            folder = PartsFolder.at(output)
            return [f"{folder.location}/{name}" for name in self.parts.get(output) or folder.check()]
        return [] if replaced_size(output) is None else [urls.shown(output)]

    def keep_rows(self, missing: Sequence[str]) -> None:
        """Raises InputMissing if rows would be replaced though an input is `missing`, as after a failed mount."""
        if not missing:
            return
        self.parts.clear()  # another job may have written there since
        stored = (name for name, result in self.results.items() if result.writer.holds_rows())
        kept = {f"the result {name}": "name\0, or `cluster rm` it\0" for name in stored}
        written = (each for each in self.outputs.values() if any(map(holds_rows, self._replaced_by(each))))
        kept |= dict.fromkeys(map(urls.shown, written), "output, or remove it")
        for place, way_out in kept.items():
            more = f", and {len(missing) - 1:,} more inputs are missing or empty" if len(missing) > 1 else ""
            raise InputMissing(
                f"{missing[0]}{more}, so {place} is left as it is; correct the input, or choose another {way_out}"
            )

    def spare(self) -> Destination:
        """Returns new places beside these, for finished work that may not replace their rows."""
        files = {table: _hidden_beside(output) for table, output in self.outputs.items()}
        return Destination(stem=self.name and f"{self.name[:40]}-partial", files=files)

    def _reserved(self, stack: ExitStack, kind: Any) -> Destination:
        from cluster.results.reserving import reserve

        def hold(name: str) -> Destination:
            with ExitStack() as undo:
                held = {}
                for each, rule in kind.results_for(checked_name(name)).items():
                    reserving = reserve(each, rule, kind.reading.by, replace=may_replace, memory=kind.sizing.memory)
                    held[each] = undo.enter_context(reserving)
                    if may_replace and self.replaced and version_of(each) not in (None, self.replaced[each]):
                        raise NameTaken(
                            f"the result {each} was stored after this job was submitted; "
                            "give another name with \0--name\0, or add \0--replace\0 to overwrite it"
                        )
                stack.push(undo.pop_all())
            versions = self.replaced or {each: version_of(each) for each in held}
            return replace(self, name=name, replaced=versions, results=held)

        may_replace = self.may_replace and not self.stem
        for number in count(1) if self.stem else ():
            name = f"{self.stem}-{number}" if number > 1 else f"{self.stem}"
            if not any(folder_of(each).exists() for each in {name, *kind.results_for(name)}):
                with suppress(NameTaken):  # another command took it just now
                    return hold(name)
        return hold(self.name or "")


def write_output(
    batches: Iterable[pa.RecordBatch], schema: pa.Schema, output: str, *, header: bool = False, whole: bool = True
) -> list[str]:
    """Writes rows that this process holds to a file, or to a folder as one part. Returns notes for the user."""
    if not is_folder(output):
        return write_file(batches, schema, output, header=header)
    with Spool() as spool:
        folder = spool.open_drafts(output)
        folder.publish([folder.write(batches, schema)], whole=whole)
    return []


def checked_output(options: Mapping[str, Any], selections: Iterable[Selection], is_table: bool = True) -> str | None:
    """Returns the `-o` of a command that reads stored results. Their files, and those counted, are its inputs."""
    (destination := replace(Destination.of(options), is_table=is_table)).check()
    if destination.output and destination._replaced_by(destination.output):
        inputs, stopwords = Inputs(), options.get("stopwords")
        inputs.protect([os.fspath(stopwords)] if isinstance(stopwords, str | os.PathLike) else [])
        for snapshot in (one.snapshot for chosen in selections for one in chosen.results):
            inputs.protect([*map(str, folder_of(snapshot.name).iterdir()), *snapshot.input_paths()])
            inputs.missing += [] if snapshot.catalogue.distinct else [f"the result {snapshot.name} is empty"]
        destination.guard(inputs)
    return destination.output


def _is_among(path: str, files: Mapping[int | str | None, str]) -> bool:
    """Says whether a path leads, by any name or link, to one of some files, which are listed by their `_number`."""
    number = _number(path)
    return number in files and (urls.is_url(path) or same_file(files[number], path))


def _number(path: str) -> int | str | None:
    """Returns what two names of one file have in common: its inode, or its URL."""
    with suppress(OSError, ValueError):
        return urls.shown(path) if urls.is_url(path) else os.stat(path).st_ino
    return None


def _among_inputs(output: str, source: Source) -> UsageError:
    name = os.path.dirname(source.name) if is_folder(output) else source.name
    anchor = "" if name.startswith("/") or urls.is_url(name) else "./"
    leave_out = (
        "" if source.named else f", or leave it out with \0--exclude {shlex.quote(anchor + glob.escape(name))}\0"
    )
    return UsageError(f"{urls.shown(output)} is among the input files; choose another output{leave_out}")


def _hidden_beside(output: str) -> str:
    # Hidden, so that no count of the folder reads it.
    folder, name = os.path.split(output.rstrip("/"))
    hidden = os.path.join(folder, f".partial-{os.urandom(3).hex()}-{name}")
    return f"{hidden}/" if is_folder(output) else hidden
