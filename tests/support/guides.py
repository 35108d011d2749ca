"""Runs the commands of a guide in docs/, and holds them to the output that the guide shows."""

import os
import re

from tests.support.harness import BIN, ROOT

_STEP = re.compile(r"^```sh\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?", re.MULTILINE | re.DOTALL)


def steps_of(name):
    """Returns each `sh` block of a guide, with the `text` block right after it or ""."""
    steps = _STEP.findall((ROOT / "docs" / name).read_text())
    assert steps, f"{name} has no commands"
    return steps


def start_step(shell, commands, **variables):
    """Starts the commands with bash, in the shell's folder."""
    path = f"{BIN}{os.pathsep}{os.environ['PATH']}"
    return shell.start("bash", "-euo", "pipefail", "-c", commands, env={"PATH": path, **variables})


def run_step(shell, commands, shown):
    """Returns what the commands print, which must be any output that is shown, however the columns are spaced."""
    printed = shell.finish(start_step(shell, commands)).stdout
    assert not shown or printed.split() == shown.split(), f"{commands}printed:\n{printed}"
    return printed


def run_guide(shell, name):
    """Runs each step in turn, and returns what each printed."""
    return [run_step(shell, *step) for step in steps_of(name)]
