"""`cluster.clean`, held against a plain reference that compares all pairs."""

import bz2
import datetime
import gzip
import json
import lzma
import random
import re
import sys
from collections import Counter
from decimal import Decimal
from importlib import import_module
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import cluster
from cluster.analysis.cleaning import duplicates
from cluster.analysis.cleaning.job import Cleaning
from cluster.cli.clean import show
from cluster.inputs import blocks
from cluster.jobs import driver
from cluster.jobs.destination import Destination
from cluster.model import Observer
from cluster.options import Placement, Rule
from tests.support import reading, reference

WORDS = [
    *map(str, range(40)),
    "Tea",
    "tea",
    "é",
    "E\u0301",
    "Слово",
    "x" * 16,
    "X" * 17,
    "y" * 40,
    "t\xadea",
    "我们喜欢",
]
BOILERPLATE = ["Sign up", " Sign up\u00a0", "", "  ", "Menu | 1 2 3", "?"]
LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


class Notes(Observer, list):
    def note(self, message):
        self.append(message)

    def __bool__(self):
        return True


def write(name, content):
    reading.write(Path(name), content)


def clean(*paths, **options):
    return [tuple(row.values()) for row in cluster.clean(*paths, local=True, progress=False, **options).to_pylist()]


def jsonl(*texts):
    return "".join(json.dumps({"text": text}) + "\n" for text in texts)


def files_in(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def runs_of(words, size=5):
    return {tuple(words[start : start + size]) for start in range(max(len(words) - size + 1, bool(words)))}


def expected(documents, rule, items, min_words=0, overlap=0, duplicates=None, similarity=0.8, repeated_lines=0):
    """Takes texts by file and number. Returns the report, and the texts that are left."""
    report, kept, first_with, sets = {}, {}, {}, {}
    windows = [
        runs_of(words, overlap) if len(words := reference.tokens(item, rule)) >= overlap else set() for item in items
    ]
    for place, text in documents.items():
        words = reference.tokens(text, rule)
        touched = [number for number, item in enumerate(windows, 1) if overlap and item & runs_of(words, overlap)]
        runs = runs_of(words)
        alike = ((other, len(runs & theirs) / len(runs | theirs)) for other, theirs in sets.items() if runs)
        if len(words) < min_words:
            report[place] = "short", None, None, None
        elif touched:
            report[place] = "overlap", "phrases", touched[0], None
        elif duplicates and first_with.setdefault(text, place) != place:
            report[place] = "exact", *first_with[text], 1
        elif duplicates == "near" and (matches := [(*other, share) for other, share in alike if share >= similarity]):
            report[place] = "near", *matches[0]
        else:
            kept[place], sets[place] = text, runs
    holders = Counter(line for text in kept.values() for line in {line.strip() for line in LINE.findall(text)} if line)
    for place, text in list(kept.items()) if repeated_lines else ():
        kept[place] = "".join(line for line in LINE.findall(text) if holders[line.strip()] < repeated_lines)
        if not reference.tokens(kept[place], rule):
            report[place] = "empty", None, None, None
            del kept[place]
    return [(*place, *report[place]) for place in sorted(report)], list(kept.values())


def random_texts(chance, count):
    """Some are new, and some are copies of earlier ones with a few words changed."""
    made = []
    for _ in range(count):
        words = [chance.choice(WORDS) + " " for _ in range(chance.choice([0, 1, 3, 5, 6, 30, 80, 2500 // count]))]
        words += [f"\n{chance.choice(BOILERPLATE)}{chance.choice([chr(10), chr(13), ''])}"] * chance.randrange(3)
        if made and chance.random() < 0.6:
            words = list(chance.choice(made))
            for _ in range(chance.randrange(3)):
                words.insert(chance.randint(0, len(words)), chance.choice(WORDS) + chance.choice([" ", ", ", "\r\n"]))
        made.append(words)
    return ["".join(words) for words in made]


@pytest.mark.parametrize("seed", range(12))
def test_it_removes_what_comparing_all_pairs_does_at_any_cuts(seed, monkeypatch):
    chance = random.Random(seed)
    texts = random_texts(chance, 90)
    rule = chance.choice([{}, {}, {"keep_case": True}, {"tokens": "whitespace"}, {"pattern": r"\w\w?"}])
    steps = (
        {"duplicates": "exact"} if seed % 4 == 3 else {"duplicates": "near", "similarity": (0.8, 0.5, 0.9)[seed % 4]}
    )
    steps |= dict(chance.sample([("min_words", 2), ("overlap", 4), ("repeated_lines", 3)], seed % 4))
    items = ["tea", *(" ".join(text.split()[2:9]) or "none" for text in chance.sample(texts, 4))]
    write("d/a.jsonl", jsonl(*texts[:40]))
    write("d/b/c.txt", texts[40])
    pq.write_table(pa.table({"text": texts[41:60]}), "d/b.parquet", row_group_size=4)
    write("d/z.jsonl.gz", gzip.compress(jsonl(*texts[60:]).encode()))
    spans = {
        "d/a.jsonl": texts[:40],
        "d/b.parquet": texts[41:60],
        "d/b/c.txt": texts[40:41],
        "d/z.jsonl.gz": texts[60:],
    }
    documents = {(name, number): text for name in spans for number, text in enumerate(spans[name], 1)}
    report, left = expected(documents, Rule(**rule), items, **steps)

    options = rule | steps | {"phrases": items if "overlap" in steps else None}
    assert clean("d", to="first", maps=1, **options) == report
    monkeypatch.setattr(blocks, "BLOCK", 700)
    monkeypatch.setattr(duplicates, "_COPIES_IN_SORTING", 500)
    monkeypatch.setattr(duplicates, "_MEMBERS_AT_ONCE", 7)
    sizing = {"maps": chance.randint(2, 9), "reducers": chance.randint(1, 4), "memory": "1M"}
    assert clean(["d/z.jsonl.gz", "d"], to="second", **sizing, **options) == report
    copy = files_in("first")
    assert copy == files_in("second")
    lines = copy["a.jsonl"].splitlines(), gzip.decompress(copy["z.jsonl.gz"]).splitlines()
    first, last = ([json.loads(line)["text"] for line in some] for some in lines)
    whole = [copy["b/c.txt"].decode()] if "b/c.txt" in copy else []
    assert [*first, *pq.read_table("first/b.parquet")["text"].to_pylist(), *whole, *last] == left


@pytest.mark.parametrize(("similarity", "runs"), [(0.8, 5), (0.8, 50), (0.8, 500), (0.5, 6), (0.5, 200), (0.95, 200)])
def test_it_finds_99_in_100_pairs_just_at_the_limit_and_none_just_under(similarity, runs):
    texts, pairs, shared = [], 1000, round(runs * similarity)
    for pair in range(pairs + 100):
        words = [f"{pair}x{place}" for place in range(runs + 4)]
        # Of all the runs, each of the two lacks some at one end.
        lacking = runs - shared + (pair >= pairs)
        texts += [" ".join(words[: len(words) - lacking // 2]), " ".join(words[lacking - lacking // 2 :])]
    report = clean(texts=texts, duplicates="near", similarity=similarity)
    assert all(row[2:] == ("near", "the texts", row[1] - 1, similarity) and row[1] <= 2 * pairs for row in report)
    assert len(report) >= 0.99 * pairs


def test_a_document_is_never_removed_through_a_chain():
    texts = [" ".join(map(str, range(start, start + 104))) for start in range(0, 70, 7)]
    assert [row[1::3] for row in clean(texts=texts, duplicates="near")] == [(n + 1, n) for n in range(1, 10, 2)]


def test_pages_of_one_template_go_if_they_are_alike_and_are_counted_if_they_crowd_a_bucket():
    def pages(own):
        return [" ".join([*map(str, range(104)), *(f"{page}x{n}" for n in range(own))]) for page in range(400)]

    notes = Notes()
    assert [row[4] for row in clean(texts=pages(5), duplicates="near", observer=notes)] == [1] * 399
    assert notes == []
    assert clean(texts=pages(21), duplicates="near", observer=notes) == []
    assert re.fullmatch(r"kept [23]\d\d documents that had too many earlier candidates .*", notes[0])


def test_where_names_what_it_removes_and_ids_name_documents_and_items():
    records = [("a", "en", "x y"), ("b", "fr", "x y"), ("c", "en", "x y"), ("d", "en", "p q r"), ("e", "fr", None)]
    table = pa.table(dict(zip(("id", "lang", "text"), zip(*records, strict=True), strict=True)))
    pq.write_table(table, "a.parquet", row_group_size=1)
    write("p.csv", "n,q,a\nq1,s,t\nq2,o,q r\n")
    options = {"where": "lang=en", "duplicates": "exact", "phrases": "p.csv", "phrases_field": ["q", "a"], "overlap": 2}
    assert clean("a.parquet", id="id", phrases_id="n", maps=3, to="out", observer=(notes := Notes()), **options) == [
        ("a.parquet", "b", "where", None, None, None),
        ("a.parquet", "c", "exact", "a.parquet", "a", 1),
        ("a.parquet", "d", "overlap", "p.csv", "q2", None),
        ("a.parquet", "e", "where", None, None, None),
    ]
    assert "items of under 2 words remove nothing: q1 ('s'), q1 ('t'), q2 ('o')" in notes
    assert pq.read_table("out/a.parquet") == table[:1]
    assert [row[1::3] for row in clean(table, **options)] == [(2, None), (3, 1), (4, 2), (5, None)]


def test_a_record_with_several_texts_is_one_document():
    chats = [["a b", "c"], ["a", "b c"], ["a b", "c"], ["a b\nHello", "d"], ["Hello\n", "e"]]
    lines = [json.dumps({"turns": [{"who": "Hello", "say": text} for text in chat]}) + "\n" for chat in chats]
    write("a.jsonl", "".join(lines))
    assert [row[1:3] for row in clean("a.jsonl", field="turns.say", duplicates="exact")] == [(3, "exact")]
    report = clean("a.jsonl", field="turns.say", duplicates="near", repeated_lines=2, to="out")
    assert [row[1:3] for row in report] == [(2, "near"), (3, "exact")]
    rest = [lines[0].replace("a b", ""), lines[3].replace(r"a b\nHello", ""), lines[4].replace(r"Hello\n", "")]
    assert Path("out/a.jsonl").read_text() == "".join(rest)


def test_rows_from_python_are_numbered_through_changes_of_schema():
    tables = [{"text": "a", "n": 1}] * 70_000 + [{"text": "b", "n": "x"}] * 2
    assert clean(iter(tables), duplicates="exact", where="n!=0")[-1] == (
        "the data",
        70_002,
        "exact",
        "the data",
        70_001,
        1,
    )


KEPT, COPY = b' {"text" : "caf\\u00e9", "n":1.50}\t\r\n', '{"text":"café"}\n'.encode()


@pytest.mark.parametrize(
    ("name", "content", "options", "copy_name", "copy"),
    [
        ("a.jsonl", KEPT + COPY + b'\n{"text":"b"}', {}, "a.jsonl", KEPT + b'{"text":"b"}'),
        ("a.json", KEPT + COPY, {}, "a.json", KEPT),
        ("a.jsonl", KEPT + b'{"text":"b"} {"text":"b"}\n', {}, "a.jsonl", KEPT + b'{"text":"b"}\n'),
        ("a.jsonl", KEPT + b'{"text":\n{"text":"\xe9"}\n', {"lenient": True}, "a.jsonl", KEPT + b'{"text":"\xe9"}\n'),
        ("a.json", b'[\n {"text":\n"a"},\n {"text": "a"}\n]', {}, "a.json.jsonl", b'{"text": "a"}\n'),
        ("a.txt", b"a\r\n\n \nb\ra\nc", {"format": "lines"}, "a.txt", b"a\r\n \nb\rc"),
        ("a.csv", b'n,text\n1,"a\nb"\n2,"a\nb"\n', {}, "a.csv.jsonl", b'{"n": "1", "text": "a\\nb"}\n'),
        ("a.jsonl", b"\n" + KEPT, {}, "a.jsonl", b"\n" + KEPT),
        ("a.jsonl", '{"text":"café"}\n'.encode("cp1252"), {"encoding": "cp1252"}, "a.jsonl", COPY),
        ("a.html", b"<p>a</p>", {}, "a.html", b"<p>a</p>"),
        ("a.jsonl", COPY, {"min_words": 2}, "a.jsonl", b""),
    ],
)
def test_the_copy_keeps_the_bytes_of_each_format(name, content, options, copy_name, copy):
    write(f"d/x/{name}", content)
    clean("d", duplicates="exact", to="out", **options)
    assert files_in("out") == {f"x/{copy_name}": copy, "_SUCCESS": b""}


@pytest.mark.parametrize("ending", ["gz", "bz2", "xz", "zst"])
def test_the_copy_keeps_the_compression(ending):
    zstd = import_module("compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd")
    codec = {"gz": gzip, "bz2": bz2, "xz": lzma, "zst": zstd}[ending]
    for name, text in {"a.jsonl": jsonl("a", "a"), "b.csv": "text\nb\n", "c.txt": "c\nx", "d.txt": "x"}.items():
        write(f"d/{name}.{ending}", codec.compress(text.encode()))
    clean("d", duplicates="exact", repeated_lines=2, to="out")
    copy = {name: codec.decompress(data).decode() for name, data in files_in("out").items() if name != "_SUCCESS"}
    assert copy == {f"a.jsonl.{ending}": jsonl("a"), f"b.csv.jsonl.{ending}": jsonl("b"), f"c.txt.{ending}": "c\n"}


@pytest.mark.parametrize("text_type", [pa.string(), pa.large_string(), pa.dictionary(pa.int32(), pa.string())])
def test_a_copy_of_parquet_has_the_same_schema_and_codec(text_type):
    def table(texts):
        columns = {
            "text": pa.array(texts, text_type),
            "size": pa.DictionaryArray.from_arrays([1, 0, 1, 0], ["small", "large"], ordered=True),
            "tags": pa.array([["a"], None, [], ["b", None]], pa.list_(pa.string())),
            "meta": [{"at": datetime.datetime(2020, 1, n), "url": f"u{n}"} for n in (1, 2, 3, 4)],
            "pairs": pa.array([[("k", "v")], None, [], [("l", None)]], pa.map_(pa.string(), pa.string())),
            "price": [Decimal("1.50")] * 4,
            "json": pa.array(["{}", "1", None, "[]"], pa.json_()),
        }
        return pa.table(columns, metadata={"made": "here"})

    pq.write_table(table(["a\nx", "a\nx", "x\nb", "c"]), "a.parquet", compression="snappy")
    pq.write_table(table(["a\n", "", "b", "c"]).take([0, 2, 3]), "expected.parquet")
    clean("a.parquet", duplicates="exact", repeated_lines=2, to="out")
    copy, wanted = pq.read_table("out/a.parquet"), pq.read_table("expected.parquet")
    assert (copy.to_pylist(), copy["size"]) == (wanted.to_pylist(), wanted["size"])
    assert copy.schema.equals(wanted.schema, check_metadata=True)
    assert pq.read_metadata("out/a.parquet").row_group(0).column(0).compression == "SNAPPY"
    clean("a.parquet", min_words=9, to="none")
    assert pq.read_table("none/a.parquet").schema == wanted.schema


@pytest.mark.parametrize(("module", "task"), [("duplicates", "sets_task"), ("copying", "copy_task")])
@pytest.mark.parametrize("texts", [("c", "a b"), ("a b", "c", "more")])
def test_a_file_that_changes_between_reads_is_refused_and_removes_nothing(module, task, texts, monkeypatch):
    write("d/a.jsonl", jsonl("a b", "c"))
    write("d/b.jsonl", jsonl("A b", "c", "c"))
    original = getattr(import_module(f"cluster.analysis.cleaning.{module}"), task)

    def after_a_change(context):
        Path("d/a.jsonl").write_text(jsonl(*texts))
        original(context)

    monkeypatch.setattr(f"cluster.analysis.cleaning.{module}.{task}", after_a_change)
    with pytest.raises(cluster.InputRefused, match=r"d/a\.jsonl.* while the job ran") as refused:
        clean("d", duplicates="near", to="out")
    assert [tuple(row.values())[:3] for row in refused.value.table.to_pylist()] == [("d/b.jsonl", 3, "exact")]
    assert files_in("out") == {"b.jsonl": jsonl("A b", "c").encode()}


def test_a_file_that_comes_into_the_folder_meanwhile_is_not_replaced(monkeypatch):
    write("a.jsonl", jsonl("a"))
    original = duplicates.group_task
    monkeypatch.setattr(duplicates, "group_task", lambda context: [write("out/a.jsonl", "mine"), original(context)])
    with pytest.raises(cluster.ClusterError, match=r"it holds 'a\.jsonl'"):
        clean("a.jsonl", duplicates="exact", to="out")
    assert files_in("out") == {"a.jsonl": b"mine"}


def test_no_input_gives_an_empty_report():
    Path("d").mkdir()
    assert clean("d", duplicates="near", repeated_lines=2, to="out") == clean(texts=[], duplicates="near") == []


def test_a_nested_field_of_a_table_keeps_the_file_from_losing_lines():
    pq.write_table(pa.table({"text": [["a\nb"], ["a\nc"]]}), "a.parquet")
    assert clean("a.parquet", repeated_lines=2) == []
    with pytest.raises(cluster.InputRefused, match="is nested"):
        clean("a.parquet", repeated_lines=2, to="out")
    assert files_in("out") == {}


def test_a_terminal_gets_the_bytes_of_the_repeated_lines_and_the_commonest(monkeypatch, capsys):
    write("a.jsonl", jsonl("menu\nhome\ntea", "menu\nhome\nowl", "menu\nend", "menu"))
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    job, search = Cleaning.of(["a.jsonl"], {"repeated_lines": 2, "phrases": None}, Observer())
    with driver.submit(job, search, Placement(local=True), Destination(), Observer()) as run:
        assert show(run)
        assert job.figures(run)[1] == "6 repeated lines to delete"
    printed = re.sub(r"\x1b\[\dm", "", capsys.readouterr().out)
    assert [" ".join(line.split()) for line in printed.splitlines()][1:] == [
        *["empty 1 25.00% 4 B 10.53%", "lines 0 0.00% 25 B 65.79%", "kept 3 75.00% 9 B 23.68%", ""],
        *["reason example text", "empty a.jsonl:4 menu", "lines in 4 documents menu", "lines in 2 documents home"],
    ]


def test_a_terminal_gets_what_each_step_removed_and_examples(monkeypatch, capsys):
    write("a.jsonl", jsonl("x", "Tea,\nplease\x1b", *["tea please"] * 4))
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    job, search = Cleaning.of(["a.jsonl"], {"duplicates": "near", "min_words": 2, "phrases": None}, Observer())
    with driver.submit(job, search, Placement(local=True), Destination(), Observer()) as run:
        assert not show(run)
    printed = re.sub(r"\x1b\[\dm", "", capsys.readouterr().out)
    assert [" ".join(line.split()) for line in printed.splitlines()][1:] == [
        "short 1 16.67% 1 B 1.89%",
        "exact 3 50.00% 30 B 56.60%",
        "near 1 16.67% 10 B 18.87%",
        "kept 1 16.67% 12 B 22.64%",
        "",
        "reason example text",
        "short a.jsonl:1 x",
        *["exact a.jsonl:4 tea please", "matches a.jsonl:3 tea please"],
        *["exact a.jsonl:5 tea please", "matches a.jsonl:3 tea please"],
        *["near 1.00 a.jsonl:3 tea please", r"matches a.jsonl:2 Tea, please\x1b"],
        "These are 4 of 5 removals. -o FILE or a pipe gets all.",
    ]


def test_limits_of_memory_are_named(monkeypatch):
    lines = "\n".join(map(str, range(20_000)))
    with pytest.raises(cluster.JobFailed, match=r"repeated lines take over half of .*memory"):
        clean(texts=[lines, lines], repeated_lines=2, memory="1M")
    monkeypatch.setattr("cluster.config.LONGEST_ITEM", 1000)
    write("a.txt", "word " * 100_000)
    with pytest.raises(cluster.InputRefused, match=r"one document of over 350 kB; raise .*memory"):
        clean("a.txt", duplicates="near", memory="1M")
    assert clean("a.txt", duplicates="near", memory="2M", maps=3) == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"duplicates": None}, "name what to remove"),
        ({"duplicates": "fuzzy"}, "one of exact, near"),
        ({"similarity": 0.9}, "`similarity` needs"),
        ({"duplicates": "near", "similarity": 0.3}, "from 0.5 to 1"),
        ({"overlap": 3}, "`overlap` needs `phrases`"),
        ({"phrases": ["a"]}, "`phrases` needs `overlap`"),
        ({"to": "d/out"}, "lies in the input 'd'"),
        ({"to": "link/out"}, "lies in the input 'd'"),
        ({"to": "used"}, "it holds 'x/mine.txt'"),
        ({"to": "out", "output": "out/removed.csv"}, "write the report elsewhere"),
        ({"to": "out"}, "may both be copied to 'a.csv.jsonl'"),
        ({"output": "d/a.csv"}, "among the input files"),
    ],
)
def test_wrong_usage_is_named_and_changes_nothing(options, message):
    for name in "d/a.csv", "d/a.csv.jsonl", "used/x/mine.txt":
        write(name, "text\n")
    Path("link").symlink_to("d")
    before = files_in(".")
    with pytest.raises(cluster.UsageError, match=message):
        clean("d", **{"duplicates": "exact"} | options)
    assert files_in(".") == before
