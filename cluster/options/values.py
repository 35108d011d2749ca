"""Parses and checks the values that users give for options."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any, ClassVar, Self

from cluster.arguments import OPTIONS
from cluster.errors import UsageError

Repeated = str | Sequence[str] | None
Size = int | str | None
Sizes = int | str | range | None  # one size, or several as "1-5" or range(1, 6)
File = str | os.PathLike[str] | None


class Settings:
    """The base of the dataclasses that hold options' values. It checks each value against its option's declaration."""

    __dataclass_fields__: ClassVar[dict[str, Any]]

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> Self:
        """Builds the settings from options as users give them. None is the default, and other options are ignored."""
        return cls(**{name: options[name] for name in cls.__dataclass_fields__ if options.get(name) is not None})

    def as_options(self) -> dict[str, Any]:
        """Returns the options that ask for these settings, with None for each that is at its default."""
        values = vars(self)
        return {each.name: None if values[each.name] == each.default else values[each.name] for each in fields(self)}

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if name in OPTIONS and value is not None and not isinstance(value, bool):
                object.__setattr__(self, name, checked_value(name, value))


def checked_value(name: str, value: Any) -> Any:
    """Returns an option's value as the engine takes it: a size in bytes, a repeatable option as a tuple."""
    option = OPTIONS[name]
    flag = f"\0{option.short or option.flag}\0"
    if option.type == Size:
        value = parse_size(flag, value)
    if option.repeated:
        value = (value,) if isinstance(value, str) else tuple(dict.fromkeys(value))
    items = value if option.repeated else [value]
    if option.per_file:
        items = unscoped(flag, items)
    for item in items:
        if option.choices:
            require_choice(flag, item, option.choices)
        if option.range:
            require_range(flag, item, *option.range)
    return value


def groupings_of(by: Repeated) -> tuple[str, ...]:
    return () if by is None else checked_value("by", by)


def split_scope(item: str) -> tuple[str | None, str]:
    """Returns the glob and the value of GLOB=VALUE. The value itself may be an equals sign."""
    scope, _, value = item[:-1].rpartition("=")
    return (scope, value + item[-1:]) if scope else (None, item)


def unscoped(flag: str, items: Sequence[str]) -> list[str]:
    values = dict(map(split_scope, items))
    # A glob is sent to the server, and could not match, since a file's name holds neither.
    if any(re.match(r"\w+://([^/]*:.*@|.*\?.*=)", scope or "") for scope in values):
        raise UsageError(f"{flag} takes a URL without its login and query; leave them out here")
    if len(values) < len(items):
        raise UsageError(f"{flag} is given twice for the same files; give it once, or as {flag} GLOB=VALUE")
    return list(values.values())


def separator_byte(separator: str) -> bytes:
    separator = "\t" if separator.lower() in ("tab", "\\t") else separator
    if len(separator) != 1 or not separator.isascii() or separator in '"\r\n\0':
        raise UsageError(f"\0--separator\0 takes one ASCII character or `tab`, not {separator!r}")
    return separator.encode()


def require_choice(option: str, value: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise UsageError(f"{option} must be one of {', '.join(choices)}, not {value!r}")


def require_regex(option: str, pattern: str) -> None:
    import regex

    try:
        regex.compile(pattern)
    except regex.error as error:
        raise UsageError(f"{option} is not a regular expression: {error}") from None


def require_range(option: str, value: int, least: int, most: int = 2**63 - 1) -> None:
    if not isinstance(value, int) or value < least:
        raise UsageError(f"{option} must be a whole number, {least} or more, not {value!r}")
    if value > most:
        raise UsageError(f"{option} can be {most:,} at most, not {value:,}")


def parse_sizes(given: Sizes) -> int | range | None:
    """Returns what --ngram was given: one size, which is left for the rule to check, or a range of them."""
    if isinstance(given, str):
        if not (match := re.fullmatch(r"(\d{1,18})(?:-(\d{1,18}))?", given.strip())):
            raise UsageError(f"\0--ngram\0 must be a whole number, or a range such as 1-5, not {given!r}")
        given = range(int(match[1]), int(match[2]) + 1) if match[2] else int(match[1])
    if isinstance(given, range):
        if not given or given.step != 1:
            raise UsageError("\0--ngram\0 takes a range from the smallest size to the largest, such as 1-5")
        for size in given[0], given[-1]:
            checked_value("ngram", size)
    return given


def parse_size(option: str, size: int | str) -> int:
    """Returns the bytes of `4096`, `64M`, `1.5GB` or `2GiB`. Units are powers of 1024."""
    if isinstance(size, int):
        return size
    match = re.fullmatch(r"(\d+(?:\.\d+)?)\s*(?:([kmgt])i?)?b?", size.strip().lower())
    if not match:
        raise UsageError(f"{option} takes a size such as 500K, 64M or 2G, not {size!r}")
    return int(float(match[1]) * 1024 ** " kmgt".index(match[2] or " "))
