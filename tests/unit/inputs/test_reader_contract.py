"""What every row of the format table must do, for counts and for graphs. A new format needs a sample here."""

import bz2
import gzip
import json
import lzma
import random
from collections import Counter
from pathlib import Path

import pyarrow as pa
import pytest

from cluster.inputs import report
from cluster.inputs.formats import FORMATS, is_divisible
from tests.support import formatted
from tests.support.reading import arrow, json_lines, parquet, records_of, texts_of, write

TEXTS = [f"café owl{number} elk{number % 3}" for number in range(12)]
RECORDS = [{"text": text, "id": str(number)} for number, text in enumerate(TEXTS)]
OLD_EXCEL = Path(__file__).parents[2] / "fixtures/report.xls.gz"


def each(template):
    return "".join(template.format(text=text, n=number + 10) for number, text in enumerate(TEXTS))


SAMPLES = {
    "text": each("{text}\n"),
    "lines": each("{text}\r\n\n"),
    "jsonl": json_lines(*RECORDS),
    "json": json.dumps(RECORDS, indent=1),
    "csv": "id,text\n" + each('{n},"{text}"\n'),
    "tsv": "id\ttext\n" + each("{n}\t{text}\n"),
    "parquet": parquet({"text": TEXTS}, row_group_size=2),
    "arrow": arrow({"text": TEXTS}),
    "xlsx": formatted.xlsx([["text"], *([text] for text in TEXTS)]),
    "xls": gzip.decompress(OLD_EXCEL.read_bytes()),
    "ods": formatted.ods("text", *TEXTS),
    "warc": b"".join(formatted.crawled("conversion", text.encode()) for text in TEXTS),
    "html": each("<p>{text}</p>"),
    "pdf": formatted.pdf(*(text.replace("é", r"\351") for text in TEXTS)),
    "docx": formatted.docx("".join(map(formatted.paragraph, TEXTS))),
    "odt": formatted.open_document("text", each("<text:p>{text}</text:p>")),
    "rtf": "{\\rtf1\\ansi " + each("{text}\\par ").replace("é", r"\'e9") + "}",
    "epub": formatted.epub(*(f"<p>{text}</p>" for text in TEXTS)),
    "srt": each("{n}\n00:00:{n},000 --> 00:00:{n},500\n{text}\n\n"),
    "vtt": "WEBVTT\n\n" + each("00:00:{n}.000 --> 00:00:{n}.500\n{text}\n\n"),
}
PACKERS = {
    "": bytes,
    ".gz": gzip.compress,
    ".bz2": bz2.compress,
    ".xz": lzma.compress,
    ".zst": lambda data: pa.compress(data, "zstd", asbytes=True),
}
# Nothing in these marks their end, so one that is cut off may be a whole, shorter file.
OPEN_ENDED = {"text", "lines", "csv", "tsv", "html", "srt", "vtt"}

pytestmark = pytest.mark.parametrize("name", FORMATS)


def texts_in(name):
    return ["café owl", "12345678901"] if name == "xls" else TEXTS


def asked(name):
    return {"format": name} if name == "lines" else {}


def saved(folder, name, packing=""):
    content = SAMPLES[name].encode() if isinstance(SAMPLES[name], str) else SAMPLES[name]
    return write(folder / f"a.{(FORMATS[name].endings or ['txt'])[0]}{packing}", PACKERS[packing](content))


@pytest.mark.parametrize("packing", PACKERS)
def test_each_text_is_read_once_at_any_cuts(tmp_path, name, packing):
    path, chance = saved(tmp_path, name, packing), random.Random(name)
    places = range(path.stat().st_size)
    several = [chance.sample(places, 5), chance.sample(places, 40)] if is_divisible(FORMATS[name], None, None) else []
    for cuts in (), *several:
        counted, read = texts_of(path, cuts, **asked(name)), records_of(path, cuts, columns=["text"], **asked(name))
        assert counted.words == Counter(" ".join(texts_in(name)).split())
        assert [record["text"] for record in read.records if record["text"]] == texts_in(name)
        for outcome in counted, read:
            assert not outcome.refusals
            assert outcome.tallies[report.FILES] == outcome.tallies[report.FORMAT + name] == 1
            assert outcome.tallies[report.BYTES] == outcome.done == len(places)


@pytest.mark.parametrize("packing", ["", ".gz"])
def test_a_file_that_is_cut_off_is_refused_if_anything_shows_it(tmp_path, name, packing):
    path = saved(tmp_path, name, packing)
    whole = path.read_bytes()
    if name in OPEN_ENDED and not packing:
        ends = [whole.rindex("é".encode()) + 1]  # within a character
    else:
        ends = [len(whole) // 3 + 5, len(whole) // 2 + 5] + [len(whole) - 9] * (name != "xls")  # it ends in padding
    for end in ends:
        write(path, whole[:end])
        for outcome in texts_of(path, [end // 2], **asked(name)), records_of(path, [end // 2], ["text"], **asked(name)):
            assert list(outcome.refusals) == [str(path)], end
            assert "reading it as" not in outcome.reason  # which would be an error that no reader foresaw
