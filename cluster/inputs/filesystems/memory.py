"""A file system whose files are Arrow tables in this process's memory. Only tasks on its own threads can read them."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

from cluster.model import Source

if TYPE_CHECKING:
    import pyarrow as pa

SCHEME = "memory:"
SPOOLED = ".from-python.parquet"  # the ending of a table that went to disk instead

_tables: WeakValueDictionary[str, pa.Table] = WeakValueDictionary()


def source_of(table: pa.Table, name: str, size: int) -> Source:
    """Lists a table as a file of `size` bytes, for as long as the caller keeps the table."""
    _tables[path := SCHEME + os.urandom(8).hex()] = table
    return Source(name, path, size, (), named=True)


def table_of(source: Source) -> pa.Table:
    return _tables[source.path]


def is_from_python(source: Source) -> bool:
    return source.path.startswith(SCHEME) or source.path.endswith(SPOOLED)


class MemoryFile:
    """The OpenFile of such a table. It has no bytes, since its reader takes the table itself."""

    def read_at(self, offset: int, length: int) -> bytes:
        return b""

    def close(self) -> None:
        pass
