"""Checks the keys and values of a TOML table, and names the key of any mistake."""

from __future__ import annotations

import difflib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

from cluster.arguments import as_written, options_in, reworded
from cluster.errors import UsageError
from cluster.options import Settings, Size, Sizes
from cluster.results.folders import checked_name

Built = TypeVar("Built", bound=Settings)


class TomlType(NamedTuple):
    """A type of TOML value: what a message calls it, and its test."""

    called: str
    fits: Callable[[Any], bool]


TEXT: TomlType = TomlType("text in quotes", lambda value: isinstance(value, str) and "\0" not in value)
FLAG = TomlType("true or false", lambda value: isinstance(value, bool))
NUMBER = TomlType("a number", lambda value: type(value) in (int, float))
WHOLE = TomlType("a whole number", lambda value: type(value) is int)
SIZE = TomlType('a size, such as "64M"', lambda value: type(value) in (int, str))
SIZES = TomlType('a whole number, or a range such as "1-5"', SIZE.fits)
LIST = TomlType('a list, such as ["a", "b"]', lambda value: isinstance(value, list) and all(map(TEXT.fits, value)))
TEXTS = TomlType("text in quotes, or a list of such", lambda value: TEXT.fits(value) or LIST.fits(value))
TABLE = TomlType("a table", lambda value: isinstance(value, dict))


def types_of(group: Any) -> dict[str, TomlType]:
    """Returns the type that cluster.toml takes for each option of a group."""
    by_type = {bool: FLAG, Size: SIZE, Sizes: SIZES}
    return {
        name: TEXTS if option.repeated else WHOLE if option.is_number else by_type.get(option.type, TEXT)
        for name, option in options_in(group).items()
    }


class TomlTable(dict[str, Any]):
    """A TOML table whose keys are known and whose values are of the right kinds."""

    def __init__(self, prefix: str, values: Any, kinds: Mapping[str, TomlType]) -> None:
        if not isinstance(values, dict):
            raise UsageError(f"{prefix[:-1]} must be a table, under a line such as [{prefix[:-1]}]")
        super().__init__(values)
        self.prefix = prefix
        for key, value in values.items():
            if key not in kinds:
                alike = difflib.get_close_matches(key, kinds, 1)
                advice = f"did you mean {alike[0]}?" if alike else f"the keys here are {', '.join(kinds)}"
                raise UsageError(f"{prefix}{key} is unknown; {advice}")
            if not kinds[key].fits(value):
                raise UsageError(f"{prefix}{key} must be {kinds[key].called}, not {value!r}")

    @contextmanager
    def blaming(self, key: str) -> Iterator[None]:
        """Puts the key in the message of a check that was written for the command line."""
        try:
            yield
        except UsageError as error:
            raise UsageError(f"{self.prefix}{key}: {reworded(as_written(error), toml=True)}") from None

    def settings(self, cls: type[Built]) -> Built:
        """Builds settings from the table. Its keys are added one at a time, to find the one that is at fault."""
        options: dict[str, Any] = {}
        for key, value in self.items():
            with self.blaming(key):
                cls.of(options := options | {key: value})
        return cls.of(options)

    def tables(self, key: str, kinds: Mapping[str, TomlType]) -> dict[str, TomlTable]:
        for name in self.get(key, {}):
            with self.blaming(f"{key}.{name}"):
                if checked_name(name) != name:
                    raise UsageError("write the name with composed letters (NFC)")
        return {name: TomlTable(f"{key}.{name}.", values, kinds) for name, values in self.get(key, {}).items()}
