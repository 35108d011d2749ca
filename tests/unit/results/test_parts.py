"""Globs in parts, and the files that the -o of a stored result must not replace."""

import pytest

import cluster
from cluster import ClusterError, cli
from tests.support.stored import rows_of, store


def keys(*parts):
    return "".join(row.key for row in cluster.selection(parts).ranking().page().rows)


def test_a_glob_selects_files_and_folders_unless_it_is_a_real_name():
    names = ["d/1801.txt", "d/18x/deep.txt", "d/1901.txt", "d/[1].txt", "d/1.txt", "e/*"]
    store("r", {name: {key: 1} for name, key in zip([*names, "e/z"], "abcdefg", strict=True)}, refused=["d/1850.txt"])
    assert keys("r:./d/18*", "r:d/1801.txt") == "ab"
    assert keys("r:*/1[89]01.txt") == "ac"
    assert keys("r:**/deep.*") == "b"
    assert [keys("r:d/[1].txt"), keys("r:e/*"), keys("r:e/?")] == ["d", "f", "fg"]
    assert [len(cluster.selection(part).refusals) for part in ("r:d/18*", "r:d/19*")] == [1, 0]
    with pytest.raises(ClusterError, match=r"nothing in r matches d/2\*"):
        keys("r:d/2*")


def test_a_glob_selects_values_of_a_field():
    store("r", {"news/uk": {"a": 1}, "news": {"b": 1}, "blog": {"c": 1}}, by="kind")
    assert keys("r:n*") == "ab"
    records = [
        {"text": text, "lang": lang, "year": year}
        for text, lang, year in map(str.split, ["a en 1999", "b en 2021", "c de 2020"])
    ]
    cluster.count(records, by=["lang", "year"], name="two")
    assert [keys("two:*/20*"), keys("two:e?")] == ["bc", "ab"]


@pytest.mark.parametrize("command", ["show r", "show all", "compare r all", "collocations r"])
def test_an_output_never_replaces_a_file_that_was_counted(tmp_path, monkeypatch, capsys, command):
    (text := tmp_path / "a.txt").write_text("my only copy\n")
    monkeypatch.chdir(tmp_path)
    cluster.count("a.txt", ngram=2, name="r", local=True)
    cluster.sum_results("all", "r")
    monkeypatch.chdir("/")
    assert cli.run([*command.split(), "-o", str(text)]) == 2
    assert "both an input and the output" in capsys.readouterr().err
    assert text.read_text() == "my only copy\n"
    (other := tmp_path / "b.txt").write_text("anything\n")
    assert cli.run([*command.split(), "-o", str(other)]) == 0
    assert other.read_text().startswith(rows_of(cluster.result("r").table())[0][0])
