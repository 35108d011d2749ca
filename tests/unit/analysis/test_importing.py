"""`import` reads frequency lists as people save them, or says why not and stores nothing."""

import pytest

import cluster
from cluster import ClusterError, cli
from tests.support.stored import rows_of

TEA = [("tea", 1205), ("café", 2), ("1984", 1)]
TEXT = 'The tea, the "Tea" and =1+1 \'=a -b - c:\\new\\\ttab 東京の夜 U.S.A. don’t count 12\n  12 a,b;c\r\n'


def imported(tmp_path, name, content, **options):
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return rows_of(cluster.import_list(tmp_path / name, "list", **options).table())


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "tea 1200\nTea  5\n\ncafe\u0301 2 \n1984 1\nnone 0"),
        ("a.txt", "   1205 tea\n      1 1984\n      2 CAFÉ\n     40 \n"),
        ("a", "\ufeffword frequency\r\ntea 1,205\r\ncafé 2\r\n1984 1\r\n"),
        ("a.txt", "1205\ttea\n2\tcafé\n1\t1984\n".encode("utf-16")),
        ("a.tsv", '"Rank"\t"Word"\t"Freq"\n1\t"tea"\t1205\n2\t"café"\t2\t\n3\t"1984"\t1\n'),
        ("a.csv", "tea,1205\ncafé,2.0\n1984,1\n"),
        ("a.csv", "tea,2.05E+02\ntea,1e+03\ncafé,2\n1984,1\n"),
        ("a.csv", "My list;;\n;;\nMot;Count;\ntea;1.205;\n;;\ncafé;2;\n1984;1;\n"),
        ("a.csv", ',word,count\n0,tea,"1,205"\n1,café,2\n2,1984,1\n'),
        ("counter.json", '{"tea": 1205, "caf\\u00e9": 2,\n"1984": 1}'),
        (
            "antconc.txt",
            "#Word Types: 3\r\n#Tokens: 1208\r\n#Hits: 0\r\n1\t1205\ttea\t\r\n2\t2\tcafé\t\r\n3\t1\t1984\t\r\n",
        ),
        ("leipzig.txt", "1\t!\t900\n101\ttea\t1205\n102\tcafé\t2\n103\t1984\t1\n"),
        (
            "wordsmith.txt",
            "N\tWord\tFreq.\t%\tTexts\t%\n1\tTEA\t1,205\t99\t3\t100\n2\tCAFÉ\t2\t\t1\t33\n3\t1984\t1\t\t1\t33\n",
        ),
        ("tidytext.csv", '"","word","n","all"\n"1","tea",1205,1208\n"2","café",2,1208\n"3","1984",1,1208\n'),
        ("a.txt", "word,n\ntea,1205\ncafé,2\n1984,1\n"),
        ("a.txt", "Word list 2026\n\ntea 1205\ncafé 2\n1984 1\n"),
        ("a.txt", "word tag count\ntea noun 1205\ncafé noun 2\n1984 year 1\n"),
        ("a.json", '[{"term": "tea", "n": 1205}, {"term": "café", "n": 2}, {"term": 1984, "n": 1}]'),
    ],
)
def test_common_lists(tmp_path, name, content):
    assert imported(tmp_path, name, content) == TEA


RULES = [{}, {"bag": 2}, {"tokens": "whitespace", "keep_case": True, "ngram": 2}, {"count": "chars"}]
RULES += [{"count": "lines"}, {"pattern": r"[A-Z]\w+ ?\w*"}]


@pytest.mark.parametrize("rule", RULES)
def test_all_that_we_write_comes_back(tmp_path, rule):
    cluster.count(texts=[TEXT], name="counted", **rule)
    for name in "o.tsv", "o.txt.gz", "o.csv", "o.jsonl.zst", "o.parquet", "o/":
        assert cli.run(["show", "counted", "-o", f"{tmp_path}/{name}"]) == 0
        back = cluster.import_list(f"{tmp_path}/{name}", "back", replace=True, **rule)
        assert back.table() == cluster.result("counted").table(), name


RECORDS = [{"text": "a b a c 7", "who": "=x", "n": 1}, {"text": "a d", "who": "=x", "n": 1}]
RECORDS += [{"text": "b b d", "who": "", "n": 2}, {"text": "e", "who": "5", "n": 2}]


@pytest.mark.parametrize("by", [[], ["who"], ["who", "n"]])
@pytest.mark.parametrize("more", [{}, {"documents": True}, {"documents": True, "columns": "rank"}])
def test_our_groups_and_documents_come_back(tmp_path, by, more):
    expected = rows_of(cluster.count(RECORDS, by=by, documents="documents" in more))
    for name in "o.csv", "o.jsonl", "o.parquet":
        cluster.count(RECORDS, by=by, output=tmp_path / name, **more or {"columns": "rank,coverage"})
        back = cluster.import_list(tmp_path / name, "back", replace=True)
        assert rows_of(back.table(by=back.catalogue.groupings)) == expected, name


@pytest.mark.parametrize("rows", ["Tea,3,2\ntea,2,2\n", "tea,5,6\n", "tea,5,\n"])
def test_documents_that_may_be_wrong_are_left_out(tmp_path, caplog, rows):
    assert imported(tmp_path, "a.csv", f"word,count,documents\n{rows}") == [("tea", 5)]
    assert "left out the column of documents" in caplog.text


def test_keys_take_the_form_that_a_count_would_give(tmp_path, caplog):
    assert imported(tmp_path, "a", "re-use 3\nUse, 1\n-- 7\nDon’t 1\n") == [("use", 4), ("re", 3), ("don't", 1)]
    assert "left out 1 row" in caplog.text and "split 1 row" in caplog.text
    assert imported(tmp_path, "b", "这是 2\n书 1\n", replace=True) == [("是", 2), ("这", 2), ("书", 1)]
    assert imported(tmp_path, "b", "New York 2\nnew 1\n", replace=True) == [("new", 3), ("york", 2)]
    assert imported(tmp_path, "b", "a b c 2\nb-c 1\nd 9\n", ngram=2, replace=True) == [("b c", 3), ("a b", 2)]
    assert imported(tmp_path, "b", "2 York New\n1 new  york\n", bag=2, replace=True) == [("new york", 3)]


def test_a_counter_may_hold_the_names_of_columns(tmp_path):
    assert imported(tmp_path, "a.json", '{"word": 5, "count": 2}') == [("word", 5), ("count", 2)]


def test_lines_above_the_first_row_are_named(tmp_path, caplog):
    assert imported(tmp_path, "a.csv", "My list\nmot,nombre\ntea,5\n") == [("tea", 5)]
    assert "2 rows were skipped above the data: 'My list', 'mot, nombre'" in caplog.text


@pytest.mark.parametrize(
    ("name", "content", "says", "advice", "rows"),
    [
        (
            "a",
            "tea 5\n\nowl five\nend 1\n",
            "line 3: 'five', beside 'owl', is not a count",
            {"lenient": True},
            "tea 5 end 1",
        ),
        ("a.csv", "word,count\nowl,NA\ntea,5\n", "row 2: 'NA'", {"lenient": True}, "tea 5"),
        ("a.json", '{"word": 5, "count": 2, "owl": null}', "row 3", {"lenient": True}, "word 5 count 2"),
        ("a", "tea 5\nowl\n", "line 2", {"lenient": True}, "tea 5"),
        ("a", "tea\t5\nowl\t1\t2\n", "line 2: it is not one key", {"lenient": True}, "tea 5"),
        ("a", "tea 5\nowl -1\n", "line 2: '-1'", {"lenient": True}, "tea 5"),
        ("a.csv", "word,count\n\ntea,5\nowl,2.5\n", "row 3: '2.5'", {"lenient": True}, "tea 5"),
        ("a.jsonl", '{"key": "tea", "count": 5}\n{"count": 2}\n', "row 2", {"lenient": True}, "tea 5"),
        ("a", "7 5\n8 1\n", "which is the key", {"count_column": "2"}, "7 5 8 1"),
        ("a", "1 tea 5\n", "which is the key", {"key_column": "2", "count_column": "3"}, "tea 5"),
        ("a.tsv", "7\t5\n", "which is the key", {"count_column": "1"}, "5 7"),
        ("a.tsv", "tea\t1999\t5\n", "2: '1999'.*count_column", {"count_column": "3"}, "tea 5"),
        ("a.tsv", "a\t1999\t5\nb\t1999\t3\nc\t1999\t2\n", "count_column", {"count_column": "3"}, "a 5 b 3 c 2"),
        ("a.tsv", "a\tn\t5\nb\tn\t3\nc\tv\t2\n", "key_column", {"key_column": "1", "count_column": "3"}, "a 5 b 3 c 2"),
        ("a.tsv", "tea\tnoun\t5\n", "key_column", {"key_column": "1", "count_column": "3"}, "tea 5"),
        ("a.txt", "tea:5\nowl:2\n", "separator", {"separator": ":"}, "tea 5 owl 2"),
        ("a.tsv", "a\t5\t2\nb\t3\t2\nc\t2\t1\n", "count_column", {"count_column": "2"}, "a 5 b 3 c 2"),
        ("a.csv", "tea,5\nowl,2\nTotal,7\n", "row 3: .*total of the rows above", {"lenient": True}, "tea 5 owl 2"),
        ("a", b"caf\xe9 5\n", "line 1: not valid UTF-8", {"encoding": "cp1252"}, "café 5"),
    ],
)
def test_a_fault_is_named_and_its_advice_works(tmp_path, name, content, says, advice, rows):
    with pytest.raises(ClusterError, match=f"{name}: .*{says}"):
        imported(tmp_path, name, content)
    assert cluster.list_results() == []
    assert " ".join(f"{key} {count}" for key, count in imported(tmp_path, name, content, **advice)) == rows


@pytest.mark.parametrize(
    "content", ["", "word count\n", "a 1\nb 1.2E+07\n", "a 1.500\nb 2.250\n", f"a {10**18 - 1}\n" * 10]
)
def test_a_list_without_usable_counts_replaces_nothing(tmp_path, content):
    imported(tmp_path, "a", "tea 5\n")
    with pytest.raises(ClusterError):
        imported(tmp_path, "a", content, replace=True)
    assert rows_of(cluster.result("list").table()) == [("tea", 5)]


def test_a_long_list_is_read_to_its_end(tmp_path):
    lines = "".join(f"w{number % 50_000} 1\n" for number in range(150_000))
    assert {count for _, count in imported(tmp_path, "a", lines, memory="1M")} == {3}
    with pytest.raises(ClusterError, match="line 150001"):
        imported(tmp_path, "a", lines + "1 w\n", replace=True)
