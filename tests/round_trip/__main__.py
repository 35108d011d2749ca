"""Counts known text as real programs write it, and prints a table of formats and scripts.

Each file must count as its plain text does, or be refused or named in the summary. Give a folder to keep the files
in it, for a look at them or for the next run.
"""

import json
import shutil
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

from tests.round_trip.texts import SAMPLES
from tests.round_trip.writers import WRITERS, write_all

NEEDED = "libreoffice-writer libreoffice-calc pandoc chromium fonts-noto-core fonts-noto-cjk"


def counted(folder):
    """Returns the words of each file by its name, and the summary."""
    words = defaultdict(Counter)
    with tempfile.TemporaryDirectory() as temporary:
        rows = Path(temporary, "rows.jsonl")
        command = [sys.executable, "-m", "cluster", "submit", folder, "--local", "--by", "file"]
        done = subprocess.run([*command, "-o", rows], capture_output=True, text=True)
        if done.returncode not in (0, 3):
            sys.exit(done.stderr)
        for row in map(json.loads, rows.read_text().splitlines()):
            words[Path(row["group"]).name][row["key"]] = row["count"]
    return words, done.stderr


def main(folder):
    write_all(folder)
    expected, _ = counted(folder / "sources" / "*.txt")
    print("| Writer | Format |", " | ".join(SAMPLES), "|")
    print("| --- " * (len(SAMPLES) + 2) + "|")
    faults = []
    for writer in WRITERS:
        found, summary = counted(folder / writer)
        for ending in sorted({file.suffix for file in (folder / writer).iterdir()}):
            verdicts = []
            for sample in SAMPLES:
                right, got = expected[f"{sample}.txt"], found[sample + ending]
                assert right
                if got == right:
                    verdicts.append("same")
                elif f"/{sample}{ending}" in summary:
                    verdicts.append("named" if got else "refused")
                else:
                    verdicts.append("WRONG")
                    faults.append(f"{writer}/{sample}{ending} lacks {list(right - got)}, and adds {list(got - right)}")
            print(f"| {writer} | {ending[1:]} |", " | ".join(verdicts), "|")
    return "\n".join(faults) or None


if __name__ == "__main__":
    if not all(map(shutil.which, ["soffice", "pandoc", "chromium"])):
        sys.exit(f"a writer is missing; on Debian, run: apt-get install {NEEDED}")
    with tempfile.TemporaryDirectory() as temporary:
        sys.exit(main(Path(sys.argv[1] if sys.argv[1:] else temporary).resolve()))
