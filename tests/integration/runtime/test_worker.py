"""Our RQ worker, on a real server."""

import threading

from cluster.broker.connection import client
from cluster.runtime.worker import Worker


def test_a_heartbeat_while_a_worker_registers_again_does_not_end_it(server, monkeypatch):
    worker = Worker(["default"], connection=client(server.url))
    worker.register_birth()
    beat, delete = threading.Thread(target=worker._beat), worker.connection.delete

    def delete_and_beat(key):
        delete(key)
        beat.start()
        beat.join(0.2)  # it is over by then, unless it waits for the registration

    monkeypatch.setattr(worker.connection, "delete", delete_and_beat)
    worker.register_birth()
    beat.join()
    assert Worker.count(connection=worker.connection) == 1
