"""What a file's path alone says for --by and --where. It is light on imports, unless a folder gives fields."""

from __future__ import annotations

from cluster.model import Source
from cluster.options import Reading


def is_ruled_out(source: Source, reading: Reading) -> bool:
    """Whether folders such as `lang=en` show that --where wants nothing in the file."""
    if not (reading.where and "=" in source.name):
        return False
    from cluster.inputs.records.criteria import Criteria

    return Criteria(source.name, reading).rules_out()


def file_group(name: str, reading: Reading) -> str | None:
    """Returns the group of a file that has no records, or None without --by. Raises Unreadable."""
    if reading.by in ((), ("file",)):
        return name if reading.by else None
    from cluster.inputs.records.criteria import Criteria

    return Criteria(name, reading).group_of_file()
