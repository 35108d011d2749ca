"""The name by which RQ's own command finds our worker: `rq worker -w cluster.worker.Worker`."""

from cluster.runtime.worker import Worker

__all__ = ["Worker"]
