import gzip
from collections import Counter

import pytest

from cluster.inputs import report
from tests.support.formatted import book, docx, epub, open_document, paragraph, run, zipped
from tests.support.reading import records_of, texts_of, write

CUE = "1\n00:00:01,000 --> 00:00:02,000\n"
BOX = f"<w:txbxContent>{paragraph('box')}</w:txbxContent>"
FRAMED = "<w:p><w:pPr><w:framePr w:dropCap='{}'/></w:pPr>{}</w:p>"
HEADERS = {f"header{number}": paragraph(text) for number, text in enumerate(["usual", "first", "even", "unused"])}
HIDE, SHOW, HIDING_STYLE = "<w:vanish/>", "<w:vanish w:val='0'/>", "<w:rStyle w:val='C'/>"
RTF = r"{\rtf1\ansi\ansicpg1251{\fonttbl{\f0\fcharset204 Arial;}{\f1\fcharset128 Mincho;}}\f0 %s}"


def odt(body, **rest):
    return open_document("text", body, **rest)


def section(settings="", **headers):
    links = (f"<w:headerReference w:type='{pages}' r:id='r{number}'/>" for pages, number in headers.items())
    return f"<w:sectPr>{''.join(links)}{settings}</w:sectPr>"


def style(name, properties="", base="", about=""):
    return f"<w:style w:styleId='{name}' {about}><w:basedOn w:val='{base}'/><w:rPr>{properties}</w:rPr></w:style>"


def styled(name, *runs):
    return f"<w:p><w:pPr><w:pStyle w:val='{name}'/></w:pPr>{''.join(runs)}</w:p>"


def srt(*texts):
    """A cue for each second. None is a second of silence."""
    cues = ((second, text) for second, text in enumerate(texts) if text)
    return "".join(f"{n}\n00:00:{n:02},000 --> 00:00:{n + 1:02},000\n{text}\n\n" for n, text in cues)


TEXTS = {
    "inline.html": ("<p>Caf&eacute; <b>op</b>en\n  now</p><p>H<sub>2</sub>O<br>next", "Café open now\n\nH2O\nnext"),
    "blocks.htm": ("a<div>b</div>c<table><td>d<td>e</table><li>f<li>g<img>h", "a\n\nb\n\nc\n\nd\n\ne\n\nf\n\ng h"),
    "unseen.html": (
        "<title>no</title><style>p{}</style>a<script>no</script><!--no-->b "
        "<template><p>no</template><noscript><p>no</p></noscript>c<svg><title>no</svg>",
        "ab c",
    ),
    "revealed.html": (
        "<p hidden>a<p style='display:none'>b<p style='visibility: hidden'>c<dialog>d",
        "a\n\nb\n\nc\n\nd",
    ),
    "equation.html": ("add<math><mfrac><mn>1</mn><mn>2</mn></mfrac><mi>sin</mi><mi>x</mi></math>", "add 1 2 sin x"),
    "gb2312.html": ("<meta charset=gb2312>䶮😀".encode("gb18030"), "䶮😀"),
    "shift-jis.html": ("<meta charset=shift_jis>髙①".encode("cp932"), "髙①"),
    "euc-kr.html": ("<meta charset=euc-kr>똠".encode("cp949"), "똠"),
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
            f"<w:tbl><w:tr><w:tc>{paragraph('a')}</w:tc><w:tc>{paragraph('b')}</w:tc></w:tr></w:tbl>{section(default=0)}",
            **{kind: paragraph(kind) for kind in ("header", "comments", "footnotes")},
        ),
        "anchor\n\nbox\n\na\n\nb\n\nfootnotes\n\nheader",
    ),
    "styles.docx": (
        docx(
            styled("Loop", run("a"), run("no", HIDING_STYLE), run("b", HIDING_STYLE + SHOW))
            + styled("Heir", run("no"), run("c", SHOW), run("d", HIDING_STYLE))
            + styled("Shown", run("e"))
            + f"<w:tbl><w:tblPr><w:tblStyle w:val='T'/></w:tblPr><w:tr><w:tc>{paragraph('no')}</w:tc></w:tr></w:tbl>",
            footnotes=styled("P", run("no")),
            styles="".join(style(name, HIDE) for name in "CPT")
            + style("Heir", base="P")
            + style("Shown", SHOW, base="P")
            + style("Loop", base="Loop"),
        ),
        "ab\n\ncd\n\ne",
    ),
    "default-style.docx": (
        docx(
            paragraph("no") + styled("Other", run("a")),
            styles=style("Normal", HIDE, about="w:type='paragraph' w:default='1'") + style("Other"),
        ),
        "a",
    ),
    # RTF repeats a style's properties wherever the style is used.
    "styles.rtf": (RTF % r"{\stylesheet{\s1\v P;}{\*\cs2\v C;}}a{\cs2\v no}{\s1\v no\par}b", "ab"),
    "plain-headers.docx": (docx(section(default=0, first=1, even=2), **HEADERS), "usual"),
    "all-headers.docx": (
        docx(
            section(default=0, first=1, even=2) + section("<w:titlePg/>"), **HEADERS, settings="<w:evenAndOddHeaders/>"
        ),
        "usual\n\neven\n\nfirst",
    ),
    "drop-cap.docx": (
        docx("".join(FRAMED.format(kind, run("W")) + paragraph("inter") for kind in ("drop", "margin", "none"))),
        "Winter\n\nWinter\n\nW\n\ninter",
    ),
    "equation.docx": (
        docx(
            f"<w:p>{run('add')}<m:oMath><m:f><m:num>{run('1')}</m:num><m:den>{run('2')}</m:den></m:f><m:sSup>"
            f"<m:e>{run('x')}</m:e><m:sup>{run('3')}</m:sup></m:sSup>{run('y')}</m:oMath>{run('cups')}</w:p>"
        ),
        "add  1  2  x  3 y cups",
    ),
    "equation.odt": (
        zipped(
            {
                "content.xml": "<a><body><p>add<frame width='1'><object href='./Object 1'/></frame>cups</p></body></a>",
                "Object 1/content.xml": "<math><semantics><mfrac><mn>1</mn><mn>2</mn></mfrac>"
                "<annotation>1 over 2</annotation></semantics></math>",
            }
        ),
        "add  1  2  cups",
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
    "stray-meta.epub": (epub("<meta charset='iso-8859-1'/><p>café</p>"), "café"),
    "declared.epub": (epub("<?xml version='1.0' encoding='koi8-r'?><p>сова</p>".encode("koi8-r")), "сова"),
    "types.epub": (
        book(("a", "text/x-oeb1-document"), ("b", "application/x-dtbook+xml"), ("c", "image/png"), ("d", "a/b", "e")),
        "a\n\nb\n\ne",
    ),
    "unflagged.epub": (book(("éa", "text/html"), flagged=False), "éa"),
    "fonts.rtf": (
        r"{\rtf1\ansi\ansicpg1250\deff1{\fonttbl{\f0\fnil A;}{\f1\fcharset204 B;}\f2\fcharset161 C;\f3\fcharset1 D;}"
        r"\'e8 \f0\'e8 {\f2\'e8\par\'e8} \'e8 \f3\'e8 \plain\'e8}",
        "и č θ\n\nθ č č и",
    ),
    "mac.rtf": (r"{\rtf1\mac\ansicpg10000 caf\'8e}", "café"),
    "shift-jis.rtf": (RTF % "\\f1 \\'83A\\'83\\\\\\'96\\{\\'8a\r\n\\'bf{\\'8e}\\'9a", "アソ本漢字"),
    "fallbacks.rtf": (RTF % r"\u233?t{\uc2\u28450\'8a\'bf}{\uc0\u233 t}{\upr{?}{\*\ud{\u233?}}}", "ét漢été"),
    "stars.rtf": (RTF % r"a {\i0\*\cs7\cf0 link}{\*\unknown no} {\*\cs7 b}{\v no{\v0 c}no}", "a link bc"),
    "drop-cap.rtf": (RTF % r"\pard\dropcapli3\dropcapt1 W\par\pard inter\par next", "Winter\n\nnext"),
    "headers.rtf": (RTF % r"\titlepg{\headerl no}{\headerf first}a", "a\n\nfirst"),
    "equation.rtf": (
        RTF % r"{\mmath{\*\moMath{\mf{\mfPr{\mtype no}}{\mnum{\mr 1}}{\mden{\mr 2}}}}{\mmathPict no}}",
        "1 2",
    ),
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
    "numbers.srt": (
        "1\n0:00:01 --> 0:00:02\nroom\n42\n2\n0:00:03 --> 0:00:04\nat\n10:30\n7\n",
        "room\n42\n\nat\n10:30\n7",
    ),
    "spread.srt": (f"{CUE}owl\n\n{CUE}elk\n\n3\n".replace("\n", "\r\r\n"), "owl\n\nelk"),
    "scrolling.srt": (srt("a", "a", "a\nb", "b", "b\nb", "b", "b\nc", None, None, "c"), "a\n\nb\n\nb\n\nc\n\nc"),
    "three-rows.srt": (srt("a", "a\nb", "a\nb\nc", "b\nc\nd"), "a\n\nb\n\nc\n\nd"),
    "refrain.srt": (srt("a\nb", "b\nc", "d\ne", "d\ne"), "a\nb\n\nb\nc\n\nd\ne\n\nd\ne"),
    "seconds.vtt": ("WEBVTT\n\n00:01 --> 00:02\n<ruby>漢<rt>kan</rt></ruby>字\n42\n", "漢字\n42"),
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
    "damaged.vtt": (f"WEBVTT\n\n{CUE}owl\n\n00:03.000 --> soon\nelk", "damaged"),
    "no-arrow.srt": (f"{CUE}owl\n\n2\n00:00:03,000 00:00:04,000\nelk\n", "damaged"),
    "other-part.epub": (book(("a", "application/pdf")), "is no web page"),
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


def test_a_graph_gets_a_documents_lines(tmp_path):
    read = records_of(write(tmp_path / "a.html", "a<br>b"))
    assert read.records == [{"text": "a"}, {"text": "b"}]
