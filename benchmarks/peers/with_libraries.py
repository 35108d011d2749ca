"""A plain script on the libraries that we read with: `python -m benchmarks.peers.with_libraries FORMAT FOLDER`."""

import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import regex

from benchmarks.peers import WORD


def wet(path: Path) -> Iterator[str]:
    from fastwarc.warc import ArchiveIterator, WarcRecordType

    with path.open("rb") as file:
        for record in ArchiveIterator(file, WarcRecordType.conversion, parse_http=False):
            yield record.reader.read().decode()


def html(path: Path) -> Iterator[str]:
    from selectolax.lexbor import LexborHTMLParser

    tree = LexborHTMLParser(path.read_bytes())
    tree.strip_tags(["script", "style"])
    yield tree.body.text()


def pdf(path: Path) -> Iterator[str]:
    import pypdfium2

    for page in pypdfium2.PdfDocument(path):
        yield page.get_textpage().get_text_range()


def main(format: str, folder: str) -> None:
    # Splitting at spaces, and matching only the distinct pieces, is faster than matching all of the text.
    pieces: Counter[str] = Counter()
    for path in Path(folder).iterdir():
        for text in {"wet": wet, "html": html, "pdf": pdf}[format](path):
            pieces.update(text.split())
    words, find = Counter[str](), regex.compile(WORD).findall
    for piece, count in pieces.items():
        for word in find(piece):
            words[word.lower()] += count
    rows = sorted(words.items(), key=lambda row: (-row[1], row[0]))
    sys.stdout.buffer.write("".join(f"{word}\t{count}\n" for word, count in rows).encode())


if __name__ == "__main__":
    main(*sys.argv[1:])
