"""The input, and its impostor: files of the same names and sizes that hold other words."""

import gzip
import json
import random
from pathlib import Path

VOCABULARY = 2000
WORDS_PER_LINE = 12
LINES = 30_000  # of the large file: about 2.4 MB
SWAP = bytes.maketrans(b"ao", b"oa")


def write(folder: Path) -> None:
    """Makes `input`, `impostor` and `nothing` in the folder."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    chance = random.Random(0)
    syllables = [first + second for first in "bdklmnprst" for second in "aeiou"] + ["ж", "é", "Ω", "東"]
    words = ["".join(chance.choices(syllables, k=chance.randint(1, 4))) for _ in range(VOCABULARY)]
    weights = [1 / rank**1.5 for rank in range(1, VOCABULARY + 1)]

    def lines(count: int) -> list[str]:
        drawn = chance.choices(words, weights, k=count * WORDS_PER_LINE)
        return [" ".join(drawn[at : at + WORDS_PER_LINE]) + "\n" for at in range(0, len(drawn), WORDS_PER_LINE)]

    def pages(count: int) -> list[str]:
        """Each is one of a few hundred, with one of a few last lines, so that most are exact or near copies."""
        bodies, endings = ["".join(lines(chance.randint(1, 8))) for _ in range(count // 3)], [*lines(9), "", "a"]
        return [chance.choice(bodies) + chance.choice(endings) for _ in range(count)]

    plain = {
        "large.txt": "".join(lines(LINES)),
        "posts.jsonl": "".join(json.dumps({"text": page}, ensure_ascii=False) + "\n" for page in pages(LINES // 30)),
        **{f"note-{number}.txt": "".join(lines(50)) for number in range(4)},
    }
    real, impostor = folder / "input", folder / "impostor"
    for each in (real, impostor, folder / "nothing"):
        each.mkdir()
    for name, content in plain.items():
        (real / name).write_bytes(content.encode())
        (impostor / name).write_bytes(content.encode().translate(SWAP))
    (real / "packed.txt.gz").write_bytes(gzip.compress("".join(lines(LINES // 6)).encode()))
    pq.write_table(pa.table({"text": lines(LINES // 6)}), real / "table.parquet", row_group_size=1000)
