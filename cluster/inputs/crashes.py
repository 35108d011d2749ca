"""Keeps a reader's or a library's unforeseen error to the one file that caused it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from cluster.errors import ClusterError, Unreadable

if TYPE_CHECKING:
    from cluster.inputs.open_piece import OpenPiece


@contextmanager
def crash_refused(piece: OpenPiece) -> Iterator[None]:
    """Turns any error but our own into a refusal. Put it around reading only, never around counting or sending."""
    try:
        yield
    except ClusterError:
        raise
    except Exception as error:
        raise refusal_for(piece.format.name, error) from error


def refusal_for(format: str, error: BaseException) -> Unreadable:
    cause = ": ".join(filter(None, [type(error).__name__, str(error).partition("\n")[0][:100]]))
    return Unreadable(f"reading it as {format} failed ({cause}); save it again, or leave it out with \0--exclude\0")
