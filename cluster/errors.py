"""Every error that a user can meet. Each message names the cause and the way out."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple, Self

from cluster.messages import Message, Wording, marked

if TYPE_CHECKING:
    import pyarrow as pa


class Refusal(NamedTuple("Refusal", [("name", str), ("reason", Message)])):
    """A file that was left out of a job, and why."""

    def __new__(cls, name: str, reason: object, wording: Wording = str) -> Self:
        return super().__new__(cls, name, Message(reason, wording))


class ClusterError(Exception):
    """The root of our errors. Raised in a task, it fails the job at once, with no retry."""

    exit_status = 1

    def __init__(self, message: object = "") -> None:
        super().__init__(Message(message))

    @property
    def cause(self) -> str:
        """What is wrong."""
        return str(self.args[0].cause)

    @property
    def remedy(self) -> str:
        """The way out, or an empty string."""
        return str(self.args[0].remedy)

    def word(self, wording: Wording) -> None:
        """Words the message for the interface that will show it."""
        self.args = (Message(self, wording),)


class UsageError(ClusterError, ValueError):
    """The options or arguments make no sense."""

    exit_status = 2


class ServerError(ClusterError):
    """The Redis server can't be reached or can't be used."""


class ServerLost(ServerError):
    """The server stopped answering."""


class ServerFull(ServerError):
    """The server has no room for the job's partial results."""

    def __init__(self, message: str, excess: float | None = None) -> None:
        super().__init__(message)
        # About how many times too large they are; None if even a small job would not fit.
        self.excess = excess


class ScratchError(ClusterError):
    """The scratch can't be read or written."""


class ScratchUnreachable(ScratchError):
    """The scratch's path or URL does not lead to the job's files from this host."""


class ScratchFull(ScratchError):
    """The scratch has no room for the job's partial results."""


class JobFailed(ClusterError):
    """A job ended without a result."""

    @classmethod
    def after_crash(cls, message: str, traceback: str | None, shown_by: str = "-v") -> JobFailed:
        """The error for a job in which a task may have crashed. Python prints that traceback below the error's own."""
        if not traceback:
            return cls(message)
        error = cls(f"{message}\0\n{shown_by} shows the traceback of the latest crash\0")
        error.add_note(traceback)
        return error


class Unreadable(ClusterError):
    """One file can't be counted whole. The message gives the place and the way out, but not the file's name."""


class FileGrew(Unreadable):
    """A file is longer than when the job was planned. Its tasks run again, on the planned bytes alone."""


class NoResult(ClusterError):
    """A job has nothing that a later command could deliver, so it is not kept."""


class NothingCounted(NoResult):
    """Every file was refused. `value` is what the job gave all the same."""

    def __init__(self, notes: Sequence[str], refusals: Sequence[Refusal], value: object) -> None:
        super().__init__("\n".join(map(marked, notes)))
        self.refusals, self.value = list(refusals), value


class InputMissing(NoResult):
    """An input is missing or empty, so earlier rows were not replaced."""


class MissingField(NoResult):
    """No record of a count has a field that it names."""


class InputRefused(ClusterError):
    """Some files were left out. `table` holds the result for the rest."""

    exit_status = 3

    def __init__(self, refusals: Sequence[Refusal], table: pa.Table) -> None:
        others = f" (and {len(refusals) - 1} more)" if len(refusals) > 1 else ""
        super().__init__(f"refused {refusals[0].name}: {marked(refusals[0].reason)}{others}")
        self.refusals = list(refusals)
        self.table = table

    def word(self, wording: Wording) -> None:
        super().word(wording)
        self.refusals = [Refusal(*refusal, wording) for refusal in self.refusals]
