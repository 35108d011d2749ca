"""Handles what a watch leaves out without refusing it: it finds data sets' descriptions, and reports omissions once."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace

from cluster.inputs import report
from cluster.inputs.discovery import datasets
from cluster.inputs.filesystems.growing import allow_growth
from cluster.inputs.records.required import check_tallies
from cluster.model import Source
from cluster.options import Reading
from cluster.watch.deciding import ScannedInput


class Descriptions:
    """Finds the READMEs to pass over. That depends on an input's other files, so each update decides anew."""

    def __init__(self) -> None:
        self._verdicts: dict[tuple[Source, Reading], bool | None] = {}

    def passed_over(self, inputs: Mapping[str, ScannedInput]) -> dict[str, ScannedInput]:
        """Returns the same inputs, with the descriptions moved to what their scans passed over."""
        earlier, self._verdicts = self._verdicts, {}

        def verdict_on(source: Source, reading: Reading) -> bool | None:
            key = source, reading
            if key not in earlier:  # it may be growing
                earlier[key] = datasets.holds_records(allow_growth([source])[0], reading)
            return self._verdicts.setdefault(key, earlier[key])

        kept = dict(inputs)
        for name, (spec, scan) in inputs.items():
            sources = [*scan.files.values(), *scan.settling.values()] if scan else []
            if scan and (names := {one.name for one in datasets.descriptions(sources, spec.reading, verdict_on)}):
                files, settling, growing = (
                    {key: one for key, one in some.items() if key not in names}
                    for some in (scan.files, scan.settling, scan.growing)
                )
                passed = {**scan.passed_over, **dict.fromkeys(sorted(names), "description")}
                rest = replace(scan, files=files, settling=settling, growing=growing, passed_over=passed)
                kept[name] = ScannedInput(spec, rest)
        return kept


class Omissions:
    """Reports what a watch passes over or skips, in the words of `submit`'s summary, and each thing only once."""

    def __init__(self, note: Callable[[str], None], log: Callable[[str], None]) -> None:
        self._note, self._log = note, log
        self._passed_over: Mapping[str, str] = {}
        self._skipped: dict[str, Collection[str]] = {}  # by file, the lines of the update that last counted it

    def passed_over(self, reasons: Mapping[str, str]) -> None:
        """Takes all that is passed over now, and reports what is new."""
        new = [(name, why) for name, why in reasons.items() if self._passed_over.get(name) != why]
        self._passed_over = reasons
        for line in report.summarize(new, (), {}):
            self._note(line)
        for line in report.unabridged(new, (), {}):
            self._log(line)

    def skipped(self, names: Collection[str], tallies: Mapping[str, int], readings: Iterable[Reading]) -> None:
        """Reports what an update skipped in its files, unless their last count skipped the same, as in a log."""
        figures = {name: amount for name, amount in tallies.items() if not name.startswith(report.BINARY)}
        lines = report.summarize((), (), figures)
        # A field that these files lack may be in others, so that is a note and no failure.
        for reading in filter(Reading.names_fields, readings):
            lines += check_tallies(reading, tallies, (), refused_may_have=lambda _: True)
        for line in lines:
            if not all(line in self._skipped.get(name, ()) for name in names):
                self._note(line)
        self.forget(names)
        self._skipped |= dict.fromkeys(names if lines else (), lines)

    def forget(self, names: Iterable[str]) -> None:
        for name in names if self._skipped else ():
            self._skipped.pop(name, None)
