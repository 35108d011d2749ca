"""Hears from the operating system that something changed under some folders, so that a quiet tree needs no scan."""

from __future__ import annotations

import os
import threading
from collections.abc import Sequence

STEP_MS = 50
MOST_PATHS = 1000  # modified paths that are worth remembering, rather than scanning


class Listener:
    """Collects the system's reports of changes. It misses those made by another host, or through a link."""

    def __init__(self, folders: Sequence[str]) -> None:
        self._lock, self._stop = threading.Lock(), threading.Event()
        self._listening = False
        self.failure: str | None = None  # why it has ended, if another would fare no better
        self._modified: set[str] | None = None
        self._thread = threading.Thread(target=self._listen, args=folders, name="listener", daemon=True)
        self._thread.start()

    def has_ended(self) -> bool:
        return not self._thread.is_alive()

    def is_quiet(self) -> bool:
        return self._modified == set()

    def take_modified(self) -> set[str] | None:
        """Returns the paths modified since the last call; None if any came or went, or it may have missed some."""
        with self._lock:
            modified, self._modified = self._modified, set() if self._listening else None
        return modified

    def close(self) -> None:
        self._stop.set()
        self._thread.join()

    def _listen(self, *folders: str) -> None:
        try:
            self._take_changes(folders)
        except FileNotFoundError:  # a folder went while the watches were being set up
            pass
        except (OSError, RuntimeError) as error:
            if "MaxFilesWatch" in str(error):  # watchfiles gives neither a class nor an errno for it
                self.failure = "the system is out of inotify watches (raise fs.inotify.max_user_watches)"
            else:
                self.failure = f"the system can't report changes ({error})"
        with self._lock:
            self._listening, self._modified = False, None

    def _take_changes(self, folders: Sequence[str]) -> None:
        import watchfiles

        for changes in watchfiles.watch(
            *folders,
            watch_filter=None,
            debounce=STEP_MS,
            step=STEP_MS,
            stop_event=self._stop,
            rust_timeout=4 * STEP_MS,
            yield_on_timeout=True,
            force_polling=False,
            ignore_permission_denied=False,  # True hides every error, and leaves the rest of the tree unwatched
        ):
            # A failure to watch a new folder is never reported, but the next listener will meet it.
            if any(change == watchfiles.Change.added and os.path.isdir(path) for change, path in changes):
                return
            modified = {path for change, path in changes if change == watchfiles.Change.modified}
            with self._lock:
                self._listening = True
                if self._modified is not None and len(modified) == len(changes) and len(self._modified) < MOST_PATHS:
                    self._modified = self._modified | modified
                else:
                    self._modified = None
