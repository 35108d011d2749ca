r"""A message as data: its text, its cause and remedy, and the terms in it that each interface words in its own way.

A term stands between two NULs, which no path or command line can hold, so a user's text is never taken for one. It is

- an option, perhaps with a value as a shell takes it: "add \0--count chars\0", or
- a clause that an interface leaves out if it can't be followed there: "it is damaged\0; `cluster rm` it\0".

Marked text is an ordinary string, so it can be put together, and be sent to another process, like any other.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Self

Wording = Callable[[str], str]  # spells a term for one interface

FLAG = r"(?<![^\s(])--?[a-z][a-z-]*(?![\w/=.-])"
_TERM = re.compile(r"\0((?:--?[a-z]|[;:, \n])[^\0]*)\0")
_QUOTED = r"""(?<!\w)(?:`[^`]*`|'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*")"""
_FOR_ONE_FILE = r"""(?:'[^']*'(?:"'"'[^']*')*|[\w@%+=:,./-]+=(?:[\w-]+|,))"""  # GLOB=VALUE, as `shlex.quote` spells it
_PARTS = rf"(?P<option>{FLAG}(?: {_FOR_ONE_FILE})?)|{_QUOTED}|(?P<divider>; )"


class Message(str):
    """A message as an interface words it, by default the command line. It can be worded again for another."""

    marked: str

    def __new__(cls, text: object, wording: Wording = str) -> Self:
        self = super().__new__(cls, _TERM.sub(lambda term: wording(term[1]), marked(text)))
        self.marked = marked(text)
        return self

    def __str__(self) -> Self:
        return self  # so that `str(error)` keeps the marks

    @property
    def cause(self) -> str:
        """What is wrong."""
        return self[: self._divider()]

    @property
    def remedy(self) -> str:
        """The way out, which follows the last "; " that is not in quotes. Empty if there is none."""
        return self[self._divider() + 2 :]

    def _divider(self) -> int:
        return max((part.start() for part in re.finditer(_PARTS, self) if part["divider"]), default=len(self))


def marked(message: object) -> str:
    """Returns a message, or an error's, with its marks: to put it in another message, or in JSON."""
    text = str(message)
    return text.marked if isinstance(text, Message) else text


def with_marks(text: str) -> str:
    """Marks the options in plain text of our own, such as an option's help. What is in quotes stays as it is."""
    return re.sub(_PARTS, lambda part: f"\0{part[0]}\0" if part["option"] else part[0], text)


def from_stored(reason: str) -> Message:
    """Returns a refusal's reason that was stored as plain text. Only the remedy is marked: it quotes a user's text."""
    cause = Message(reason).cause
    return Message(cause + with_marks(reason.removeprefix(cause)))
