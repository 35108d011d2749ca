"""Sets ICU's word iterator up for the kernel, which calls it for scripts that put no spaces between words.

icu4py ships the library and its dictionaries. Its own iterator holds the GIL and makes an object of each word, so the
kernel calls the C functions instead. Each thread has one segmenter, whose cache serves all the tasks that it runs.
"""

from __future__ import annotations

import ctypes
import threading
import weakref
from pathlib import Path

import numpy as np

from cluster.config import ICU_VERSION
from cluster.errors import ClusterError
from cluster.hashtable.kernels import ENTRY_WORDS, SLACK, NameSet
from cluster.text import kernels as k

_UBRK_WORD, _ROOT_LOCALE, _UBRK_DONE = 1, b"", -1

# ICU loads a dictionary when it first meets the script, and until then cuts a run that starts with ー differently.
_EACH_SCRIPT = "ひらがな 漢字 カタカナ ภาษาไทย ພາສາລາວ ភាសាខ្មែរ မြန်မာစာ"

# Derived by scripts/cjk_pairs.py from ICU's dictionary cjdict, which is copyright Unicode, Inc. and others, and is used
# under the Unicode License v3: https://www.unicode.org/license.txt
PAIRS = Path(__file__).with_name("cjk_pairs.bin")

_threads = threading.local()


def current() -> k.SegmenterState | None:
    """Returns this thread's segmenter, if it has one yet."""
    return getattr(_threads, "segmenter", None)


def start() -> k.SegmenterState:
    """Loads ICU, and gives this thread a segmenter. Pages of its buffers that stay untouched cost nothing."""
    open_iterator, set_text, next_break, close = _functions("ubrk_open", "ubrk_setText", "ubrk_next", "ubrk_close")
    open_iterator.restype = ctypes.c_void_p
    sample, error = np.array(list(map(ord, _EACH_SCRIPT)), np.uint16), ctypes.c_int()
    opened = open_iterator(_UBRK_WORD, _ROOT_LOCALE, sample.ctypes, len(sample), ctypes.byref(error))
    if error.value > 0:
        raise ClusterError(f"ICU can't load its rules for words (error {error.value}); install icu4py again")
    iterator = ctypes.c_void_p(opened)
    while next_break(iterator) != _UBRK_DONE:
        pass
    _threads.segmenter = segmenter = k.SegmenterState(
        iterator=opened,
        set_text=ctypes.cast(set_text, ctypes.c_void_p).value,
        next_break=ctypes.cast(next_break, ctypes.c_void_p).value,
        error=error,
        units=np.empty(k.LONGEST_RUN, np.uint16),
        places=np.empty(k.LONGEST_RUN, np.uint32),
        pairs=PAIRS.read_bytes(),
        runs=NameSet(
            entries=np.zeros(k.CACHE_WORDS, np.int64),
            end=ENTRY_WORDS,
            index=np.zeros(k.CACHE_SLOTS, np.uint32),
            mask=k.CACHE_SLOTS - 1,
            scratch=bytearray(2 * SLACK),
        ),
    )
    weakref.finalize(segmenter, close, iterator).atexit = False  # a thread may still be in a kernel when Python exits
    return segmenter


def _functions(*names: str) -> list[ctypes._NamedFuncPointer]:
    from icu4py import breakers, icu_version

    if icu_version != ICU_VERSION:
        raise ClusterError(
            f"words are cut by ICU {ICU_VERSION}, but icu4py has ICU {icu_version} here; on each worker, run "
            "`pip install --force-reinstall --only-binary icu4py 'icu4py==1.2.*'`"
        )
    library = ctypes.CDLL(breakers.__file__)  # a search of it goes on to the libraries that it links
    return [library[f"{name}_{ICU_VERSION.partition('.')[0]}"] for name in names]
