"""Settings for `rq worker -c tests.support.spying`, which shows a test what it reads, and stops when told.

While it has the input `a/b` open, the file `$SPY/open/a-b` holds its parent's id. It keeps the input open for as long
as `$SPY/hold/a-b` exists.
"""

import os
import time
from pathlib import Path

from cluster.inputs.filesystems import growing

open_here = growing.open_here


class Spied:
    def __init__(self, source):
        self._file = open_here(source)
        self.read_at = self._file.read_at
        self._sign, hold = (Path(os.environ["SPY"], kind, source.name.replace("/", "-")) for kind in ("open", "hold"))
        self._sign.write_text(str(os.getppid()))
        while hold.exists():
            time.sleep(0.01)

    def close(self):
        self._sign.unlink(missing_ok=True)
        self._file.close()


growing.open_here = Spied
