"""A sink that asks for them is told where documents begin and end."""

import pytest

from cluster.inputs.texts import read_documents
from cluster.options import Reading
from tests.support.reading import Read, json_lines, parquet, pieces_of, write


class Told(Read):
    def __init__(self, path, cuts=(), **options):
        reading = Reading(**options)
        super().__init__(pieces_of(path, reading, cuts))
        self.told = []
        read_documents(self, reading, self)

    def name_documents(self, documents):
        self.told.append(documents)

    @property
    def numbered(self):
        numbers = [number for documents in self.told for number in documents.numbers.tolist()]
        return list(zip(numbers, (text.decode() for _, text in self.texts), strict=True))


RECORDS = [{"a": "x", "b": ["y", "z"]}, {"a": None, "b": []}, {"a": "u", "b": ["v"]}, {"a": None, "b": None}]


@pytest.mark.parametrize("name", ["a.jsonl", "a.parquet"])
def test_the_texts_of_a_record_come_together(tmp_path, name):
    table = {key: [record[key] for record in RECORDS] for key in "ab"}
    read = Told(write(tmp_path / name, json_lines(*RECORDS) if "json" in name else parquet(table)), field=("a", "b"))
    assert read.numbered == [(0, "x"), (0, "y"), (0, "z"), (2, "u"), (2, "v")]
    assert read.told[-1].records == 4


def test_records_that_are_read_one_by_one_keep_their_places(tmp_path):
    path = write(tmp_path / "a.jsonl", json_lines({"text": "a"}, {"Text": "b"}, {"text": "c"}))
    assert Told(path).numbered == [(0, "a"), (1, "b"), (2, "c")]
    write(path, '{"text": "a"}\n{"text": oops}\n{"text": "c"}\n')
    assert Told(path, lenient=True).numbered == [(0, "a"), (2, "c")]


def test_a_file_says_whether_it_is_cut(tmp_path):
    write(tmp_path / "a.txt", "one")
    write(tmp_path / "b.txt", "one two three")
    read = Told(tmp_path, cuts=[5])
    assert sorted(piece.is_whole for documents in read.told for piece in documents.pieces) == [False, False, True]
    assert {documents.records for documents in read.told} == {None}
