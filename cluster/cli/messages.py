"""Prints notes and errors on standard error, with passwords masked and control characters escaped."""

from __future__ import annotations

import os
import sys
from typing import TextIO

from cluster.broker.urls import masked_in
from cluster.inputs.filesystems import urls
from cluster.messages import Message
from cluster.output import harmless


def say(message: str, *, error: bool = False) -> None:
    message = urls.masked_in(Message(message), sys.argv)
    try:  # in one write, so that the lines of several threads stay whole
        sys.stderr.write(("error: " if error else "") + harmless(masked_in(message, sys.argv)) + "\n")
        sys.stderr.flush()
    except OSError:  # nobody listens any more, which is no reason to drop the work
        silence(sys.stderr)


def silence(stream: TextIO) -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
