"""Where a count's result goes. The job records that, so whoever collects it stores it as its submitter would have."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import ExitStack, suppress
from itertools import count
from typing import TYPE_CHECKING, NamedTuple

from cluster.errors import UsageError
from cluster.inputs.filesystems.urls import shown

if TYPE_CHECKING:
    from cluster.options import Reading, Rule, Sizing
    from cluster.results.reserving import Reservation


class Destination(NamedTuple):
    """The file that a count is written to and the name that it is stored under; either or both may be None."""

    output: str | None = None
    name: str | None = None
    replace: bool = False
    stem: str | None = None  # of an automatic name, which is the first free one of STEM, STEM-2 and so on
    replaced: Mapping[str, int | None] | None = None  # by result, the version that `replace` was given for

    def overruled(self, output: str | None, name: str | None, replace: bool) -> Destination:
        """Returns the destination for a later command that has these options."""
        if name is None and not replace:
            return self._replace(output=output)
        return Destination(output, self.name if name is None else name, replace)

    def __str__(self) -> str:
        result = self.name and f"the result {self.name}{' (named automatically)' if self.stem else ''}"
        return " and ".join(filter(None, [result, self.output and shown(self.output)]))


def reserved(
    stack: ExitStack, wanted: Destination, rule: Rule, sizes: range | None, reading: Reading, sizing: Sizing
) -> tuple[Destination, dict[str, Reservation]]:
    """Holds the destination's results until `stack` closes. Returns what the job should record, and the results."""
    if wanted.name is None and wanted.stem is None:
        if wanted.replace:
            raise UsageError("--replace replaces a stored result; name it with --name")
        return wanted, {}
    from cluster.results.folders import NameTaken, checked_name, folder_of
    from cluster.results.reserving import reserve

    def hold(name: str, replace: bool) -> tuple[Destination, dict[str, Reservation]]:
        with ExitStack() as undo:
            held = {
                each: undo.enter_context(reserve(each, own_rule, reading.by, replace=replace, memory=sizing.memory))
                for each, own_rule in rule.by_name(checked_name(name), sizes).items()
            }
            versions = {each: reservation.earlier_version for each, reservation in held.items()}
            for each, version in versions.items():
                if replace and wanted.replaced and version not in (None, wanted.replaced[each]):
                    raise NameTaken(
                        f"the result {each} was stored after this job was submitted; "
                        "give another name with --name, or add --replace to overwrite it"
                    )
            stack.push(undo.pop_all())
        return wanted._replace(name=name, replaced=wanted.replaced or versions), held

    for number in count(1) if wanted.stem else ():
        name = f"{wanted.stem}-{number}" if number > 1 else f"{wanted.stem}"
        if not any(folder_of(each).exists() for each in {name, *rule.by_name(name, sizes)}):
            with suppress(NameTaken):  # another command took it just now
                return hold(name, False)
    return hold(wanted.name or "", wanted.replace)
