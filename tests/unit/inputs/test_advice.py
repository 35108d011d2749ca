"""Follows each refusal's advice, in a folder that also holds good files, and checks the whole folder's count."""

import gzip
import json
import re
import shlex
import shutil
from collections import Counter
from pathlib import Path

import pyarrow as pa
import pytest

from cluster.cli import run
from tests.support.formatted import book, crawled, docx, epub, links, paragraph, pdf, xlsx, zipped
from tests.support.messages import wordings
from tests.support.reading import arrow, json_lines, parquet, write

# Each of these would be miscounted or refused if advice for another file were applied to it.
RECORDS = {
    "good.csv": 'id,text\n1,"née,""ant"""\n',
    "good.tsv": 'id\ttext\n1\t"bee\ncow"\n',
    "good.jsonl": json_lines({"id": 1, "text": "doe", "2": "", "chat": "", "say": ""}),
    "good.parquet": parquet({"id": [1], "text": ["emu"]}),
}
TEXTS = {"good.txt": "fée", "good.srt": "1\n00:00:01,000 --> 00:00:02,000\ngnu\n"}
RECORD_WORDS, TEXT_WORDS = 'née,"ant" bee cow doe emu', "fée gnu"

OWL_CSV, OWL_JSON = "id,text\n1,owl\n", '{"text": "owl"}\n'
OWL_DOCX, OWL_PDF, OWL_GZIP = docx(paragraph("owl")), pdf("owl"), gzip.compress(b"owl")
OWL_XLSX, OWL_ARROW, OWL_WARC = xlsx([["text"], ["owl"]]), arrow({"text": ["owl"]}), crawled("conversion", b"owl")
CUE, VTT = "1\n00:00:01,000 --> 00:00:02,000\n", "WEBVTT\n\n00:01.000 --> 00:02.000\nowl\n"
OLD_OFFICE = b"\xd0\xcf\x11\xe0" + bytes(600)
LONG = gzip.compress(b"a" * 2**20, 1) * 65
REPEATS = pa.DictionaryArray.from_arrays([0] * 400, ["a" * 10**6])
NOT_UTF8 = pa.array([b"owl\xe9elk"])


def option(name, words, number=0, also=""):
    """Gives the option as the message spells it; `number` chooses among several of that name."""

    def follow(path, message, options):
        spelled = re.findall(rf"{name}(?: '[^']*')?", message)
        return [*options, *shlex.split(f"{spelled[number]} {also}")]

    return name, follow, words


def give(phrase, arguments, words):
    """Runs with other options, whose values the message leaves to the user."""
    return phrase, lambda path, message, options: shlex.split(arguments), words


def save(phrase, content, words="owl", name=None):
    """Puts another file in the bad one's place."""

    def follow(path, message, options):
        path.unlink()
        write(path.with_name(name or path.name), content)
        return options

    return phrase, follow, words


def rename(phrase, name, words="owl"):
    def follow(path, message, options):
        path.rename(path.with_name(name))
        return options

    return phrase, follow, words


def unpack(words="owl"):
    def follow(path, message, options):
        shutil.unpack_archive(path, path.parent, "zip")
        path.unlink()
        return options

    return "unpack it", follow, words


def lenient(words):
    return option("--lenient", words)


def mend(content, words="owl"):
    return save("mend it", content, words)


def for_json(good_records, whole_text):
    return mend(OWL_JSON), lenient(good_records), option("--as", whole_text)


EXCLUDE = "--exclude", lambda path, message, options: [*options, "--exclude", path.name], ""


class Case:
    """A bad file, and its ways out: (a phrase of the message, how to follow it, the words that the file then gives)."""

    def __init__(self, name, content, *ways, options="", only_records=False, not_followed=""):
        self.not_followed = not_followed  # options that the message names, but not as a way out for this folder
        self.name, self.content, self.ways, self.options = name, content, ways, shlex.split(options)
        self.only_records = only_records or bool(options)

    def write(self):
        for name, content in (RECORDS if self.only_records else RECORDS | TEXTS).items():
            write(Path("my data", name), content)
        path = Path("my data", self.name)
        self.content(path) if callable(self.content) else write(path, self.content)
        return path

    def counts_with(self, words):
        return Counter(f"{RECORD_WORDS} {'' if self.only_records else TEXT_WORDS} {words}".split())


def fields(*names):
    return " ".join(f"--field {name}" for name in ("text", *names))


# fmt: off
CASES = [
    # Any file
    Case("link.txt", lambda path: path.symlink_to("nowhere"), mend("owl"), EXCLUDE),
    Case("lfs.csv", "version https://git-lfs.github.com/spec/v1\n", save("git lfs pull", OWL_CSV)),
    Case("texts.zip", zipped({"a.txt": "owl"}), unpack(), EXCLUDE),
    Case("zip", zipped({"a.txt": "owl"}), unpack(), not_followed="--as"),
    Case("report", OWL_DOCX, option("--as", "owl")),
    Case("old.doc", OLD_OFFICE, save("save it as .docx", OWL_DOCX, name="old.docx")),
    Case("plain.txt.gz", "owl owl owl", rename("drop its last ending", "plain.txt", "owl owl owl")),
    Case("twice.gz", gzip.compress(OWL_GZIP), save("unpack it once", OWL_GZIP)),
    Case("stub.gz", b"\x1f", save("compress it again", OWL_GZIP)),
    Case("cut.gz", OWL_GZIP[:-4], save("compress it again", OWL_GZIP)),
    Case("damaged.gz", OWL_GZIP[:-8] + bytes(8), save("compress it again", OWL_GZIP)),
    # Text
    Case("latin [1].txt", b"caf\xe9s", option("--encoding", "cafés"), lenient("caf s")),
    Case("wide.txt", "owl elk".encode("utf-16-le"), option("--encoding", "owl elk")),
    Case("nul.log", b"owl \0 elk", save("save it as UTF-8", "owl"), option("--as", "owl \0 elk")),
    Case("long.jsonl.gz", LONG, save("split it", gzip.compress(OWL_JSON.encode()))),
    Case("table.txt", OWL_CSV, option("--as", "owl"), give("--field", "", "id,text 1,owl"), options="--field text",
         not_followed="--by --where"),
    Case("log.txt", "owl\nx", option("--as", "owl"), options="--where text!=x", not_followed="--field --by --where"),
    # Tables
    Case("mixed.csv", "id,text\n1,owl\r2,elk\n", mend("id,text\n1,owl\n2,elk\n", "owl elk"), lenient("")),
    Case("dates.csv", "say,text\n2021-03-04,owl\nsoon,elk\n", save("make it an ISO date", "say,text\n2021-03-04,owl"),
         lenient("owl"), options="--by say:year"),
    Case("nested.jsonl", '{"text": "owl", "id": {"new": 1}}', mend(OWL_JSON), lenient(""),
         options="--where id!=2", not_followed="--as"),
    Case("open.csv", 'id,text\n1,"owl\n2,elk\n', option("--quotes", '"owl elk'), mend(OWL_CSV), lenient("elk")),
    Case("header.csv", '"id,text\n1,owl\n', option("--quotes", "owl"), mend(OWL_CSV)),
    Case("bare ragged.csv", "1,owl\n2,b,c\n3,elk\n", mend("1,owl\n"), lenient("owl elk"),
         options=f"{fields('2')} --header 'bare*=no'"),
    Case("either.csv", 'text\n"a\\"\n"\nb\\"\n', option("--quotes", "a\\ b\\"), option("--quotes", 'a" b"', 1)),
    Case("ragged.csv", "id,text\n1,a,b\n2,owl\n", mend(OWL_CSV), lenient("owl")),
    Case("escaped.tsv", 'id\ttext\n1\ta\\"b\n', option("--quotes", 'a"b'), option("--quotes", 'a\\"b', 1)),
    Case("quoted.tsv", 'id\ttext\n1\t"a"\n2\t"b""c"\n',
         option("--quotes", 'a b"c'), option("--quotes", '"a" "b""c"', 1)),
    Case("joined.tsv", 'id\ttext\n1\t"a\nb"\n2\t"c\n3\td"\n',
         option("--quotes", "a b c 3 d"), option("--quotes", '"a "c d"', 1)),
    Case("columns.csv", "," * 100_000 + " owl", save("keep those", OWL_CSV), option("--as", "," * 100_000 + " owl")),
    Case("bare.csv", "3,owl\n1,elk\n", option("--header", "owl elk", also=fields("2")), option("--as", "3,owl 1,elk"),
         only_records=True, not_followed="--no-header --field"),
    Case("numbers.csv", "2,owl\n1,elk\n", option("--header", "owl elk"), options=fields("2"),
         not_followed="--no-header --field"),
    Case("named.csv", "7,2\n8,owl\n", option("--header", "2 owl"), option("--header", "owl", 1), options=fields("2"),
         not_followed="--no-header --field"),
    Case("decimals.csv", "1,5;owl\n", option("--separator", "5;owl"), option("--separator", "owl", 1),
         options=f"{fields('2')} --header decimals.csv=no"),
    Case("two.csv", "id,body\n1,elk\nid,lang,text\n2,en,owl\n", save("save each table", OWL_CSV),
         option("--header", "owl")),
    Case("prices.csv", "id;text\n1,200;owl\n4,5;elk\n", option("--decimal", "owl elk"), option("--decimal", "elk", 1),
         options="--where id!=1.2"),
    Case("days.csv", "id,text\n2021-03-04,owl\n03/04/2021,elk\n", save("make it an ISO date", OWL_CSV),
         lenient("owl elk"), options="--where id!=2000-01-01"),
    Case("twins.csv", "text,text\nowl,elk\n", save("rename all but one", "text,other\nowl,elk\n")),
    Case("twins.xlsx", xlsx([["text", "text"], ["owl", "elk"]]), save("rename all but one", OWL_XLSX)),
    Case("export.xls", "id\ttext\n1\towl\n", option("--as", "owl")),
    Case("page.xls", "<table><td>owl", option("--as", "owl")),
    Case("corner.xlsx", xlsx({"A1": "text", "XFD1048576": "a"}), save("delete those", OWL_XLSX)),
    Case("cut.xlsx", OWL_XLSX[:-30], save("save it again", OWL_XLSX)),
    # JSON and fields
    Case("body.jsonl", '{"body": "owl"}', give("--field", fields("body"), "owl"), option("--as", '{"body": "owl"}'),
         only_records=True),
    Case("parts.jsonl", '{"chat": {"a": "owl", "b": "elk"}}', give("add `.*`", fields("'chat.*'"), "owl elk"),
         give("name a part: 'chat.a'", fields("chat.a"), "owl"), options=fields("chat"), not_followed="--lenient --as"),
    Case("authors.jsonl", '{"text": "owl", "id": [1, 2]}', mend(OWL_JSON), lenient(""), give("--by", "", "owl"),
         options="--by id", not_followed="--as"),
    Case("cased.jsonl", '{"Say": "owl", "SAY": "elk"}', give("spell it exactly", fields("Say"), "owl"),
         options=fields("say")),
    Case("mixed.log", OWL_JSON + "elk\n", *for_json("owl", '{"text": "owl"} elk')),
    Case("broken.jsonl", OWL_JSON + '{"text": }\n', *for_json("owl", '{"text": "owl"} {"text": }')),
    Case("number.jsonl", OWL_JSON + "7\n", *for_json("owl", '{"text": "owl"} 7')),
    Case("deep.jsonl", OWL_JSON + "[" * 300, *for_json("owl", OWL_JSON + "[" * 300)),
    Case("unclosed.json", f"[\n{OWL_JSON}", *for_json("owl", f"[ {OWL_JSON}")),
    Case("cut.json", f'[\n{OWL_JSON},\n{{"text":', *for_json("owl", f'[ {OWL_JSON} , {{"text":')),
    Case("string.json", '[\n{"text": "owl\n}]', mend(OWL_JSON)),
    Case("bracket.json", f"[\n{OWL_JSON}]]", mend(OWL_JSON)),
    # Parquet, Arrow and crawls
    Case("cut.arrow", OWL_ARROW[:-9], save("write it again", OWL_ARROW)),
    Case("old.feather", b"FEA1" + bytes(20), save("write it again as version 2", OWL_ARROW)),
    Case("twins.arrow", arrow(pa.table([["a"], ["b"]], ["text", "text"])), save("rename all but one", OWL_ARROW)),
    Case("type.arrow", arrow({"text": pa.array([(1, 2, 3)], pa.month_day_nano_interval())}),
         save("write that column as strings", OWL_ARROW)),
    Case("bytes.arrow", arrow({"text": NOT_UTF8}), mend(OWL_ARROW), lenient("owl elk")),
    Case("repeats.parquet",
         parquet({"text": pa.ListArray.from_arrays([0, 400], REPEATS)}), save("split it", parquet({"text": ["owl"]}))),
    Case("cut.wet", OWL_WARC[:-6], save("download", OWL_WARC)),
    # Documents
    Case("latin.html", b"<p>caf\xe9s", option("--encoding", "cafés"), lenient("caf s")),
    Case("latin.srt", CUE.encode() + b"caf\xe9s", option("--encoding", "cafés"), lenient("caf s")),
    Case("wide.srt", f"{CUE}café".encode("utf-16-le"), option("--encoding", "café")),
    Case("wide.html", "<p>café".encode("utf-16-le"), option("--encoding", "café")),
    Case("large.html.gz", LONG * 3, save("save it as plain text", "owl", name="large.txt"), EXCLUDE),
    Case("scan.pdf", pdf(""), save("OCR", OWL_PDF)),
    Case("locked.pdf", pdf("owl", locked=True), save("without the password", OWL_PDF)),
    Case("cut.pdf", OWL_PDF[:-40], save("save it again", OWL_PDF)),
    Case("damaged.pdf", b"%PDF-1.4\nnothing\n%%EOF", save("download it again", OWL_PDF)),
    Case("locked.docx", OLD_OFFICE, save("without a password", OWL_DOCX)),
    Case("embeds.docx", docx(paragraph("owl"), aFChunk=""), save("save it again", OWL_DOCX)),
    Case("drm.epub", epub("<p>owl", encrypted="book/c%200.xhtml"), save("get a copy", epub("<p>owl")), EXCLUDE),
    Case("other.epub", book(("a", "text/plain")), save("count its parts", "owl", name="a.txt")),
    Case("odd.epub", zipped({"META-INF/container.xml": "<?xml version='1.0' encoding='odd'?>" + links()}),
         save("save it again", epub("<p>owl")), EXCLUDE),
    Case("cut.rtf", r"{\rtf1 {\b owl}", save("save it again", r"{\rtf1 owl}")),
    Case("plain.rtf", "owl", rename("such as .txt", "plain.txt")),
    Case("plain.srt", "owl", rename("such as .txt", "plain.txt")),
    Case("cut.srt", f"{CUE}owl\n\n2\n00:00:03,000 --> 00:0", save("mend its times", f"{CUE}owl")),
    Case("srt.vtt", f"{CUE}owl", rename("such as .srt", "srt.srt")),
    Case("cut.vtt", f"{VTT}\n00:03.0", save("mend its times", VTT)),
]
# fmt: on

# Parts of the messages that have no case here, by the reason.
WITHOUT_CASE = {
    "about an option, a path or the machine, not a file's content": [
        "standard input", "make room there", "check the path", "is a pipe", "a socket or a device",
        "permission denied", "repair it", "and the limit is", " is not UTF-8; save",
        "; there are ", "not on this host",
        "lists words, which",
    ],
    "the advice is to run the same job again": ["once the file is at rest", "was killed"],
    "about a URL or its store, and so in test_remote.py": [
        "check the URL", "run the job again later", "can't be listed", "URL can't hold", "has no valid host",
        "submit it again", "names no repository", "AWS settings", "install it with",
        "no known kind of URL", "can't be reached", "keeps failing",
        "no bucket can", "did not send the range", "it is a folder", "no credentials were",
        "its store kept", "which is not what was sent",
        "no such bucket", "it is archived", "may not read it", "set AWS_PROFILE", "if the file is private",
        "sends a web page", "403 to many",
        "does not answer as S3", "state no length", "a part in place of", "its server packs it", "curl --compressed",
    ],
    "a cause within the message of cut.arrow": ["stream is cut off", "footer"],
    "only when a graph reads records": [
        "lone surrogate", "a string in row", "or soon after is not", "its text is over", "too long for one record",
        "a JSON column holds", "which is not valid JSON",
    ],
    "only when a file is cut into pieces, and so in test_division.py": ["workers can't divide it"],
    "not a message": ["import sys"],
}  # fmt: skip

MESSAGES = {}  # by case, to spare the last test a second run of those that this process has run


@pytest.fixture
def submit(tmp_path, monkeypatch, capsys):
    """Counts the folder; gives the status, the counts and the refusals."""
    monkeypatch.chdir(tmp_path)

    def submit(*options):
        status = run(["submit", "my data", "--local", "--tokens", "whitespace", "-o", "counts.jsonl", *options])
        lines = capsys.readouterr().err.splitlines()
        rows = map(json.loads, Path("counts.jsonl").read_text().splitlines()) if status in (0, 3) else []
        counts = Counter()
        for row in rows:  # summed over any groups
            counts[row["key"]] += row["count"]
        return status, counts, [line for line in lines if "refused " in line]

    return submit


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_following_the_advice_gives_the_right_count(submit, case):
    path = case.write()
    status, counts, (message,) = submit(*case.options)
    assert (status, counts) == (3, case.counts_with(""))
    assert message.startswith(f"refused {path}: ")
    MESSAGES[case.name] = message
    followed = [*case.not_followed.split(), *(phrase for phrase, _, _ in case.ways)]
    assert [name for name in re.findall(r"--[a-z-]+", message) if name not in followed] == [], message
    for phrase, follow, words in case.ways:
        assert phrase in message
        shutil.rmtree(path.parent)
        case.write()
        assert submit(*follow(path, message, case.options)) == (0, case.counts_with(words), []), (phrase, message)


def test_every_message_has_a_case(submit):
    for case in CASES:
        if case.name not in MESSAGES:
            path = case.write()
            (MESSAGES[case.name],) = submit(*case.options)[2]
            shutil.rmtree(path.parent)
    messages = MESSAGES.values()
    unseen = [
        (place, plain)
        for place, text in wordings("inputs", but="python")
        for plain in [text.replace("\0", "")]
        if not any(plain in message for message in messages)
    ]
    excused = [part for parts in WITHOUT_CASE.values() for part in parts]
    assert [each for each in unseen if not any(part in each[1] for part in excused)] == [], "add a case to CASES"
    assert [part for part in excused if not any(part in text for _, text in unseen)] == []
