"""Edits the pipeline in cluster.toml, keeping its comments. A running watcher follows the file."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from cluster.arguments import checked
from cluster.errors import ClusterError, UsageError
from cluster.inputs import naming
from cluster.options import Reading, Rule, describe
from cluster.options.tokenizer_file import TokenizerFile
from cluster.options.values import parse_sizes
from cluster.results import disk as storage
from cluster.results.catalogue import read_catalogue
from cluster.results.folders import NameTaken, checked_name, folder_of
from cluster.watch.pipeline import INTERVAL, InputSpec, Pipeline, parse, pipeline_file, read_text, watchable

Folder = str | os.PathLike[str]
Folders = Folder | Iterable[Folder]

Globs = Sequence[str]
LOCK_TIMEOUT = 10.0  # seconds to wait for another command's edit

_NEW_FILE = f"""\
# The pipeline of `cluster watch`, which follows edits while it runs.
interval = {INTERVAL}  # seconds between scans
disks = []  # inputs that name the same disk read one file at a time
# split_size = "64M"  # input per task
"""


@checked
def add_input(
    name: str,
    folders: Folders = (),
    *,
    disk: str | None = None,
    include: Sequence[str] = (),
    exclude: Sequence[str] = (),
    reading: Reading | None = None,
    counters: Sequence[str] = (),
) -> None:
    """Adds an input. Relative folders start at the working folder, and their files are named that way."""
    name = checked_name(name)
    with edited() as edit:
        if name in edit.pipeline.inputs:
            raise UsageError(f"an input named {name} exists; choose another name, or add a folder to it")
        edit.set_input(name, folders, disk, include, exclude, reading or Reading())
        for counter in counters:
            edit.link(name, counter)


@checked
def change_input(
    name: str,
    *,
    disk: str | None = None,
    include: Sequence[str] = (),
    exclude: Sequence[str] = (),
    reading: Reading | None = None,
) -> None:
    """Gives an input these options in place of all that it had. Its folders and links stay."""
    with edited() as edit:
        edit.set_options(edit.known("input", name), disk, include, exclude, reading or Reading())


@checked
def remove_input(name: str) -> None:
    """Removes an input. Its files leave the results, but for those of counters that have no other folder."""
    with edited() as edit:
        del edit.document["inputs"][edit.known("input", name)]


@checked
def add_folder(name: str, folder: Folder) -> None:
    with edited() as edit:
        name = edit.known("input", name)
        spec, path = edit.pipeline.inputs[name], _existing(folder)
        if _place_of(spec, folder) is None:
            edit.input(name)["folders"].append(path if spec.base == os.getcwd() else os.path.abspath(path))


@checked
def remove_folder(name: str, folder: Folder) -> None:
    """Removes a folder from an input. Its files leave the results, but for those of counters that have no other."""
    with edited() as edit:
        name = edit.known("input", name)
        spec = edit.pipeline.inputs[name]
        place = _place_of(spec, folder)
        if place is None:
            raise UsageError(f"{name} has no folder {_absolute(folder)}; it has {', '.join(spec.paths) or 'none'}")
        del edit.input(name)["folders"][place]


@checked
def add_counter(name: str, rule: Rule | None = None, *, sizes: range | None = None, inputs: Sequence[str] = ()) -> None:
    """Adds a counter, which owns the result `name`. It goes on with one left by a counter of the same rule.

    `sizes` stands for a range of --ngram, in place of the rule's window. The results are then NAME-1, NAME-2 and so on.
    """
    name, rule = checked_name(name), rule or Rule()
    with edited() as edit:
        if edit.pipeline.named(name):
            raise UsageError(f"a counter named {name} exists; choose another name, or remove it first")
        for each, own_rule in rule.by_name(name, sizes).items():
            require_own_result(each, own_rule, f"\0, or `cluster rm {each}`\0")
        edit.set_counter(name, rule, sizes)
        for source in inputs:
            edit.link(source, name)


@checked
def remove_counter(name: str) -> None:
    """Unlinks a counter from every input, and removes it. Its result stays."""
    with edited() as edit:
        name = edit.known("counter", name)
        for source in edit.pipeline.inputs:
            edit.unlink(source, name)
        del edit.document["counters"][name]


@checked
def link(source: str, counter: str) -> None:
    with edited() as edit:
        edit.link(source, counter)


@checked
def unlink(source: str, counter: str) -> None:
    """Unlinks an input from a counter. Its files leave the result, unless it was the counter's last input."""
    with edited() as edit:
        if not edit.unlink(source, counter):
            raise UsageError(f"{source} is not linked to {counter}\0; `cluster pipeline show` lists the links\0")


@checked
def pause(name: str) -> None:
    """Stops scanning and reading an input. Its files keep their counts."""
    with edited() as edit:
        edit.input(name)["paused"] = True


@checked
def resume(name: str) -> None:
    """Ends an input's pause, and has it scanned at once."""
    with edited() as edit:
        edit.input(name).pop("paused", None)


def require_own_result(name: str, rule: Rule | None, way_out: str) -> None:
    """Refuses a result that a counter may not take over: one that no counter made, or of another `rule`."""
    stored = read_catalogue(folder_of(name))
    if stored and stored.origin != "watch":
        raise NameTaken(f"a result named {name} was stored by {stored.origin}; choose another name{way_out}")
    if stored and rule and not stored.counted_by(rule, stored.rule_version):
        raise NameTaken(f"{name} was counted as {describe(stored.rule)}; give those options again{way_out}")


class _Edit:
    def __init__(self, content: str) -> None:
        import tomlkit

        self.pipeline: Pipeline = parse(content)  # as it was before the edit
        self.document: Any = tomlkit.parse(content or _NEW_FILE)

    def known(self, kind: str, name: str) -> str:
        names = self.document.get(f"{kind}s", {})
        name = checked_name(name)
        if kind == "counter" and name not in names and name in self.pipeline.counters:
            name = self.pipeline.counters[name].range_name or name  # a range is edited as a whole
        if name not in names:
            way_out = f"; there are {', '.join(names)}" if names else f"\0; `cluster pipeline add-{kind}` makes one\0"
            raise UsageError(f"no {kind} is named {name}{way_out}")
        return name

    def input(self, name: str) -> Any:
        name = self.known("input", name)
        return self.document["inputs"][name]

    def link(self, source: str, counter: str) -> None:
        if (counter := self.known("counter", counter)) not in self.input(source).setdefault("counters", []):
            self.input(source)["counters"].append(counter)

    def unlink(self, source: str, counter: str) -> bool:
        counter, table = self.known("counter", counter), self.input(source)
        was_linked = counter in (linked := table.get("counters", ()))
        while counter in linked:
            linked.remove(counter)
        return was_linked

    def set_input(
        self, name: str, folders: Folders, disk: str | None, include: Globs, exclude: Globs, reading: Reading
    ) -> None:
        before = self.pipeline.inputs.get(name)
        # A folder that was watched before may be on a disk that is away; a new one that is missing is a typing mistake.
        watched = before.paths if before else []
        paths = [
            naming.tidy(os.fspath(folder)) if _absolute(folder) in watched else _existing(folder)
            for folder in ([folders] if isinstance(folders, str | os.PathLike) else folders)
        ]
        base = None if all(map(os.path.isabs, paths)) else os.getcwd()
        self._set("inputs", name, {"folders": list(dict.fromkeys(paths)), "base": base})
        self.set_options(name, disk, include, exclude, reading)

    def set_options(self, name: str, disk: str | None, include: Globs, exclude: Globs, reading: Reading) -> None:
        values = {"disk": disk, "include": list(include) or None, "exclude": list(exclude) or None}
        self._set("inputs", name, values | reading.as_options() | {"by": None})
        if disk is not None and disk not in self.pipeline.disks:
            self.document["disks"] = [*self.pipeline.disks, disk]

    def set_counter(self, name: str, rule: Rule, sizes: range | None, own_watch: bool | None = None) -> None:
        if isinstance(rule.tokenizer, TokenizerFile):
            rule.tokenizer.keep()
        values = rule.as_options()
        if sizes is not None:
            parse_sizes(sizes)
            values["ngram"] = f"{sizes[0]}-{sizes[-1]}"
        self._set("counters", name, {**values, "own_watch": own_watch})

    def _set(self, section: str, name: str, values: Mapping[str, Any]) -> None:
        """Sets the keys of an input or a counter. None removes a key."""
        import tomlkit

        self.document.setdefault(section, tomlkit.table(is_super_table=True))
        self.document[section].setdefault(name, {})
        table = self.document[section][name]
        for key, value in values.items():
            if value is None:
                table.pop(key, None)
            else:
                table[key] = value


@contextmanager
def edited() -> Iterator[_Edit]:
    """Locks cluster.toml for an edit, and saves it if the block ends well and leaves it valid."""
    path = pipeline_file()
    with storage.explained(f"write {path}"):
        lock = storage.Lock.take(path.with_suffix(".toml.lock"), LOCK_TIMEOUT)
        if lock is None:
            raise ClusterError(f"another command has been editing {path} for {LOCK_TIMEOUT:.0f} s; stop it")
        try:
            edit = _Edit(read_text())
            yield edit
            content = edit.document.as_string()
            parse(content)
            storage.replace_text(path.resolve(), content)
        except UnicodeError:
            raise UsageError(f"{path} can hold only names that are UTF-8; watch a link to that folder") from None
        finally:
            lock.release()


def _existing(folder: Folder) -> str:
    if not os.path.isdir(path := watchable(folder)) and not os.path.isfile(path):
        cause = "a pipe or a device can't be watched" if os.path.exists(path) else "no such folder"
        raise UsageError(f"{naming.printable(path)}: {cause}; check the path, or make the folder first")
    return naming.tidy(path)


def _place_of(spec: InputSpec, folder: Folder) -> int | None:
    """Finds a folder's place in an input's list, as seen from here or else as it is spelled in the list."""
    if _absolute(folder) in spec.paths:
        return spec.paths.index(_absolute(folder))
    spelled = naming.tidy(os.path.expanduser(folder))
    return spec.folders.index(spelled) if spelled in spec.folders and not os.path.exists(spelled) else None


def _absolute(folder: Folder) -> str:
    return os.path.abspath(os.path.expanduser(folder))
