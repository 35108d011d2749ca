"""Makes Ctrl-C and SIGTERM end a command even while a user's function holds the GIL.

Python's signal handlers need the GIL, but the byte that it writes to its wakeup descriptor does not. A small process,
which runs this file, reads that byte and kills the command if it has not ended soon after.
"""

import os
import select
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

KILL_AFTER = 7.0  # seconds; stopping local workers may take five


@contextmanager
def killed_if_unresponsive() -> Iterator[None]:
    """Kills this process if a signal does not end it soon. Use it in the main thread of a process that is ours."""
    import subprocess

    command = [sys.executable, "-I", "-S", __file__, str(os.getpid()), str(KILL_AFTER)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, start_new_session=True) as killer:
        assert killer.stdin
        os.set_blocking(killer.stdin.fileno(), False)
        before = signal.set_wakeup_fd(killer.stdin.fileno(), warn_on_full_buffer=False)
        try:
            yield
        finally:
            signal.set_wakeup_fd(before)
            killer.kill()


def _watch(command: int, seconds: float) -> None:
    while (number := os.read(0, 1)) and number[0] not in (signal.SIGINT, signal.SIGTERM):
        pass
    hangup = select.poll()
    hangup.register(0, select.POLLHUP)
    if not hangup.poll(seconds * 1000) and os.getppid() == command:
        os.kill(command, signal.SIGKILL)


if __name__ == "__main__":
    _watch(int(sys.argv[1]), float(sys.argv[2]))
