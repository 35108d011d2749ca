"""Telling the binary files of a count from its other files that gave no row."""

import pyarrow as pa
import pytest

from cluster.inputs import files, report
from cluster.inputs.finding import find
from cluster.results.binaries import BinaryFiles

PICTURES = [f"{number}.png" for number in range(5)]


@pytest.fixture
def listed(tmp_path, monkeypatch):
    """Gives the names that stay in the index of five pictures and a text with no word."""
    monkeypatch.chdir(tmp_path)
    for name in PICTURES:
        (tmp_path / name).write_text("\0 pixels")
    (tmp_path / "dots").write_text("...")
    sources = find(["."]).sources
    index = pa.table({"name": [source.name for source in sources], "rows": [0] * len(sources)})
    return lambda: BinaryFiles({report.BINARY_FILES: len(PICTURES)}).unlisted(index, sources)["name"].to_pylist()


def test_files_are_read_again_only_until_the_texts_are_found(listed, monkeypatch):
    opened, open_here = [], files.open_here
    monkeypatch.setattr(files, "open_here", lambda source: opened.append(source.name) or open_here(source))
    assert listed() == opened == ["dots"]


@pytest.mark.parametrize("gone", ["0.png", "dots"])
def test_a_file_that_has_gone_since_the_count_is_told_by_the_others(listed, tmp_path, gone):
    (tmp_path / gone).unlink()
    assert listed() == ["dots"]
