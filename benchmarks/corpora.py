"""The texts to measure on. Each is a folder, made when first asked for and kept in a cache.

`python -m benchmarks.corpora [NAME…]` makes them ahead of a run.
"""

import bz2
import csv
import fcntl
import gzip
import json
import os
import random
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import partial
from itertools import cycle, islice, pairwise
from pathlib import Path

import platformdirs
import regex
from icu4py.breakers import WordBreaker

from benchmarks import debian, wrappers
from benchmarks.peers import WORD

MB = 10**6
LARGE_FILE = 300 * MB
AUTHORS = 1000
LISTED = 100_000  # phrases or items to look up


def default_folder() -> Path:
    return Path(os.environ.get("CLUSTER_CORPORA") or platformdirs.user_cache_path("cluster") / "corpora")


@dataclass(frozen=True)
class Corpora:
    folder: Path
    scale: float = 1.0  # the share of each corpus's full size, at most 1
    held_out: bool = False  # `prose`, and all that is made from it, is a text that nothing is tuned on

    def __getitem__(self, name: str) -> Path:
        folder = self.folder / "held-out" if self.held_out else self.folder
        path = folder / name if self.scale == 1 else folder / f"scale-{self.scale:g}" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.with_name(f".{name}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)  # another run may be making it
            if not path.exists():
                print(f"Preparing {path} (once)", file=sys.stderr)
                unfinished = path.with_name(f"{name}.partial")
                shutil.rmtree(unfinished, ignore_errors=True)
                unfinished.mkdir()
                RECIPES[name](self, unfinished)
                unfinished.rename(path)
        return path

    def scaled(self, share: float) -> "Corpora":
        return replace(self, scale=self.scale * share)

    @property
    def full(self) -> "Corpora":
        return replace(self, scale=1.0)

    @property
    def packages(self) -> Path:
        return self.folder / "packages"


def files(folder: Path) -> list[Path]:
    return sorted(Path(parent, name) for parent, _, names in os.walk(folder) for name in names)


def size(folder: Path) -> int:
    return sum(path.stat().st_size for path in files(folder))


def _blocks(folder: Path, length: int) -> Iterator[bytes]:
    """The folder's text in runs of whole lines, each a little over `length` bytes."""
    for path in files(folder):
        with path.open("rb") as file:
            while block := file.read(length) + file.readline():
                yield block


def thinned(items: Iterable, share: float) -> Iterator:
    """An evenly spread share of the items."""
    return (item for index, item in enumerate(items) if int((index + 1) * share) > int(index * share))


def _write_large_files(target: Path, texts: Iterable[bytes]) -> None:
    written = 0
    for text in texts:
        with (target / f"{written // LARGE_FILE:02}.txt").open("ab") as file:
            written += file.write(text if text.endswith(b"\n") else text + b"\n")


def _large_files(name: str, whole: Callable[[Corpora], Iterable[bytes]]) -> Callable[[Corpora, Path], None]:
    """A recipe for a few large files. At a smaller scale they hold pieces from all over the whole."""

    def make(corpora: Corpora, target: Path) -> None:
        if corpora.scale == 1:
            _write_large_files(target, whole(corpora))
        else:
            _write_large_files(target, thinned(_blocks(corpora.full[name], 50_000), corpora.scale))

    return make


def _tree(corpora: Corpora, target: Path) -> None:
    if corpora.scale == 1:
        contents = debian.source_files(debian.LINUX, corpora.packages)
    else:
        whole = corpora.full["tree"]
        contents = ((str(path.relative_to(whole)), path.read_bytes()) for path in thinned(files(whole), corpora.scale))
    for name, content in contents:
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        (target / name).write_bytes(content)


def _code(corpora: Corpora) -> Iterator[bytes]:
    return (path.read_bytes() for path in files(corpora["tree"]))


def _prose(corpora: Corpora) -> Iterator[bytes]:
    if corpora.held_out:
        yield from (content for _, content in debian.source_files(debian.GCC, corpora.packages))
        return
    sizes: dict[str, int] = {}
    for packages, document in debian.prose_documents(corpora.packages):
        sizes[packages] = sizes.get(packages, 0) + len(document)
        yield document
    (corpora.folder / "prose-sources.json").write_text(json.dumps(sizes, indent=1))


def _mostly(script: str, lead_bytes: bytes, corpora: Corpora) -> list[bytes]:
    """The lines of the prose in which most bytes are of the scripts in a character class."""
    others, unrelated = regex.compile(rf"[^{script}]+"), bytes(set(range(256)) - set(lead_bytes))
    return [
        line
        for block in _blocks(corpora["prose"], 50_000)
        if block.translate(None, unrelated)
        for line in block.split(b"\n")
        if 6 * len(line.translate(None, unrelated)) > len(line)  # a cheap first sieve
        and 2 * len(others.sub("", line.decode()).encode()) > len(line)
    ]


def _repeated(script: str, lead_bytes: bytes, corpora: Corpora) -> Iterator[bytes]:
    """The lines of one script. There are few, so they are repeated to 1 GB."""
    text = b"\n".join(_mostly(rf"\p{{{script}}}", lead_bytes, corpora))
    print(f"{script}: {len(text) / MB:.1f} MB before it is repeated", file=sys.stderr)
    return islice(cycle([text]), 1000 * MB // len(text) + 1)


def _east_asian(corpora: Corpora) -> Iterator[bytes]:
    """The Chinese and Japanese lines, as often as the prose has them."""
    yield b"\n".join(_mostly(r"\p{Han}\p{Hiragana}\p{Katakana}ー", bytes(range(0xE3, 0xEA)), corpora))


def _chained(script: str, lead_bytes: bytes, corpora: Corpora) -> Iterator[bytes]:
    """100 MB in which each word is followed as it is somewhere in the prose, so that long runs seldom repeat."""
    words = list(WordBreaker(b"\n".join(_mostly(script, lead_bytes, corpora)).decode(), ""))
    followers: dict[str, list[str]] = {}
    for word, following in pairwise([*words, words[0]]):
        followers.setdefault(word, []).append(following)
    chance, word, written = random.Random(0), words[0], 0
    while written < 100 * MB:
        block = "".join([word := chance.choice(followers[word]) for _ in range(100_000)]).encode()
        written += len(block)
        yield block


def _sample(corpora: Corpora, target: Path) -> None:
    """1 MB of prose at any scale."""
    prose = corpora.full["prose"]
    _write_large_files(target, thinned(_blocks(prose, 10_000), MB / size(prose)))


def _records(corpora: Corpora) -> Iterator[dict]:
    """The prose as records of about 2 kB. The authors are made up: a few write much, and most write little."""
    chance = random.Random(0)
    for number, block in enumerate(_blocks(corpora["prose"], 2000)):
        yield {"id": number, "author": f"author-{int(AUTHORS ** chance.random()):03}", "text": block.decode()}


def _jsonl(corpora: Corpora, target: Path) -> None:
    with (target / "records.jsonl").open("w", encoding="utf-8") as file:
        file.writelines(json.dumps(record, ensure_ascii=False) + "\n" for record in _records(corpora))


def _gzipped(corpora: Corpora, target: Path) -> None:
    """Eight shards, as such corpora are published."""
    shards = [gzip.open(target / f"{number}.jsonl.gz", "wb", compresslevel=4) for number in range(8)]  # noqa: SIM115
    for shard, block in zip(cycle(shards), _blocks(corpora["jsonl"], 200_000)):
        shard.write(block)
    for shard in shards:
        shard.close()


def _zstd_shards(corpora: Corpora, target: Path) -> None:
    for number, block in zip(cycle(range(8)), _blocks(corpora["jsonl"], 16 * MB)):
        with (target / f"{number}.jsonl.zst").open("ab") as shard:
            shard.write(_zstd(block))


def _in_any_shape(text: str, chance: random.Random) -> object:
    """The ways in which chats hold a message's text."""
    return chance.choice([text, [text], {"text": text}, [{"type": "text", "text": text}, {"type": "image"}]])


def _chats(is_mixed: bool, corpora: Corpora, target: Path) -> None:
    """The prose as chats of six messages, each of about 400 bytes."""
    chance, texts = random.Random(0), map(bytes.decode, _blocks(corpora["prose"], 400))
    with (target / "chats.jsonl").open("w", encoding="utf-8") as file:
        while turns := [_in_any_shape(text, chance) if is_mixed else text for text in islice(texts, 6)]:
            messages = [{"role": role, "content": turn} for role, turn in zip(cycle(["user", "assistant"]), turns)]
            file.write(json.dumps({"messages": messages}, ensure_ascii=False) + "\n")


def _posts(is_mixed: bool, corpora: Corpora, target: Path) -> None:
    """The prose as records of about 150 bytes of text, among a dozen made-up fields."""
    chance, shapes = random.Random(0), random.Random(1)
    with (target / "posts.jsonl").open("w", encoding="utf-8") as file:
        for number, block in enumerate(_blocks(corpora["prose"], 150)):
            post = {"id": number, "author": f"author-{chance.randrange(AUTHORS):03}", **_facts(chance), "reply": None}
            post |= {"likes": chance.randrange(99), "edited": False, "tags": ["a", "bc"], "text": block.decode()}
            post |= {"client": {"name": "web", "version": 3}}
            if is_mixed:
                post |= {key: _in_any_shape(str(post[key]), shapes) for key in ("likes", "text")}
            file.write(json.dumps(post, ensure_ascii=False, default=str) + "\n")


def _parquet(corpora: Corpora, target: Path) -> None:
    from pyarrow import json as arrow_json
    from pyarrow import parquet

    records = arrow_json.read_json(corpora["jsonl"] / "records.jsonl", arrow_json.ReadOptions(block_size=64 * MB))
    parquet.write_table(records, target / "records.parquet", row_group_size=10_000)


def _facts(chance: random.Random) -> dict:
    """What a crawl says of a page, made up: a few of 100 hosts have most pages."""
    time = datetime(2015, 1, 1) + timedelta(seconds=chance.randrange(10 * 365 * 86_400))
    url = f"https://site{int(100 ** chance.random())}.example/{chance.getrandbits(64):x}"
    language = chance.choice(["en", "en", "de", "fr"])
    return {"url": url, "date": time, "lang": language, "score": round(chance.random(), 4)}


def _pages(corpora: Corpora, target: Path) -> None:
    import pyarrow as pa
    from pyarrow import parquet

    chance, texts = random.Random(0), parquet.read_table(corpora["parquet"], columns=["text"])["text"]
    pages = pa.Table.from_pylist([_facts(chance) for _ in range(len(texts))]).append_column("text", texts)
    parquet.write_table(pages, target / "pages.parquet", row_group_size=10_000)


def _votes(corpora: Corpora, target: Path) -> None:
    """100 million made-up rows, each with an author as in `_records` and a number."""
    import numpy as np
    import pyarrow as pa
    from pyarrow import parquet

    chance, authors = np.random.default_rng(0), pa.array([f"author-{number:03}" for number in range(AUTHORS)])
    schema = pa.schema({"author": pa.string(), "n": pa.int64()})
    with parquet.ParquetWriter(target / "votes.parquet", schema) as writer:
        for _ in thinned(range(100), max(corpora.scale, 0.01)):
            names = authors.take((AUTHORS ** chance.random(MB)).astype(int))
            writer.write_table(pa.table([names, chance.integers(5000, size=MB)], schema))


def _wet(corpora: Corpora, target: Path) -> None:
    """A quarter of the prose as pages of 6 kB, in eight files."""
    for number, block in enumerate(thinned(_blocks(corpora["prose"], 6000), 0.25)):
        with (target / f"{number % 8}.warc.wet.gz").open("ab") as file:
            file.write(wrappers.as_wet(number, block))


def _html(corpora: Corpora, target: Path) -> None:
    """A tenth of the prose as pages of 10 kB."""
    for number, block in enumerate(thinned(_blocks(corpora["prose"], 10_000), 0.1)):
        (target / f"{number}.html").write_bytes(wrappers.as_html(block))


def _pdf(corpora: Corpora, target: Path) -> None:
    """Half of the prose that is ASCII, as documents of about ten pages."""
    blocks = (block for block in _blocks(corpora["prose"], 50_000) if block.isascii())
    for number, block in enumerate(thinned(blocks, 0.5)):
        (target / f"{number}.pdf").write_bytes(wrappers.as_pdf(block))


def _one_file(name: str, pack: Callable[[bytes], bytes], length: int, corpora: Corpora, target: Path) -> None:
    """A quarter of the prose in one file. Each `length` bytes are packed by themselves."""
    text = b"".join(thinned(_blocks(corpora["prose"], 50_000), 0.25))
    (target / name).write_bytes(b"".join(pack(text[at : at + length]) for at in range(0, len(text), length)))


def _zstd(text: bytes) -> bytes:
    import pyarrow

    return pyarrow.compress(text, "zstd", asbytes=True)


def _made_up(name: str, count: int, shared: int, own: range, corpora: Corpora, target: Path) -> None:
    """Texts of random words, of which the first are `shared` by all. Each is a record, or a line of a text file."""
    chance = random.Random(0)
    words = ["".join(chance.choices("abcdefghijklmnop", k=chance.randint(2, 8))) for _ in range(30_000)]
    template = chance.choices(words, k=shared)
    with (target / name).open("w") as file:
        for _ in range(int(count * corpora.scale)):
            text = " ".join([*template, *chance.choices(words, k=chance.choice(own))])
            file.write(f'{{"text": "{text}"}}\n' if name.endswith(".jsonl") else f"{text}\n")


def _one_csv(corpora: Corpora, target: Path) -> None:
    """Half of the records, whose texts have line breaks and quotes."""
    with (target / "records.csv").open("w", encoding="utf-8", newline="") as file:
        table = csv.DictWriter(file, ["id", "author", "text"])
        table.writeheader()
        table.writerows(thinned(_records(corpora), 0.5))


def _one_line(corpora: Corpora, target: Path) -> None:
    with (target / "line.txt").open("wb") as file:
        for block in _blocks(corpora.scaled(0.2)["code"], MB):
            file.write(block.replace(b"\n", b" ").replace(b"\r", b" "))


def _distinct(corpora: Corpora, target: Path) -> None:
    """Ten million words, no two alike: an odd multiplier permutes the numbers below a power of two."""
    words = [b"%012x" % (number * 0x9E3779B97F4B % 2**48) for number in range(int(10_000_000 * corpora.scale))]
    _write_large_files(target, [b"\n".join(b" ".join(words[at : at + 10]) for at in range(0, len(words), 10))])


def _long_tokens(corpora: Corpora, target: Path) -> None:
    """About 200 MB of tokens from 100 bytes to 1 MB long, which differ only at their ends."""
    chance = random.Random(0)
    lengths = [10**power for power in (2, 3, 4, 5, 6)]
    tokens = (
        b"Ab" * (chance.choice(lengths) // 2) + b"%d" % chance.randrange(50)
        for _ in range(int(900 * corpora.scale) + 1)
    )
    _write_large_files(target, tokens)


def _tiny_files(corpora: Corpora, target: Path) -> None:
    blocks = _blocks(corpora.full["prose"], 200)
    for number, block in enumerate(islice(thinned(blocks, 0.05), int(100_000 * corpora.scale))):
        folder = target / f"{number // 1000:02}"
        folder.mkdir(exist_ok=True)
        (folder / f"{number}.txt").write_bytes(block)


def _huge(corpora: Corpora, target: Path) -> None:
    """The code and the prose, copied four times over: about 10 GB. They are copies because links count once."""
    for number, path in enumerate(4 * (files(corpora["code"]) + files(corpora["prose"]))):
        shutil.copyfile(path, target / f"{number:02}.txt")


def _lists(name: str, corpora: Corpora, target: Path) -> None:
    """Phrases and benchmark items to look up: runs of the text's words, of which some are shuffled."""
    rng, paths = random.Random(0), files(corpora[name])
    for file, lengths, copied in (("phrases.txt", (2, 6), 0.5), ("items.txt", (20, 60), 0.1)):
        lines: dict[str, None] = {}
        while len(lines) < round(LISTED * corpora.scale):
            with (path := rng.choices(paths, [path.stat().st_size for path in paths])[0]).open("rb") as text:
                text.seek(rng.randrange(path.stat().st_size))
                words = regex.findall(WORD, text.read(1000).decode(errors="ignore"))[1:-1]
            length = rng.randint(*lengths)
            words = [word.lower() for word in words[:length]]
            if rng.random() > copied:
                rng.shuffle(words)
            if len(words) == length:
                lines[" ".join(words)] = None
        (target / file).write_text("".join(f"{line}\n" for line in lines))


RECIPES: dict[str, Callable[[Corpora, Path], None]] = {
    "tree": _tree,
    "code": _large_files("code", _code),
    "prose": _large_files("prose", _prose),
    "sample": _sample,
    "jsonl": _jsonl,
    "parquet": _parquet,
    "pages": _pages,
    "votes": _votes,
    "jsonl-gz": _gzipped,
    "jsonl-zst": _zstd_shards,
    "chats": partial(_chats, False),
    "chats-mixed": partial(_chats, True),
    "posts": partial(_posts, False),
    "posts-mixed": partial(_posts, True),
    "copies": partial(_made_up, "a.jsonl", 1_000_000, 40, range(1)),
    "template-70": partial(_made_up, "a.jsonl", 100_000, 404, range(85, 86)),
    "template-90": partial(_made_up, "a.jsonl", 100_000, 404, range(22, 23)),
    "tweets": partial(_made_up, "a.jsonl", 10_000_000, 0, range(5, 31)),
    "one-document": partial(_made_up, "a.txt", 500_000, 0, range(100, 101)),
    "lists-prose": partial(_lists, "prose"),
    "lists-code": partial(_lists, "code"),
    "wet": _wet,
    "html": _html,
    "pdf": _pdf,
    "cyrillic": _large_files("cyrillic", partial(_repeated, "Cyrillic", bytes(range(0xD0, 0xD4)))),
    "devanagari": _large_files("devanagari", partial(_repeated, "Devanagari", b"\xe0")),
    "chinese": _large_files("chinese", partial(_repeated, "Han", bytes(range(0xE4, 0xEA)))),
    "east-asian": _large_files("east-asian", _east_asian),
    "chinese-chain": _large_files("chinese-chain", partial(_chained, r"\p{Han}", bytes(range(0xE4, 0xEA)))),
    "japanese-chain": _large_files("japanese-chain", partial(_chained, r"\p{Han}\p{Hiragana}\p{Katakana}", b"\xe3")),
    "thai-chain": _large_files("thai-chain", partial(_chained, r"\p{Thai}", b"\xe0")),
    "one-zstd": partial(_one_file, "prose.txt.zst", _zstd, 4 * MB),
    "one-bz2": partial(_one_file, "prose.txt.bz2", bz2.compress, LARGE_FILE * 10),
    "one-multistream": partial(_one_file, "prose.txt.bz2", bz2.compress, MB),
    "one-gzip": partial(_one_file, "prose.txt.gz", partial(gzip.compress, compresslevel=4), LARGE_FILE * 10),
    "one-csv": _one_csv,
    "one-line": _one_line,
    "distinct": _distinct,
    "long-tokens": _long_tokens,
    "tiny-files": _tiny_files,
    "huge": _huge,
}

if __name__ == "__main__":
    for wanted in sys.argv[1:] or [name for name in RECIPES if name != "huge"]:
        print(Corpora(default_folder())[wanted])
