"""Names the forms' fields, and reads values from a form or an address. The API checks what they mean."""

from __future__ import annotations

import os
import stat
from contextlib import suppress
from typing import Any

from starlette.datastructures import QueryParams

from cluster.arguments import options_in, wording
from cluster.config import MIB
from cluster.errors import UsageError
from cluster.inputs.filesystems.urls import is_url
from cluster.messages import Message
from cluster.options import InputOptions, KeyFilterOptions, RuleOptions, SizingOptions
from cluster.output import harmless

LARGEST_STOPWORDS = 16 * MIB

# The label of each option that a form has. Messages name the label where the command line would name the flag.
LABELS = {
    name: name.replace("_", " ").capitalize()
    for group in (RuleOptions, InputOptions, SizingOptions)
    for name in options_in(group)
} | {
    "count": "What to count",
    "ngram": "How many in a row",
    "bag": "Any order",
    "by": "Group by",
    "documents": "Count documents",
    "stopwords": "Stop words",
    "match": "Key matches",
    "min_count": "Least count",
    "min_documents": "Least documents",
    "maps": "Map tasks",
    "reducers": "Reduce tasks",
    "name": "Store as",
    "replace": "Replace",
    "workers": "Local workers",
    "span": "Span",
    "collocates": "Span",
    "least": "Least count",
}


def _labelled(name: str, value: object) -> str:
    label = LABELS.get(name) or name.replace("_", " ").capitalize().strip()
    return f"“{label}”" if value is None or value is True else f"“{label}” as “{value}”"


_of_option = wording(_labelled)
# Advice is left out unless a form has the fields to follow it.
_of_clause = wording(lambda name, value: _labelled(name, value) if name in LABELS else None, has_commands=False)


def message(text: object) -> str:
    """Returns a message of the API as a page shows it."""
    return harmless(Message(text, lambda term: (_of_option if term.startswith("-") else _of_clause)(term)))


class Fields(QueryParams):
    def text(self, name: str) -> str | None:
        return self.get(name, "").strip() or None

    def needed(self, name: str, asking: str) -> str:
        if (text := self.text(name)) is None:
            raise UsageError(asking)
        return text

    def lines(self, name: str) -> list[str]:
        return [line.strip() for value in self.getlist(name) for line in value.split("\n") if line.strip()]

    def number(self, name: str) -> int | None:
        if (text := self.text(name)) is None:
            return None
        if not (text.isdecimal() and len(text) < 19):
            raise UsageError(f"“{LABELS.get(name, name)}” must be a whole number, not {text!r}")
        return int(text)

    def typed_filters(self) -> dict[str, str]:
        """Returns the options that leave keys out, where they are given, as they were typed."""
        return {name: self[name] for name in KeyFilterOptions.__annotations__ if self.text(name)}

    def filters(self) -> dict[str, Any]:
        read = {"stopwords": lambda _: self.stopwords(), "match": self.get}
        return {name: read.get(name, self.number)(name) for name in self.typed_filters()}

    def stopwords(self) -> str | None:
        """Returns a language or a file. Any link can set this, so it must not name a URL, a device or a pipe."""
        if (text := self.text("stopwords")) is None:
            return None
        if is_url(text):
            raise UsageError("\0--stopwords\0 takes no URL here; save the list on the dashboard's machine")
        status = None if os.path.isdir(text) else self._stopwords_file()  # a folder may be named like a language
        if status and (not stat.S_ISREG(status.st_mode) or status.st_size > LARGEST_STOPWORDS):
            raise UsageError(f"\0--stopwords\0 must be an ordinary file of up to {LARGEST_STOPWORDS // MIB} MiB")
        return os.path.expanduser(text)

    def stopwords_version(self) -> object:
        """Returns a value that changes whenever the file of stop words does."""
        return (status := self._stopwords_file()) and (status.st_ino, status.st_size, status.st_ctime_ns)

    def _stopwords_file(self) -> os.stat_result | None:
        with suppress(OSError, ValueError):  # it is a language, or reading it will say what is wrong
            return os.stat(os.path.expanduser(self.text("stopwords") or ""))
        return None

    def options(self, group: Any, but: str = "") -> dict[str, Any]:
        """Returns the values of a group's options, with None for an empty field."""
        values: dict[str, Any] = {}
        for name, option in options_in(group).items():
            if name == but:
                continue
            if option.type is bool:
                values[name] = name in self
            elif option.repeated:
                values[name] = self.lines(name)
            else:
                values[name] = self.number(name) if option.is_number else self.get(name) or None
        return values

    def rule(self) -> dict[str, Any]:
        """Returns the rule's options. A form hides those for words when something else is counted."""
        plain = {"count": (count := self.get("count", "words")), "documents": "documents" in self}
        if count == "chars":
            return plain | {"ngram": self.text("ngram"), "within_lines": "within_lines" in self}
        if count != "words":
            return plain
        window = {"bag": self.number("ngram")} if "bag" in self else {"ngram": self.text("ngram")}
        return self.options(RuleOptions, but="bag") | plain | window
