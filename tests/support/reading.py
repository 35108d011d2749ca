"""Runs the readers with no engine and no kernel: a word is whatever lies between white space or holes."""

import importlib
import io
import json
import re
from collections import Counter
from dataclasses import dataclass, field
from itertools import pairwise

import pyarrow as pa
import pyarrow.parquet as pq

from cluster.inputs.discovery.search import find
from cluster.inputs.filesystems.growing import open_here
from cluster.inputs.formats import most_pieces
from cluster.inputs.pieces import read_piece
from cluster.inputs.records.rows import records_in
from cluster.inputs.texts import read_texts
from cluster.messages import Message
from cluster.model import Piece
from cluster.options import Reading

SPACE = re.compile(rb"\s")


def words_in(data):
    return [word.decode() for word in bytes(data).replace(b"\xff", b" ").split()]


@dataclass
class Read:
    """Both the task's context and its sink."""

    memory = 1 << 30

    pieces: list = field(default_factory=list)
    texts: list = field(default_factory=list)  # (group, bytes), whole texts and the pieces of long ones
    pairs: Counter = field(default_factory=Counter)  # of adjacent words in long texts
    refusals: dict = field(default_factory=dict)
    tallies: Counter = field(default_factory=Counter)
    records: list = field(default_factory=list)
    batches: list = field(default_factory=list)
    reads: list = field(default_factory=list)
    partly_used: bool = False
    done: int = 0
    calls: int = 0
    _long: tuple = (None, b"", b"")

    @property
    def strings(self):
        return sorted(text.decode() for _, text in self.texts)

    @property
    def grouped(self):
        return sorted((group, text.decode()) for group, text in self.texts)

    @property
    def words(self):
        return Counter(word for _, text in self.texts for word in words_in(text))

    @property
    def reason(self):
        (reason,) = self.refusals.values()
        return reason

    def open(self, source):
        file, reads = open_here(source), self.reads

        class Logged:
            close = file.close

            def read_at(self, offset, length):
                reads.append(length)
                return file.read_at(offset, length)

        return Logged()

    def refuse(self, source, reason, *, partly_used):
        self.refusals.setdefault(source.name, Message(reason))
        self.partly_used |= partly_used

    def progress(self, size):
        assert size >= 0
        self.done += size

    def uses(self, feature):
        pass

    def tally(self, name, amount=1):
        self.tallies[name] += amount

    def next_cut(self, data, start, stop):
        match = SPACE.search(data, start, stop)
        return match.start() if match else None

    def add_texts(self, data, offsets, groups=None):
        self.calls += 1
        names = [None] * (len(offsets) - 1) if groups is None else groups.to_pylist()
        self.texts += [(name, bytes(data[a:b])) for name, (a, b) in zip(names, pairwise(offsets), strict=True)]

    def add_part(self, data, group=None):
        self._long = (group, self._long[1] + bytes(data), b"")

    def look_ahead(self, data):
        self._long = (*self._long[:2], self._long[2] + bytes(data))
        return bool(words_in(self._long[2]))

    def end_text(self):
        (group, text, after), self._long = self._long, Read._long
        self.texts.append((group, text))
        self.pairs.update(pairwise(words_in(text) + words_in(after)[:1]))


def pieces_of(path, reading, cuts=()):
    pieces = []
    for source in find([path]).sources:
        inner = sorted({cut for cut in cuts if 0 < cut < source.size}) if most_pieces(source, reading) != 1 else []
        pieces += [Piece(source, start, end) for start, end in pairwise([0, *inner, source.size])]
    return pieces


def texts_of(path, cuts=(), **options):
    reading = Reading(**options)
    read = Read(pieces_of(path, reading, cuts))
    read_texts(read, reading, read)
    assert read.done == sum(piece.end - piece.start for piece in read.pieces)
    return read


def read_records(context, piece, reading, columns):
    return read_piece(context, piece, reading, lambda opened: records_in(opened, columns))


def records_of(path, cuts=(), columns=None, **options):
    reading = Reading(**options)
    read = Read(pieces_of(path, reading, cuts))
    read.batches = [batch for piece in read.pieces for batch in read_records(read, piece, reading, columns)]
    read.records = [row for batch in read.batches for row in (batch if isinstance(batch, list) else batch.to_pylist())]
    return read


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def json_lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def parquet(table, **options):
    target = io.BytesIO()
    pq.write_table(pa.table(table), target, **options)
    return target.getvalue()


def arrow(table, stream=False, compression=None):
    """In batches of two rows."""
    table, target, options = pa.table(table), io.BytesIO(), pa.ipc.IpcWriteOptions(compression=compression)
    with (pa.ipc.new_stream if stream else pa.ipc.new_file)(target, table.schema, options=options) as writer:
        writer.write_table(table, 2)
    return target.getvalue()


def small_blocks(patch, size):
    """Makes small files cross many block edges."""
    names = "open_piece", "division", "blocks", "content", "readers.json", "readers.csv", "texts"
    # All are imported first: one that was imported under the patch would keep the small size for good.
    for module in [importlib.import_module(f"cluster.inputs.{name}") for name in names]:
        patch.setattr(module, "BLOCK", size)
    patch.setattr("cluster.inputs.texts.SMALL_FILE", -1)
