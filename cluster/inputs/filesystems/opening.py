"""Opens a source with this process's own access, wherever it is."""

from __future__ import annotations

from cluster.inputs.filesystems import memory
from cluster.inputs.filesystems.growing import open_here
from cluster.inputs.filesystems.urls import is_url
from cluster.model import OpenFile, Source


def open_source(source: Source) -> OpenFile:
    if source.path.startswith(memory.SCHEME):
        return memory.MemoryFile()
    if not is_url(source.path):
        return open_here(source)
    from cluster.inputs.filesystems.read_ahead import RemoteFile

    return RemoteFile(source)
