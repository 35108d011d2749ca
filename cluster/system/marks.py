"""Marks the folders that we make. CLUSTER_HOME may be a folder with the user's own files, which must never be swept."""

from contextlib import suppress
from pathlib import Path

MARK = ".made-by-cluster"  # an empty file, so that a full disk has room for it


def mark(folder: Path) -> None:
    (folder / MARK).touch()


def marked_folders(parent: Path) -> list[Path]:
    """Lists the folders in `parent` that have the mark. Links are not followed."""
    with suppress(OSError):
        return [each.parent for each in parent.glob(f"*/{MARK}") if not each.parent.is_symlink()]
    return []
