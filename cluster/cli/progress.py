"""What a waiting user sees on standard error: notes always, tasks with -v, and bars on a terminal."""

from __future__ import annotations

import sys
import time
from contextlib import AbstractContextManager
from functools import partial
from typing import TYPE_CHECKING

from cluster.cli.messages import say
from cluster.messages import Message
from cluster.model import JobState, JobStatus, Observer, StageStatus
from cluster.output import harmless
from cluster.output.figures import seconds_text, size_text

if TYPE_CHECKING:
    from rich.live import Live
    from rich.table import Table

SHOW_AFTER = 0.3  # a job that is over sooner would only flicker
REDRAW_EVERY = 0.1
BAR_WIDTH = 30


class Progress(Observer, AbstractContextManager["Progress"]):
    """Reports a job on standard error. Use it in a `with` block, and call `clear` before printing a result."""

    def __init__(self, verbose: bool = False) -> None:
        self._verbose, self._on_terminal = verbose, sys.stderr.isatty()
        self._next_draw = time.monotonic() + SHOW_AFTER
        self._live: Live | None = None
        # For each job and stage: when it was first seen at work, how far it was then, and when it ended.
        self._starts: dict[tuple[str, str], tuple[float, float]] = {}
        self._ends: dict[tuple[str, str], float] = {}

    def __exit__(self, *raised: object) -> None:
        self.clear()

    def clear(self) -> None:
        if self._live:
            self._live.stop()
            self._live = None

    def note(self, message: str) -> None:
        if self._live:
            self._live.console.print(
                harmless(Message(message)), markup=False, highlight=False, emoji=False, soft_wrap=True
            )
        else:
            say(message)

    def log(self, message: str) -> None:
        if self._verbose:
            self.note(message)

    def update(self, status: JobStatus) -> None:
        if not self._on_terminal:
            return
        now = time.monotonic()
        for stage in status.stages:
            if stage.running or stage.done:
                self._starts.setdefault((status.id, stage.name), (now, _fraction_done(stage)))
            if stage.done == stage.tasks:
                self._ends.setdefault((status.id, stage.name), now)
        if status.state is not JobState.RUNNING:
            self.clear()
        elif now >= self._next_draw:
            self._next_draw = now + REDRAW_EVERY
            self._draw(self._bars(status, now))

    def _draw(self, bars: Table) -> None:
        from rich.console import Console
        from rich.live import Live

        if self._live is None:
            console = Console(stderr=True)
            self._live = Live(
                console=console, auto_refresh=False, transient=True, redirect_stdout=False, redirect_stderr=False
            )
            self._live.start()
        self._live.update(bars, refresh=True)

    def _bars(self, status: JobStatus, now: float) -> Table:
        from rich.progress_bar import ProgressBar
        from rich.table import Column, Table
        from rich.text import Text

        fixed = partial(Column, no_wrap=True)
        table = Table.grid(fixed(), Column(max_width=BAR_WIDTH), fixed(justify="right"), fixed(), padding=(0, 2))
        for stage in status.stages:
            bar = ProgressBar(total=1, completed=_fraction_done(stage), complete_style="cyan", finished_style="green")
            pace = Text(self._pace(status.id, stage, now), style="dim")
            table.add_row(Text(harmless(stage.name)), bar, f"{stage.done:,}/{stage.tasks:,}", pace)
        return table

    def _pace(self, job_id: str, stage: StageStatus, now: float) -> str:
        if (job_id, stage.name) not in self._starts:
            return "waiting"
        began, first = self._starts[job_id, stage.name]
        done, seconds = _fraction_done(stage), self._ends.get((job_id, stage.name), now) - began
        parts = [size_text(stage.size_done)] if stage.size else []
        if done > first and seconds > 0:
            rate = (done - first) / seconds
            parts.append(f"{size_text(rate * stage.size)}/s" if stage.size else f"{rate * stage.tasks:.1f} tasks/s")
            if stage.done < stage.tasks:
                parts.append(f"{seconds_text((1 - done) / rate)} left")
        return "  ".join(parts) or ("done" if stage.done == stage.tasks else f"{stage.running} running")


def _fraction_done(stage: StageStatus) -> float:
    return stage.size_done / stage.size if stage.size else stage.done / stage.tasks if stage.tasks else 1
