"""Checks the keys and values of a TOML table, and names the key of any mistake."""

from __future__ import annotations

import difflib
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

from cluster.errors import UsageError
from cluster.options import Reading, Rule
from cluster.results.folders import checked_name

Options = TypeVar("Options", Rule, Reading)


class Kind(NamedTuple):
    called: str
    fits: Callable[[Any], bool]


TEXT: Kind = Kind("text in quotes", lambda value: isinstance(value, str) and "\0" not in value)
FLAG = Kind("true or false", lambda value: isinstance(value, bool))
NUMBER = Kind("a number", lambda value: type(value) in (int, float))
WHOLE = Kind("a whole number", lambda value: type(value) is int)
SIZE = Kind('a size, such as "64M"', lambda value: type(value) in (int, str))
LIST = Kind('a list, such as ["a", "b"]', lambda value: isinstance(value, list) and all(map(TEXT.fits, value)))
TEXTS = Kind("text in quotes, or a list of such", lambda value: TEXT.fits(value) or LIST.fits(value))
TABLE = Kind("a table", lambda value: isinstance(value, dict))


class Table(dict[str, Any]):
    """A TOML table whose keys are known and whose values are of the right kinds."""

    def __init__(self, prefix: str, values: Any, kinds: Mapping[str, Kind]) -> None:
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
            message = re.sub(r"--([a-z-]+)", lambda option: option[1].replace("-", "_"), str(error))
            raise UsageError(f"{self.prefix}{key}: {message}") from None

    def applied(self, options: Options, keys: Mapping[str, Kind]) -> Options:
        for key in keys.keys() & self.keys():
            with self.blaming(key):
                options = replace(options, **{key: self[key]})
        return options

    def tables(self, key: str, kinds: Mapping[str, Kind]) -> dict[str, Table]:
        for name in self.get(key, {}):
            with self.blaming(f"{key}.{name}"):
                if checked_name(name) != name:
                    raise UsageError("write the name with composed letters (NFC)")
        return {name: Table(f"{key}.{name}.", values, kinds) for name, values in self.get(key, {}).items()}
