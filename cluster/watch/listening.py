"""Hears from the operating system that something changed under some folders, so that a quiet tree needs no scan."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from contextlib import suppress

STEP_MS = 50
MOST = 1000  # modified paths that are worth remembering, rather than scanning


class Listener:
    """Only a hint: changes made by another host, or through a link, can go unheard."""

    def __init__(self, folders: Sequence[str]) -> None:
        self._lock, self._stop = threading.Lock(), threading.Event()
        self._listening = False
        self._modified: set[str] | None = None
        self._thread = threading.Thread(target=self._listen, args=folders, name="listener", daemon=True)
        self._thread.start()

    def is_quiet(self) -> bool:
        return self._modified == set()

    def news(self) -> set[str] | None:
        """The paths modified since the last call. None if any came or went, or if it did not listen all that time."""
        with self._lock:
            modified, self._modified = self._modified, set() if self._listening else None
        return modified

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
                modified = {path for change, path in changes if change == watchfiles.Change.modified}
                with self._lock:
                    self._listening = True
                    if self._modified is not None and len(modified) == len(changes) and len(self._modified) < MOST:
                        self._modified = self._modified | modified
                    else:
                        self._modified = None
        with self._lock:
            self._listening, self._modified = False, None
