"""Makes small formatted files, spreadsheets and crawls."""

import io
import unicodedata
import zipfile
import zlib

WORD = 'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main" xmlns:mc="urn:mc"'
WORD += ' xmlns:m="urn:m" xmlns:r="urn:r"'
RELATION = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
OPEN = " ".join(
    f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
    for name in ("office", "text", "table", "style", "draw", "svg", "manifest")
)


def zipped(parts):
    target = io.BytesIO()
    with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return target.getvalue()


def links(*pairs):
    each = (f'<Relationship Id="r{n}" Type="{RELATION}/{kind}" Target="{to}"/>' for n, (kind, to) in enumerate(pairs))
    return f"<Relationships>{''.join(each)}</Relationships>"


def run(text, properties=""):
    return f"<w:r><w:rPr>{properties}</w:rPr><w:t>{text}</w:t></w:r>"


def paragraph(text):
    return f"<w:p>{run(text)}</w:p>"


def docx(body, **others):
    """Each other part is named by its kind, and perhaps a digit. The links to them have the ids r0, r1 and so on."""
    return zipped(
        {
            "_rels/.rels": links(("officeDocument", "/word/main.xml")),
            "word/main.xml": f"<w:document {WORD}><w:body>{body}</w:body></w:document>",
            "word/_rels/main.xml.rels": links(*((kind.rstrip("0123456789"), f"{kind}.xml") for kind in others)),
        }
        | {f"word/{kind}.xml": f"<w:part {WORD}>{xml}</w:part>" for kind, xml in others.items()}
    )


def open_document(kind, body, styles="", pages="", manifest=""):
    return zipped(
        {
            "mimetype": f"application/vnd.oasis.opendocument.{kind}",
            "META-INF/manifest.xml": f"<manifest:manifest {OPEN}>{manifest}</manifest:manifest>",
            "content.xml": f"<office:document-content {OPEN}><office:automatic-styles>{styles}"
            f"</office:automatic-styles><office:body><office:{kind}>{body}</office:{kind}></office:body>"
            "</office:document-content>",
            "styles.xml": f"<office:document-styles {OPEN}><office:master-styles>{pages}</office:master-styles>"
            "</office:document-styles>",
        }
    )


def epub(*chapters, encrypted=None):
    numbers = range(len(chapters))
    items = "".join(f'<item id="c{n}" href="c%20{n}.xhtml" media-type="application/xhtml+xml"/>' for n in numbers)
    spine = "".join(f'<itemref idref="c{n}"/>' for n in numbers)
    parts = {f"book/c {n}.xhtml": chapters[n] for n in reversed(numbers)} | {
        "book/unused.xhtml": "<p>unused</p>",
        "META-INF/container.xml": '<container><rootfiles><rootfile full-path="book/a.opf"/></rootfiles></container>',
        "book/a.opf": f"<package><manifest>{items}</manifest><spine>{spine}</spine></package>",
    }
    if encrypted:
        parts["META-INF/encryption.xml"] = f'<encryption><CipherReference URI="{encrypted}"/></encryption>'
    return zipped(parts)


def book(*spine, flagged=True):
    """Each item is a name, which is also its text, a media type, and perhaps the name of a page that stands in."""
    items = [*spine, *((item[2], "text/html") for item in spine if item[2:])]
    manifest = "".join(
        f"<item id='{name}' href='{name}' media-type='{kind}' {' '.join(f'fallback={to!r}' for to in other)}/>"
        for name, kind, *other in items
    )
    order = "".join(f"<itemref idref='{name}'/>" for name, *_ in spine)
    parts = {"META-INF/container.xml": "<container><rootfile full-path='opf'/></container>"}
    parts["opf"] = f"<package><manifest>{manifest}</manifest><spine>{order}</spine></package>"
    # A name that is ASCII while it is zipped gets no flag.
    data = zipped(parts | {name if flagged else name.replace("é", "~~"): f"<p>{name}</p>" for name, *_ in items})
    return data if flagged else data.replace(b"~~a", "éa".encode())


def pdf(*pages, locked=False):
    """Each page is a text, whose lines are set one below the other."""
    lines = ("".join(f"T* ({line}) Tj " for line in page.splitlines()) for page in pages)
    return drawn(*(f"BT /F 10 Tf 12 TL 50 750 Td {each}ET" for each in lines), locked=locked)


def drawn(*streams, locked=False, catalog="", page="", resources="", others=(), packed=False):
    """A PDF with a page for each content stream. `/F` is Helvetica, and `others` are the objects from 4 on."""
    first = 4 + len(others)
    kids = " ".join(f"{first + 2 * n} 0 R" for n in range(len(streams)))
    objects = [f"<</Type/Catalog/Pages 2 0 R{catalog}>>", f"<</Type/Pages/Count {len(streams)}/Kids[{kids}]>>"]
    objects += ["<</Type/Font/Subtype/Type1/BaseFont/Helvetica/Encoding/WinAnsiEncoding>>", *others]
    fonts = "" if "/Font" in resources else "/Font<</F 3 0 R>>"
    for content in streams:
        about = f"/MediaBox[0 0 600 800]{page}/Resources<<{fonts}{resources}>>"
        objects.append(f"<</Type/Page/Parent 2 0 R{about}/Contents {len(objects) + 2} 0 R>>")
        if packed:
            objects.append(stream(zlib.compress(content.encode()).decode("latin-1"), "/Filter/FlateDecode"))
        else:
            objects.append(stream(content))
    lock = f"/Encrypt<</Filter/Standard/V 1/R 2/P -4/O({'o' * 32})/U({'u' * 32})>>/ID[(a)(a)]" * locked
    body, table = "%PDF-1.4\n", f"xref\n0 {len(objects) + 1}\n0000000000 65535 f \n"
    for number, content in enumerate(objects, 1):
        table += f"{len(body):010} 00000 n \n"
        body += f"{number} 0 obj\n{content}\nendobj\n"
    trailer = f"trailer<</Size {len(objects) + 1}/Root 1 0 R{lock}>>\nstartxref\n{len(body)}\n%%EOF\n"
    return (body + table + trailer).encode("latin-1")


def stream(content, about=""):
    return f"<<{about}/Length {len(content)}>>stream\n{content}\nendstream"


def typeset(*placed):
    """A PDF in a font that maps its glyphs to any text. Each item is x, y, and glyphs from left to right.

    A glyph is 6 wide, or 0 if it is a mark. It is a string, or None if the font does not name it. Where a fourth value
    follows, that is the glyphs' ActualText.
    """
    known = list(dict.fromkeys(glyph for _, _, glyphs, *_ in placed for glyph in glyphs))
    codes = {glyph: code for code, glyph in enumerate(known, 65)}
    pairs = [f"<{code:04x}> <{glyph.encode('utf-16-be').hex()}>" for glyph, code in codes.items() if glyph]
    mapping = f"begincmap 1 begincodespacerange <0000> <ffff> endcodespacerange {len(pairs)} beginbfchar "
    mapping += " ".join(pairs) + " endbfchar endcmap"
    widths = " ".join("0" if glyph and unicodedata.category(glyph[0]) == "Mn" else "600" for glyph in known)
    font = "<</Type/Font/Subtype/Type0/BaseFont/Helvetica/Encoding/Identity-H/ToUnicode 5 0 R/DescendantFonts["
    font += f"<</Type/Font/Subtype/CIDFontType2/BaseFont/Helvetica/CIDToGIDMap/Identity/W[65[{widths}]]>>]>>"
    content = "1 Tr "  # the font has no shapes, and PDFium skips a lone glyph that has no outline either
    for x, y, glyphs, *actual in placed:
        shown = f"BT /U 10 Tf {x} {y} Td <{''.join(f'{codes[glyph]:04x}' for glyph in glyphs)}> Tj ET "
        content += (
            f"/Span<</ActualText<feff{actual[0].encode('utf-16-be').hex()}>>>BDC {shown}EMC " if actual else shown
        )
    return drawn(content, resources="/Font<</U 4 0 R>>", others=[font, stream(mapping)])


def shifted(text, rise=3):
    """Small text above or below the line, within a line for `pdf`."""
    return f") Tj /F 7 Tf {rise} Ts ({text}) Tj /F 10 Tf 0 Ts ("


def xlsx(*sheets):
    """A sheet is a list of rows, or a dict from places such as "B2" to cells."""
    parts, numbers = {}, range(len(sheets))
    for number, cells in enumerate(sheets):
        if isinstance(cells, list):
            cells = {f"{'ABCDEFGH'[x]}{y}": cell for y, row in enumerate(cells, 1) for x, cell in enumerate(row)}
        rows = "".join(
            f'<row><c r="{place}" t="inlineStr"><is><t>{cell}</t></is></c></row>'
            if isinstance(cell, str)
            else f'<row><c r="{place}"><v>{cell}</v></c></row>'
            for place, cell in cells.items()
            if cell is not None
        )
        parts[f"xl/worksheets/{number}.xml"] = f"<worksheet><sheetData>{rows}</sheetData></worksheet>"
    listed = "".join(f'<sheet name="s{n}" sheetId="{n + 1}" r:id="r{n}"/>' for n in numbers)
    return zipped(
        parts
        | {
            "_rels/.rels": links(("officeDocument", "xl/workbook.xml")),
            "xl/workbook.xml": f'<workbook xmlns:r="{RELATION}"><sheets>{listed}</sheets></workbook>',
            "xl/_rels/workbook.xml.rels": links(*(("worksheet", f"worksheets/{n}.xml") for n in numbers)),
        }
    )


def ods(*cells, repeats=1):
    """One column. A cell is a text, or the attributes of its element; the last is repeated down and across."""
    rows = ""
    for number, cell in enumerate(cells, 1):
        times = repeats if number == len(cells) else 1
        rest = f"{cell}>" if cell.startswith("office:") else f'office:value-type="string"><text:p>{cell}</text:p>'
        rows += f'<table:table-row table:number-rows-repeated="{times}"><table:table-cell '
        rows += f'table:number-columns-repeated="{times}" {rest}</table:table-cell></table:table-row>'
    return open_document("spreadsheet", f'<table:table table:name="s">{rows}</table:table>')


def crawled(kind, content, content_type="text/plain", url="https://example.org/"):
    """One record of a WARC file."""
    head = f"WARC/1.0\r\nWARC-Type: {kind}\r\nWARC-Target-URI: {url}\r\nWARC-Date: 2026-01-02T03:04:05Z\r\n"
    return (
        f"{head}Content-Type: {content_type}\r\nContent-Length: {len(content)}\r\n\r\n".encode() + content + b"\r\n\r\n"
    )


def response(body, *headers, content_type="text/html", status="200 OK"):
    head = "\r\n".join([f"HTTP/1.1 {status}", f"Content-Type: {content_type}", *headers, "", ""])
    return crawled("response", head.encode() + body, "application/http; msgtype=response")
