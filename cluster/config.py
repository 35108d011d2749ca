"""Every default and limit of the engine, with its reason."""

import os
from pathlib import Path

VERSION = "0.1.0"

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30

# Limits, set above what real corpora hold.
LONGEST_ITEM = 64 * MIB  # one token, counted line or record
LONGEST_WINDOW = 16
MOST_MAPS = 100_000
MOST_REDUCERS = 4096

# A worker's budget for its tables, unless --memory says otherwise.
DEFAULT_MEMORY = 1 * GIB
LEAST_MEMORY = 1 * MIB


def home() -> Path:
    """The folder for stored results, the private server and the pipeline's configuration."""
    if given := os.environ.get("CLUSTER_HOME"):
        return Path(given).expanduser().absolute()
    import platformdirs

    return platformdirs.user_data_path("cluster")


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
