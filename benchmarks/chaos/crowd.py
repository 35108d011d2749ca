"""Many of our workers as threads of one process: the server gets all their connections, and the machine one process.

On SIGTERM it prints the CPU seconds that they spent as masters, advancing jobs.
"""

import os
import signal
import sys
import threading
import time
from typing import Any

from rq.timeouts import TimerDeathPenalty

from cluster import master
from cluster.broker.connection import client
from cluster.options import Placement
from cluster.runtime import worker


class ThreadWorker(worker.Worker):
    """Only the main thread may handle signals."""

    death_penalty_class = TimerDeathPenalty

    def _install_signal_handlers(self) -> None:
        pass


def main(size: int) -> None:
    advance, spent = master.advance, list[float]()

    def timed_advance(*arguments: Any, **named: Any) -> Any:
        began = time.thread_time()
        try:
            return advance(*arguments, **named)
        finally:
            spent.append(time.thread_time() - began)

    master.advance = timed_advance
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    worker.preload()
    for _ in range(size):
        member = ThreadWorker([Placement.queue], connection=client(os.environ["RQ_REDIS_URL"]))
        threading.Thread(target=member.work, kwargs={"logging_level": "CRITICAL"}, daemon=True).start()
    signal.sigwait([signal.SIGTERM])
    print(sum(spent), flush=True)
    os._exit(0)


if __name__ == "__main__":
    main(int(sys.argv[1]))
