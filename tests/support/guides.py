"""Runs the commands of a guide in docs/, and holds them to the output that the guide shows."""

import os
import re

from tests.support.harness import BIN, ROOT

_STEP = re.compile(r"^```sh\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?", re.MULTILINE | re.DOTALL)


def run_guide(shell, name):
    """Runs each `sh` block in turn with bash, in the shell's folder, and returns what each printed.

    A `text` block right after it must be its standard output, however the columns are spaced.
    """
    printed = []
    for commands, shown in _STEP.findall((ROOT / "docs" / name).read_text()):
        path = {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
        printed.append(shell.finish(shell.start("bash", "-euo", "pipefail", "-c", commands, env=path)).stdout)
        assert not shown or printed[-1].split() == shown.split(), f"{commands}printed:\n{printed[-1]}"
    assert printed, f"{name} has no commands"
    return printed
