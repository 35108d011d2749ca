"""Words by ICU and `Counter`, with a process on each core. It leaves out the default rule's other steps."""

import os
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from icu4py.breakers import WordBreaker


def count(part: int, parts: int, folder: Path) -> Counter[str]:
    """Counts one in every `parts` blocks of lines."""
    counts: Counter[str] = Counter()
    for path in sorted(folder.iterdir()):
        with path.open("rb") as file:
            for number, block in enumerate(iter(lambda: file.read(1 << 16) + file.readline(), b"")):
                if number % parts == part:
                    counts.update(WordBreaker(block.decode().lower(), ""))
    return counts


if __name__ == "__main__":
    cores = os.cpu_count() or 1
    with ProcessPoolExecutor(cores) as pool:
        total = sum(pool.map(count, range(cores), [cores] * cores, [Path(sys.argv[1])] * cores), Counter())
    sys.stdout.writelines(f"{word}\t{number}\n" for word, number in total.most_common() if word[0].isalnum())
