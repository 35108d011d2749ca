"""Shows how a job is going: its notes, and a progress bar in a terminal or a notebook."""

from __future__ import annotations

import sys
import time
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from cluster.arguments import for_python
from cluster.model import JobState, JobStatus, Observer
from cluster.output.terminal import printable

BAR_AFTER = 0.5  # seconds; a shorter job shows no bar


@contextmanager
def observing(observer: Observer | None, progress: bool = True) -> Iterator[Observer]:
    """Gives the caller's own observer, or else one that logs notes and, with `progress`, may draw a bar."""
    with ProgressBar(progress) as ours:
        yield observer or ours


class ProgressBar(Observer, AbstractContextManager[Any]):
    """Draws a bar for the first stage that is not done, and sends notes to the logger `cluster` as warnings."""

    def __init__(self, draws: bool = True) -> None:
        shell = "IPython" in sys.modules and sys.modules["IPython"].get_ipython()
        self._draws = draws and (hasattr(shell, "kernel") or (sys.stderr and sys.stderr.isatty()))
        self._draws_from = time.monotonic() + BAR_AFTER
        self._bar: Any = None

    def note(self, message: str) -> None:
        import logging

        self.clear()
        logging.getLogger("cluster").warning(for_python(message))

    def update(self, status: JobStatus) -> None:
        stage = next((each for each in status.stages if each.running or each.done < each.tasks), None)
        if stage is None or status.state is not JobState.RUNNING:
            self.clear()
        elif stage.size or stage.size_done:
            self.draw(stage.name, stage.size_done, stage.size, "B")
        else:
            self.draw(stage.name, stage.done, stage.tasks, " tasks")

    def draw(self, title: str, done: int, total: int, unit: str) -> None:
        """Moves the bar on, or starts a new one for a new title or total."""
        if not self._draws or time.monotonic() < self._draws_from:
            return
        if self._bar is None or (self._bar.desc, self._bar.total or 0) != (printable(title), total):
            self.clear()
            with warnings.catch_warnings(action="ignore"):  # that a notebook has no widgets; the bar is then text
                from tqdm.auto import tqdm

            figures: dict[str, Any] = {"initial": done, "total": total or None, "unit_scale": total > 9999}
            self._bar = tqdm(desc=printable(title), unit=unit, leave=False, miniters=0, **figures)
        self._bar.update(done - self._bar.n)

    def clear(self) -> None:
        bar, self._bar = self._bar, None
        if bar is not None:
            bar.n = bar.total or 0  # a notebook would keep an unfinished bar, in red
            bar.close()

    def __exit__(self, *_: object) -> None:
        self.clear()
