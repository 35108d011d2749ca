"""HTML and XHTML: the text of the page as a browser lays it out, going by its elements alone.

Scripts are not run, and they often reveal what `hidden` or a style hides, so those hide nothing here.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

import webencodings
from selectolax.lexbor import LexborDocumentOptions, LexborHTMLParser, LexborNode

from cluster.inputs.encodings import is_utf8, marked_encoding
from cluster.inputs.extractors.decoding import decoded, encoded

# The parser leaves no NUL in a text, so it can stand for a line end while other white space is collapsed.
_LINE_END = "\0"
_LINE_ENDS = re.compile(rb"\0(?: ?(\0))*+ ?")

# Never shown, or shown only in place of something else. <rt> spells out how the word before it sounds.
_UNSEEN = """script style title noscript noembed noframes iframe audio video canvas datalist rp rt desc metadata
    annotation annotation-xml"""
_BLOCKS = """address article aside blockquote caption center dd details dialog dir div dl dt fieldset figcaption figure
    footer form h1 h2 h3 h4 h5 h6 header hgroup hr legend li listing main menu nav ol option p plaintext pre search
    section summary table td text textarea th tr ul xmp"""
# Within a line, but never within a word. The second row is MathML's names, numbers and signs.
_BOXES = """button embed img input object select svg
    mi mn mo ms mtext"""
_PREFORMATTED = {"pre", "textarea", "listing", "plaintext", "xmp"}
# What goes before and after an element's text. Looking tags up here is much faster than a long CSS selector.
_GAPS = dict.fromkeys(_BLOCKS.split(), 2 * _LINE_END) | dict.fromkeys(_BOXES.split(), " ") | {"br": _LINE_END}
_GAPS |= dict.fromkeys(_UNSEEN.split(), "")

_NOTE_NUMBERS = r"sup>a,a>sup,[role=doc-noteref],[epub\:type~=noteref]"

# Where browsers differ from the codecs that webencodings gives.
_AS_IN_BROWSERS = {"gbk": "gb18030", "replacement": None, "x-user-defined": None}
_CHARSET = re.compile(r"""charset\s*=\s*["']?([^\s"';]+)""", re.IGNORECASE)
_XML_ENCODING = re.compile(rb"""<\?xml[^>]*encoding\s*=\s*["']([\w.:-]+)""")
_XML_ONLY = re.compile(r"<!\[CDATA\[(.*?)\]\]>|<(?!br\b)([\w:-]++)[^<>]*+(?<=/)>", re.DOTALL)


def extract(data: bytes, encoding: str | None = None, xml: bool = False) -> Iterator[bytes]:
    yield visible_text(data, encoding, xml)


def visible_text(data: bytes, encoding: str | None, xml: bool) -> bytes:
    """An empty line parts blocks. `encoding` overrules what the page declares, and a byte order mark overrules both."""
    tree = _parsed(decoded(data, encoding), xml)
    if not (encoding or marked_encoding(data)) and not is_utf8(declared := _declared_encoding(data, tree, xml)):
        tree = _parsed(decoded(data, declared), xml)
    if (body := tree.body) is None:  # a frameset
        return b""
    _lay_out(body)
    text = b" ".join(encoded(body.text()).split()).replace(b" \0", b"\0")
    return _LINE_ENDS.sub(lambda ends: b"\n\n" if ends[1] else b"\n", text).strip()


def _lay_out(body: LexborNode) -> None:
    """Removes what is not shown, and puts line ends and spaces where a browser parts the text."""
    gaps = [(node, _GAPS[tag]) for node in body.traverse() if (tag := node.tag) in _GAPS]
    for node, gap in gaps + [(node, " ") for node in body.css(_NOTE_NUMBERS)]:
        if not gap:
            node.decompose(recursive=False)
            continue
        node.insert_before(gap)
        if (tag := node.tag) != "br":
            node.insert_after(gap)
        if tag in _PREFORMATTED:
            for part in [part for part in node.traverse(include_text=True) if part.is_text_node]:
                part.replace_with((part.text_content or "").replace("\n", _LINE_END))


def encoding_for(label: str) -> str | None:
    """Python's name for what a browser takes a label to mean: `iso-8859-1` is cp1252, and `gb2312` is GB18030."""
    found = webencodings.lookup(label)
    return _AS_IN_BROWSERS.get(found.name, found.codec_info.name) if found else None


def charset_in(content_type: str) -> str | None:
    match = _CHARSET.search(content_type)
    return encoding_for(match[1]) if match else None


def _declared_encoding(data: bytes, tree: LexborHTMLParser, xml: bool) -> str | None:
    found = [encoding_for(match[1].decode())] if (match := _XML_ENCODING.match(data)) else []
    for meta in () if xml else tree.css("meta[charset],meta[http-equiv=content-type i]"):  # XML takes no note of them
        found.append(encoding_for(meta.attrs.sget("charset")) or charset_in(meta.attrs.sget("content")))
    # A declaration that could be read as ASCII is not in UTF-16, whatever it says.
    return next((name for name in found if name and not name.startswith("utf-16")), None)


def _parsed(source: str, xml: bool) -> LexborHTMLParser:
    if xml or source.startswith("<?xml"):
        source = _XML_ONLY.sub(_as_html, source)
    return LexborHTMLParser(source, options=LexborDocumentOptions.WO_EVENTS, scripting=True)


def _as_html(match: re.Match[str]) -> str:
    """Read as HTML, CDATA would be a comment, and `<title/>` would take in the rest of the page."""
    return f"{match[0]}</{match[2]}>" if match[2] else match[1].replace("&", "&amp;").replace("<", "&lt;")
