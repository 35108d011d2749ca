"""Every default and limit of the engine, with its reason."""

import gc
import math
import os
from pathlib import Path

from cluster.system import cgroups

VERSION = "0.4.0"
ICU_VERSION = "78.3"  # its dictionaries are part of the default word rule, so no other is accepted

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30

# Limits, set above what real corpora hold.
LONGEST_ITEM = 64 * MIB  # one token, counted line or record
LONGEST_ITEM_IN_BUFFERS = 8 * MIB  # a longer one counts against --memory
MEMORY_PER_ITEM_BYTE = 4  # its reader holds up to so many copies
LONGEST_ENCODED = 16 * MIB  # text that a model's tokenizer must encode at once, which takes many times its size
LARGEST_TOKENIZER = 128 * MIB  # a tokenizer.json; those of the largest vocabularies have about 35 MB
MOST_JSON_ITEMS = 4_000_000  # keys and values in one record; parsed, each takes up to 100 bytes
DEEPEST_JSON = 200  # well within the depth to which any Python can recurse
MOST_COLUMNS = 100_000  # of a table
LONGEST_WINDOW = 16
MOST_PHRASE_BYTES = 500 * MIB  # for find, which sends them as one value; Redis takes 512 MiB
WIDEST_CONTEXT = 10_000  # words on each side
WIDEST_SPAN = 100  # likewise, of collocates
MOST_MAPS = 100_000
MOST_REDUCERS = 4096
MOST_LOCAL_WORKERS = 1024

# A worker's budget for its tables, unless --memory says otherwise.
DEFAULT_MEMORY = 1 * GIB
LEAST_MEMORY = 1 * MIB

# Splits of the input. Each task sends its own vocabulary, so few large tasks are cheapest; smaller ones balance better
# and lose less when a worker dies.
TASKS_PER_WORKER = 2
LEAST_SPLIT = 4 * MIB
MOST_SPLIT = 512 * MIB
MOST_TABLE_PIECES = 8  # of one CSV file. Each skims all that is before it, so more would add work and save little time.
MOST_WINDOW_SPLIT = 96 * MIB  # windows repeat little from task to task, and small tables are quicker
# The largest split is at least this times the square of the workers. More workers end more maps each second, and more
# reducers ask the server about each of those, so large clusters need fewer and larger tasks.
CROWDED_SPLIT = 2 * KIB

# Reducers. A vocabulary grows about as the square root of the text, and windows nearly as the text itself.
WORDS_PER_REDUCER = 128 * MIB  # n reducers take n squared times this much input
WINDOWS_PER_REDUCER = 384 * MIB  # divided by the window's length, and by up to 3 for the variety of longer ones

# Seconds. A death is noticed within HEARTBEAT_TTL + TICK.
HEARTBEAT_EVERY = 0.5
HEARTBEAT_TTL = 6.0
TICK = 0.5
MANY_WORKERS, SLOW_TICK = 200, 2.0  # so many tick often enough between them, and would else load the server
GRACE = 5.0  # for a worker to hand its task back before it is killed
RETRY_SERVER_FOR = 60.0  # how long a job outlasts a server that can't be reached
KEEP_FOR = 24 * 3600  # records, results not yet collected, and the finished tasks of stopped jobs
RENEW_EVERY = 3600  # how often a job that makes progress pushes its keys' expiry back
ORPHAN_LINGER = 600.0  # how long a private server that nobody asked to keep holds a killed submitter's result

# A worker advances its job once a report waits for every so many attempts. Each step reads them all, so a task's share
# of its cost then stays the same on any number of workers. Half of the attempts are queued, so nobody runs out.
ATTEMPTS_PER_REPORT = 8

MOST_ATTEMPTS = 4
MOST_LOSSES = 10  # times that partial results may vanish from the server before a job gives up

# Rounds of attempts in a row that RQ may fail before they start. The pause between two doubles, up to LONGEST_PAUSE
# seconds. That leaves 15 s to start a sound worker if all have failed, and ten minutes if some may only be busy.
MOST_ROUNDS_ALL_FAILING = 9
MOST_ROUNDS = 150
LONGEST_PAUSE = 4.0

# A straggler has run for BACKUP_AFTER seconds and BACKUP_FACTOR times as long as its finished peers suggest.
BACKUP_AFTER = 8.0
BACKUP_FACTOR = 3.0

# Blobs may fill this share of a server's memory. The rest is for buffers, and for RQ, which can't work on a full one.
SERVER_FILL = 0.75
MOST_PASSES = 4096
# A job with a scratch stops sooner. That leaves room for pointers, streamed input and workers that write at once.
FILL_WITH_SCRATCH = 0.5
DISK_LEFT_FREE = 1 * GIB  # by the private server's default scratch

# Our own processes look for cycles this rarely: by default a tenth of their start-up goes on it.
GC_THRESHOLD = 100_000


def home() -> Path:
    """The folder for stored results, the private server and the pipeline's configuration."""
    if given := os.environ.get("CLUSTER_HOME"):
        return Path(given).expanduser().absolute()
    import platformdirs

    return platformdirs.user_data_path("cluster")


def cores() -> int:
    """The cores that this process may run on, or as many as it takes to use up its CPU quota."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(allowed, math.ceil(cgroups.cpu_quota() or allowed))


def memory() -> int:
    """The bytes of the machine's memory, or this process's limit if that is less."""
    machine = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return min(machine, cgroups.memory_limit() or machine)


def tune_process() -> None:
    """Tunes a process that is ours alone, never a caller of `count`. Call it before the heavy imports."""
    gc.set_threshold(GC_THRESHOLD)
    # numpy would start a thread per core for linear algebra that nothing here uses.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
