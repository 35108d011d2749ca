import random
import zlib
from pathlib import Path

import pytest

from cluster.inputs import report
from tests.round_trip.texts import SAMPLES
from tests.support.formatted import drawn, pdf, shifted, stream, typeset
from tests.support.reading import texts_of, write

FIXTURES = Path(__file__).parents[2] / "fixtures/pdf"


def shown(text, x=50, y=700):
    return f"BT /F 10 Tf {x} {y} Td ({text}) Tj ET "


def lines(*texts):
    return typeset(*((50, 700 - 15 * number, text) for number, text in enumerate(texts)))


def layered(content, settings="/OFF[5 0 R]"):
    """/A, /B and /M are a layer, another, and a membership of the second. The forms /X and /Y are in /A and /B."""
    forms = [
        stream(shown(text, y=600), f"/Subtype/Form/BBox[0 0 600 800]/OC {layer} 0 R")
        for text, layer in [("xxx", 4), ("yyy", 5)]
    ]
    return drawn(
        content,
        catalog=f"/OCProperties<</OCGs[4 0 R 5 0 R]/D<<{settings}>>>>",
        resources="/Properties<</A 4 0 R/B 5 0 R/M 6 0 R>>/XObject<</X 7 0 R/Y 8 0 R>>",
        others=["<</Type/OCG/Name(a)>>", "<</Type/OCG/Name(a)>>", "<</Type/OCMD/OCGs[5 0 R]>>", *forms],
    )


LAYERS = shown("all") + "".join(
    f"/OC/{name} BDC {shown(name * 3, y=y)}EMC " for name, y in zip("ABM", (680, 660, 640), strict=True)
)

TEXTS = {
    "pages": (pdf("an exam-\nple\ncafé", "next"), "an example\ncafé\n\nnext"),
    "hyphens": (pdf("well-\nknown anti-\nRoman, well-known"), "well-known anti-Roman, well-known"),
    "accents": (pdf("M¨oller caf´e don´t"), "Möller café don´t"),
    "notes": (
        pdf(f"{shifted('7')}See owl{shifted('1,2')} in 1990{shifted('3')}\nB2 is 3.5.{shifted('4')}"),
        "7 See owl 1,2 in 1990 3\nB2 is 3.5. 4",
    ),
    "indices": (pdf(f"in the H{shifted('2', -2)}O of the 21{shifted('st')} well"), "in the H2O of the 21st well"),
    "drawn from the left": (lines("םלוע Red Hat 3.5 םולש ירבח"), "חברי שלום Red Hat 3.5 עולם"),
    "drawn from the right": (
        typeset(*((90 - 6 * n, 700, letter) for n, letter in enumerate("שלום עולם"))),
        "שלום עולם",
    ),
    "within English": (lines("they said םלוע םולש and left"), "they said שלום עולם and left"),
    "a gap for a space": (typeset((50, 700, "םלוע"), (77, 700, "םולש")), "שלום עולם"),
    "ligatures": (lines(["م", "لا", "س", " ", "\ufefb", " ", "\ufef2", "\ufed3"]), "في لا سلام"),
    "marks": (typeset((50, 700, "ب"), (58, 707, "\u064e"), (56, 700, "تك")), "كت\u064eب"),
    "marks drawn first": (typeset((53, 707, "\u064e"), (62, 700, " تك" * 9), (50, 700, "با")), "كت " * 9 + "اب\u064e"),
    "stretched": (lines("مــلس"), "سلم"),
    "climbing": (typeset((50, 700, "م"), (56, 705, "ل"), (62, 710, "س"), (50, 680, "نم")), "سلم\nمن"),
    "spelled out": (typeset((50, 700, "م"), (56, 700, [None], "لا"), (62, 700, [None], "س")), "سلام"),
    "reordered": (typeset((50, 700, [None], "कि"), (56, 700, "ताब")), "किताब"),
    "radicals": (lines("⼈⼯⽂⻓⻔⺠"), "人工文长门民"),
    "wrapped": (lines("标题", "我们今天一起学习经", "济和历史。", "明天"), "标题\n我们今天一起学习经济和历史。\n明天"),
    "upright": (typeset(*((50, 700 - 10 * n, letter) for n, letter in enumerate("図書館で読む"))), "図書館で読む"),
    "spread out": (
        typeset(*((x, 700, letter) for x, letter in zip((50, 62, 120, 132), "姓名年龄", strict=True))),
        "姓名 年龄",
    ),
    "cropped": (drawn(shown("owl") + shown("no", y=20) + shown("no", x=400), page="/CropBox[0 50 300 800]"), "owl"),
    "off the page": (typeset((50, 700, "םולש"), (50, 900, "אל")), "שלום"),
    "a layer that is off": (layered(LAYERS + "/X Do /Y Do"), "all\nAAA\nxxx"),
    "layers that start off": (layered(LAYERS, "/BaseState/OFF/ON[5 0 R]"), "all\nBBB\nMMM"),
    "inkless text in a layer": (layered(f"3 Tr {LAYERS}"), "all\nAAA"),
    "a form in a layer": (layered(shown("all") + "/OC/B BDC /X Do EMC"), "all"),
}


@pytest.mark.parametrize("name", TEXTS)
def test_a_pdf_is_the_text_that_a_reader_sees(tmp_path, name):
    content, expected = TEXTS[name]
    read = texts_of(write(tmp_path / "no-ending", content))
    assert (read.refusals, "".join(read.strings)) == ({}, expected)
    assert not any(tally.startswith(report.UNMAPPED_PAGES) for tally in read.tallies)


@pytest.mark.parametrize(
    "content, cause",
    [
        (pdf("", ""), "it has no text"),
        (pdf("owl", locked=True), "it is locked"),
        (pdf("owl", "elk")[:-40], "cut off"),
        (b"%PDF-1.4\nnothing\n%%EOF", "damaged"),
    ],
    ids=["scan", "locked", "cut", "no objects"],
)
def test_refusals(tmp_path, content, cause):
    assert cause in texts_of(write(tmp_path / "a.pdf", content)).reason


@pytest.mark.parametrize("name", ["Chromium-Arabic", "Chromium-Devanagari", "LibreOffice-Arabic"])
def test_files_that_the_round_trip_has_written(name):
    expected = " ".join(SAMPLES[name.partition("-")[2]].paragraphs)
    (text,) = texts_of(FIXTURES / f"{name}.pdf").strings
    unmirrored = str.maketrans(")", "(")  # writers differ on which bracket a glyph is in right-to-left text
    assert text.translate(unmirrored).split() == expected.translate(unmirrored).split()


def test_a_file_that_opens_without_its_password_is_read():
    """It is the one with a layer that is off, after `qpdf --encrypt "" x 256 -- --object-streams=generate`."""
    assert texts_of(FIXTURES / "encrypted.pdf").strings == ["all\nAAA\nxxx"]


def test_a_hole_in_a_page_refuses_the_file(tmp_path):
    noise = random.Random(0)
    pages = ["".join(shown(noise.randbytes(8).hex(), y=y) for y in range(100, 700, 12)) for _ in range(3)]
    whole = drawn(*pages, packed=True)
    assert len(texts_of(write(tmp_path / "a.pdf", whole)).words) == 150
    for start in range(whole.index(b"stream") + 10, whole.rindex(b"endstream") - 200, 97):
        holed = whole[:start] + noise.choice([bytes, noise.randbytes])(200) + whole[start + 200 :]
        assert "damaged" in texts_of(write(tmp_path / "a.pdf", holed)).reason


def test_a_stream_may_lack_its_checksum(tmp_path):
    checksum = zlib.adler32(shown("owl").encode()).to_bytes(4)
    content = drawn(shown("owl"), packed=True).replace(checksum, b"    ")
    assert texts_of(write(tmp_path / "a.pdf", content)).strings == ["owl"]


@pytest.mark.parametrize(
    "content, line",
    [
        (pdf("owl", "", ""), "2 PDF pages have no text (a scan needs OCR)"),
        (pdf("co-\nop"), "1 PDF word has a hyphen at a line's end"),
        (lines([None] * 5), "1 PDF page has a font that does not name all its characters"),
        (lines(["م", None, "س"]), "1 PDF page has a font that does not name all its characters"),
        (lines("िकताब"), "1 PDF page has a font that does not name all its characters"),
    ],
    ids=["blank", "hyphen", "unnamed", "unnamed ligature", "vowel first"],
)
def test_the_summary_names_a_pdf_whose_words_may_be_lost(tmp_path, content, line):
    write(tmp_path / "mixed.pdf", content)
    write(tmp_path / "whole.pdf", pdf("elk"))
    (found,) = report.summarize([], [], texts_of(tmp_path).tallies)
    assert found.startswith(line)
    assert found.endswith(f", in {tmp_path}/mixed.pdf")
