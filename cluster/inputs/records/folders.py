"""What a file's path alone says for --by and --where. It is light on imports, unless a folder gives fields."""

from __future__ import annotations

from cluster.options import Reading


def ruled_out_by(name: str, reading: Reading) -> set[str]:
    """Returns the fields for which a file's folders, such as `lang=en`, fail --where. Its own fields outrank them."""
    if not (reading.where and "=" in name):
        return set()
    from cluster.inputs.records.criteria import Criteria

    return Criteria(name, reading).ruled_out_by()


def file_group(name: str, reading: Reading) -> str | None:
    """Returns the group of a file that has no records, or None without --by. Raises Unreadable."""
    if reading.by in ((), ("file",)):
        return name if reading.by else None
    from cluster.inputs.records.criteria import Criteria

    return Criteria(name, reading).group_of_file()
