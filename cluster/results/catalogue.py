"""The catalogue records how a stored result was counted and which files hold it. This module does not import Arrow."""

from __future__ import annotations

import errno
import json
import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any, Literal

from cluster import text
from cluster.errors import ClusterError
from cluster.options import Rule
from cluster.options.values import groupings_of
from cluster.results.folders import CATALOGUE

# Raise this only when older versions would misread a result. They ignore keys that they don't know.
FORMAT = 3  # a result that format 2 can describe is still written in that

_WAYS_OUT = {
    errno.EMFILE: "raise the limit with `ulimit -n`",
    errno.ENFILE: "try again when fewer programs run",
    errno.ENOMEM: "free some memory, or raise its limit",
    errno.EACCES: "make its files readable",
}


class Damaged(ClusterError):
    def __init__(self, name: str, cause: object) -> None:
        super().__init__(
            f"the result {name} is damaged ({cause}); count it again with \0--replace\0\0, or `cluster rm` it\0"
        )


@dataclass(frozen=True)
class Catalogue:
    """A description of one version of a result. The fields are the keys of catalogue.json."""

    rule: Rule
    rule_version: str
    by: str | tuple[str, ...] | None  # a tuple only for several
    origin: Literal["submit", "sum", "watch"]
    updated: float = 0.0  # seconds since 1970
    files: int = 0
    input_bytes: int = 0
    tokens: int = 0
    distinct: int = 0
    refused_files: int = 0
    ranking: str | None = None  # this and the rest name Parquet files in the result's folder
    changes: str | None = None
    # Cancelled and added, for each row group of the ranking.
    changed_rows: tuple[Sequence[int], ...] = field(default=(), hash=False)
    index: str | None = None
    tables: tuple[str, ...] = ()
    sources: str | None = None
    refusals: str | None = None
    inputs: str | None = None
    overlaps: bool = False  # some document is in several groups, so theirs can't be added
    readings: tuple[dict[str, Any], ...] = field(default=(), hash=False)  # the options that `inputs` were read with

    def __post_init__(self) -> None:
        names = self.groupings
        object.__setattr__(self, "by", names if len(names) > 1 else next(iter(names), None))

    @property
    def groupings(self) -> tuple[str, ...]:
        """Each --by that it was counted with."""
        return groupings_of(self.by)

    def has_documents(self, grouped: bool) -> bool:
        """Says whether the groups' tables, or else the total, have the column `documents`."""
        return self.rule.documents and (grouped or not self.overlaps)

    def data_files(self) -> list[str]:
        names = self.ranking, self.changes, self.index, *self.tables, self.sources, self.refusals, self.inputs
        return list(filter(None, names))

    def to_json(self, **more: Any) -> str:
        record = {"format": FORMAT if self.rule.is_pieces or self.rule.language else 2, **asdict(self), **more}
        if not self.rule.language:  # a reader of format 2 takes an unknown key of the rule for damage
            del record["rule"]["language"]
        return json.dumps(record, indent=1) + "\n"

    @classmethod
    def from_json(cls, name: str, content: bytes) -> Catalogue:
        try:
            record = json.loads(content)
            if record["format"] > FORMAT:
                raise ClusterError(f"the result {name} has format {record['format']}; upgrade cluster to read it")
            known = {each.name: record[each.name] for each in fields(cls) if each.name in record}
            lists: Any = {name: tuple(value) for name, value in known.items() if isinstance(value, list)}
            return cls(**known | lists | {"rule": Rule(**known["rule"])})
        except (ValueError, KeyError, TypeError) as error:
            raise Damaged(name, f"{CATALOGUE}: {error}") from None

    def has_current_rule(self) -> bool:
        return self.rule_version == text.rule_version(self.rule)

    def counted_by(self, rule: Rule, rule_version: str) -> bool:
        return self.rule.normalized() == rule.normalized() and self.rule_version == rule_version


def read_catalogue(folder: Path) -> Catalogue | None:
    try:
        return Catalogue.from_json(folder.name, (folder / CATALOGUE).read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise unreadable(folder, error.errno) from None


def unreadable(folder: Path, number: int | None) -> ClusterError:
    """Returns the error for a result that may be sound, but that the system won't let us read. `number` is an errno."""
    number = number or errno.EIO
    way_out = _WAYS_OUT.get(number, "check its disk, and try again")
    return ClusterError(f"can't read the result {folder.name} in {folder.parent}: {os.strerror(number)}; {way_out}")
