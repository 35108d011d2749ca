"""Hears from the operating system that something changed under some folders, so that a quiet tree needs no scan."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from contextlib import suppress

STEP_MS = 50


class Listener:
    """Only a hint: changes made by another host, or through a link, can go unheard."""

    def __init__(self, folders: Sequence[str]) -> None:
        self._heard, self._stop = threading.Event(), threading.Event()
        self._listening = False
        self._thread = threading.Thread(target=self._listen, args=folders, name="listener", daemon=True)
        self._thread.start()

    def is_quiet(self) -> bool:
        """True if it has listened all the time since `forget`, and heard nothing."""
        return self._listening and not self._heard.is_set()

    def forget(self) -> None:
        self._heard.clear()

    def close(self) -> None:
        self._stop.set()
        self._thread.join()

    def _listen(self, *folders: str) -> None:
        import watchfiles

        # The system may refuse, as when it is out of inotify watches. Then nothing is ever quiet, and scans go on.
        with suppress(OSError, RuntimeError):
            for changes in watchfiles.watch(
                *folders,
                watch_filter=None,
                debounce=STEP_MS,
                step=STEP_MS,
                stop_event=self._stop,
                rust_timeout=4 * STEP_MS,
                yield_on_timeout=True,
                force_polling=False,
                ignore_permission_denied=True,
            ):
                if changes or not self._listening:
                    self._heard.set()
                self._listening = True
        self._listening = False
