import gzip
from collections import Counter

import pytest

from cluster.inputs import report
from tests.support.formatted import docx, epub, open_document, paragraph, pdf, run, shifted, zipped
from tests.support.reading import records_of, texts_of, write

CUE = "1\n00:00:01,000 --> 00:00:02,000\n"
BOX = f"<w:txbxContent>{paragraph('box')}</w:txbxContent>"
RTF = r"{\rtf1\ansi\ansicpg1251{\fonttbl{\f0\fcharset204 Arial;}{\f1\fcharset128 Mincho;}}\f0 %s}"


def odt(body, **rest):
    return open_document("text", body, **rest)


TEXTS = {
    "inline.html": ("<p>Caf&eacute; <b>op</b>en\n  now</p><p>H<sub>2</sub>O<br>next", "Café open now\n\nH2O\nnext"),
    "blocks.htm": ("a<div>b</div>c<table><td>d<td>e</table><li>f<li>g<img>h", "a\n\nb\n\nc\n\nd\n\ne\n\nf\n\ng h"),
    "unseen.html": (
        "<title>no</title><style>p{}</style><body style='display:none'>a<script>no</script><!--no-->b "
        "<template><p>no</template><noscript><p>no</p></noscript><i hidden>no<i hidden>no</i></i>"
        "<i style='color:red; DISPLAY: none'>no<script></script></i><i style='float:none'>c</i><svg><title>no</svg>",
        "ab c",
    ),
    "pre.html": ("<pre>a\n<b>b\nc</b></pre>", "a\nb\nc"),
    "ruby.html": ("<ruby>漢<rp>(<rt>kan<rp>)</ruby>字 owl<sup><a href=#n>1</a></sup>", "漢字 owl 1"),
    "latin.html": (b"<meta charset=iso-8859-1>don\x92t caf\xe9", "don’t café"),
    "late.html": (
        f"<!--{'x' * 2000}--><meta http-equiv=Content-Type content='text/html; charset=gb2312'>镕".encode("gbk"),
        "镕",
    ),
    "marked.html": ("<meta charset=koi8-r>é".encode("utf-16"), "é"),
    "not-wide.html": ("<meta charset=utf-16>é", "é"),
    "bad-script.html": (b"<script>\xe9</script>owl", "owl"),
    "xml.xhtml": ("<html><head><title/><script src='a'/></head><body>a<br/><![CDATA[b<c]]></body></html>", "a\nb<c"),
    "declared.xhtml": ("<?xml version='1.0' encoding='koi8-r'?><p>сова</p>".encode("koi8-r"), "сова"),
    "empty.html": ("", ""),
    "packed.html.gz": (gzip.compress(b"<p>owl"), "owl"),
    "pages.pdf": (pdf("an exam-\nple\ncafé", "next"), "an example\ncafé\n\nnext"),
    "hyphens.pdf": (pdf("well-\nknown anti-\nRoman, well-known"), "well-known anti-Roman, well-known"),
    "accents.pdf": (pdf("M¨oller caf´e don´t"), "Möller café don´t"),
    "notes.pdf": (
        pdf(f"{shifted('7')}See owl{shifted('1,2')} in 1990{shifted('3')}\nB2 is 3.5.{shifted('4')}"),
        "7 See owl 1,2 in 1990 3\nB2 is 3.5. 4",
    ),
    "indices.pdf": (pdf(f"in the H{shifted('2', -2)}O of the 21{shifted('st')} well"), "in the H2O of the 21st well"),
    "pdf-with-no-ending": (pdf("owl"), "owl"),
    "runs.docx": (
        docx(
            f"<w:p><w:pPr><w:tabs><w:tab/></w:tabs></w:pPr>{run('O')}<w:ins>{run('wl')}</w:ins><w:r><w:tab/></w:r>"
            f"<w:del><w:r><w:br/><w:delText>no</w:delText></w:r></w:del><w:moveFrom>{run('no')}</w:moveFrom>"
            f"<w:r><w:instrText>PAGE</w:instrText></w:r>{run('no', '<w:vanish/>')}{run('x')}"
            f"<w:r><w:noBreakHyphen/></w:r>{run('ray', '''<w:vanish w:val='0'/>''')}</w:p>"
        ),
        "Owl\tx-ray",
    ),
    "parts.docx": (
        docx(
            f"<w:p>{run('an')}<w:r><mc:AlternateContent><mc:Choice>{BOX}</mc:Choice><mc:Fallback>{BOX}</mc:Fallback>"
            f"</mc:AlternateContent></w:r>{run('chor')}</w:p>"
            f"<w:tbl><w:tr><w:tc>{paragraph('a')}</w:tc><w:tc>{paragraph('b')}</w:tc></w:tr></w:tbl>",
            **{kind: paragraph(kind) for kind in ("header", "comments", "footnotes")},
        ),
        "anchor\n\nbox\n\na\n\nb\n\nfootnotes\n\nheader",
    ),
    "all.odt": (
        odt(
            "<text:tracked-changes><text:p>no</text:p></text:tracked-changes><text:h>O<text:span>wl</text:span></text:h>"
            "<text:p>a<text:s text:c='2'/>b<text:note><text:note-citation>1</text:note-citation><text:p>note</text:p>"
            "</text:note>c<office:annotation><text:p>no</text:p></office:annotation><draw:frame svg:width='1cm'>"
            "<text:p>box</text:p><svg:title>no</svg:title></draw:frame>d<text:span text:style-name='H'>no</text:span>"
            "</text:p>",
            styles="<style:style style:name='H'><style:text-properties text:display='none'/></style:style>",
            pages="<style:header><text:p>header</text:p></style:header>",
        ),
        "Owl\n\na  b cd\n\nnote\n\nbox\n\nheader",
    ),
    "note.epub": (epub("<p>owl<a href='#n' epub:type='noteref'>1</a></p>"), "owl 1"),
    "book.epub": (epub("<title/><p>one</p>", "<p>two</p>", encrypted="book/font.otf"), "one\n\ntwo"),
    "pages.rtf": (
        (RTF % r"\'f1\'ee{\b \'e2}а {\f1 \'8a\'bf} \u-10179?\u-8704? \\v \{").encode("cp1251"),
        "сова 漢 😀 \\v {",
    ),
    "unseen.rtf": (
        RTF % r'a{\deleted no}{\v no}b \v no\v0 c {\pict\bin1 }}{\field{\*\fldinst{HYPERLINK "no"}}{\fldrslt{\ul d}}}',
        "ab c d",
    ),
    "parts.rtf": (
        RTF % r"{\header top}a{\*\footnote note}b{\shp{\*\shpinst{\shptxt box}}{\shprslt box}}\cell c",
        "ab\n\nc\n\ntop\n\nnote\n\nbox",
    ),
    "cues.srt": (
        f"\ufeff{CUE}{{\\an8}}<i>O</i>wl\nelk\n\n{CUE}42\n\n{CUE}a &amp; b < c\n".replace("\n", "\r\n"),
        "Owl\nelk\n\n42\n\na & b < c",
    ),
    "cues.vtt": (
        "WEBVTT no\nKind: no\n\nSTYLE\n::cue {}\n\nname\n00:01.000 --> 00:02.000 align:start\n"
        "<v Ann>O<b>w</b>l &lt;3\n\n"
        "NOTE no\n\nother\n00:02.000 --> 00:03.000\nOwl &lt;3\n",
        "Owl <3\n\nOwl <3",
    ),
    "scrolling.vtt": (
        "WEBVTT\n\n00:01.000 --> 00:02.000\n \na<00:01.500><c> b</c>\n\n00:02.000 --> 00:02.010\na b\n \n\n"
        "00:02.010 --> 00:03.000\na b\na<00:02.500><c> b</c>\n",
        "a b\n\na b",
    ),
}


@pytest.mark.parametrize("name", TEXTS)
def test_a_document_is_the_text_that_a_reader_sees(tmp_path, name):
    content, expected = TEXTS[name]
    read = texts_of(write(tmp_path / name, content))
    assert (read.refusals, "".join(read.strings)) == ({}, expected)


LOCK = "<manifest:file-entry><manifest:encryption-data/></manifest:file-entry>"
REFUSED = {
    "scan.pdf": (pdf("", ""), "it has no text"),
    "locked.pdf": (pdf("owl", locked=True), "it is locked"),
    "cut.pdf": (pdf("owl", "elk")[:-40], "cut off"),
    "damaged.pdf": (b"%PDF-1.4\nnothing\n%%EOF", "damaged"),
    "cut.docx": (docx(paragraph("owl"))[:-30], "cut off"),
    "broken.docx": (docx("<w:p>"), "damaged"),
    "other.docx": (zipped({"a.txt": "owl"}), "not what its name says"),
    "locked.docx": (b"\xd0\xcf\x11\xe0" + bytes(600), "it is locked"),
    "locked.odt": (odt("", manifest=LOCK), "it is locked"),
    "locked.epub": (epub("<p>owl", encrypted="book/c%200.xhtml"), "DRM"),
    "cut.rtf": (r"{\rtf1 {\b owl}", "cut off"),
    "plain.rtf": ("owl", "not RTF"),
    "plain.srt": ("owl", "no cues"),
    "cut.srt": (f"{CUE}owl\n\n2\n00:00:03,000 --> 00:0", "cut off"),
    "plain.vtt": (f"{CUE}owl", "WEBVTT"),
    "cut.vtt": ("WEBVTT\n\n00:01.000 --> 00:02.000\nowl\n\n00:03.0", "cut off"),
    "commas.vtt": (f"WEBVTT\n\n{CUE}owl", "damaged"),
    "binary.html": (b"\x89PNG\0\0\0\0", "it is binary"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_bad_document_is_refused_and_the_next_is_read(tmp_path, name):
    content, cause = REFUSED[name]
    write(tmp_path / name, content)
    write(tmp_path / "z.html", "<p>kept")
    read = texts_of(tmp_path)
    assert cause in read.reason
    assert read.words == {"kept": 1}


def test_lenient_skips_just_the_bad_bytes(tmp_path):
    read = texts_of(write(tmp_path / "a.html", b"<p>owl\xe9elk"), lenient=True)
    assert (read.words, read.tallies[report.BAD_BYTES]) == (Counter(["owl", "elk"]), 1)


def test_the_summary_names_a_pdf_with_pages_that_have_no_text(tmp_path):
    write(tmp_path / "mixed.pdf", pdf("owl", "", ""))
    write(tmp_path / "whole.pdf", pdf("elk"))
    (line,) = report.summarize([], [], texts_of(tmp_path).tallies)
    assert line == f"2 PDF pages have no text (a scan needs OCR), in {tmp_path}/mixed.pdf"


def test_a_graph_gets_a_documents_lines(tmp_path):
    read = records_of(write(tmp_path / "a.html", "a<br>b"))
    assert read.records == [{"text": "a"}, {"text": "b"}]
