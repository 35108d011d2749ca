"""What a Python program shows of a job: notes in its log, and a progress bar in a terminal or a notebook."""

from __future__ import annotations

import sys
import time
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

from cluster.arguments import for_python
from cluster.model import JobState, JobStatus, Observer

BAR_AFTER = 0.5  # seconds; a shorter job shows no bar


@contextmanager
def observing(observer: Observer | None, progress: bool = True) -> Iterator[Observer]:
    """Gives the caller's own observer, or else one that logs notes and, with `progress`, may draw a bar."""
    with closing(_LogAndBar(progress and _is_interactive())) as ours:
        yield observer or ours


def _is_interactive() -> bool:
    shell = "IPython" in sys.modules and sys.modules["IPython"].get_ipython()
    return hasattr(shell, "kernel") or bool(sys.stderr and sys.stderr.isatty())


class _LogAndBar(Observer):
    """Sends notes to the logger `cluster` as warnings, and draws a bar for the first stage that is not done."""

    def __init__(self, draws: bool) -> None:
        self._draws_from = time.monotonic() + BAR_AFTER if draws else float("inf")
        self._bar: Any = None
        self._stage: tuple[str, str] | None = None

    def note(self, message: str) -> None:
        import logging

        self.close()
        logging.getLogger("cluster").warning(for_python(message))

    def update(self, status: JobStatus) -> None:
        if time.monotonic() < self._draws_from:
            return
        stage = next((each for each in status.stages if each.running or each.done < each.tasks), None)
        if stage is None or status.state is not JobState.RUNNING:
            self.close()
            return
        in_bytes = bool(stage.size or stage.size_done)
        done, total = (stage.size_done, stage.size) if in_bytes else (stage.done, stage.tasks)
        if self._stage != (status.id, stage.name):
            self.close()
            with warnings.catch_warnings(action="ignore"):  # that a notebook has no widgets; the bar is then text
                from tqdm.auto import tqdm

            units: dict[str, Any] = {"unit": "B", "unit_scale": True} if in_bytes else {"unit": " tasks"}
            self._bar = tqdm(desc=stage.name, initial=done, total=total or None, leave=False, miniters=0, **units)
            self._stage = status.id, stage.name
        self._bar.update(done - self._bar.n)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.n = self._bar.total or 0  # a notebook would keep an unfinished bar, in red
            self._bar.close()
        self._bar = self._stage = None
