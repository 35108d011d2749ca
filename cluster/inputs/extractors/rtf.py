"""RTF: the body, and then its notes, headers and text boxes, as they read with all tracked changes accepted."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter

from cluster.errors import Unreadable
from cluster.inputs.extractors.decoding import MARK_BAD, encoded

_TOKEN = re.compile(
    r"(?P<text>(?:[^\\{}]++|\\'[0-9A-Fa-f]{2}|\\[\\{}])++)"
    r"|(?P<open>\{\s*\\\*\s*(?=\\)|\{)|\}|\\(?P<word>[A-Za-z]++|.)(?:(?<=[A-Za-z])(?P<number>-?\d++)? ?)?",
    re.DOTALL,
)
_ESCAPE = re.compile(r"\\'(..)|\\(.)|[\r\n\0]")
_UNICODE = "utf-16-le"  # a character beyond U+FFFF is spelled as its two halves

# Control words, by what they do to the rest of their group.
_APART = "footnote shptxt dptxbxtext header headerr footer footerr"
_UNSEEN = """fonttbl colortbl stylesheet listtable listoverridetable revtbl filetbl info pict objdata fldinst
    listtext pntext pn xe tc sp shprslt nonesttables annotation ftnsep ftnsepc ftncn aftnsep aftnsepc aftncn upr
    mmathPict headerf headerl footerf footerl"""
_STARRED_BUT_SHOWN = {"cs", "shpinst", "do", "moMath", "moMathPara"}  # any other group that opens with \* is unseen
# These headers and footers are kept in the file even while it does not ask for them.
_ON_REQUEST = {"\\titlepg": "headerf footerf", "\\facingp": "headerl footerl"}

_CHARACTERS = {
    "line": "\n", "tab": "\t", "emdash": "—", "endash": "–", "bullet": "•", "~": "\xa0", "-": "\xad", "_": "-",
    "lquote": "‘", "rquote": "’", "ldblquote": "“", "rdblquote": "”", "zwj": "\u200d", "zwnj": "\u200c",
}  # fmt: skip
_CHARACTERS |= dict.fromkeys(["par", "sect", "page", "column", "cell", "nestcell", "\n", "\r"], "\n\n")
_CHARACTERS |= dict.fromkeys(["emspace", "enspace", "qmspace", "chftn", "mr"], " ")  # \mr is a part of an equation

# By a font's \fcharset, or by the word for a whole file's. A font with none, or another, is in the file's code page.
_CHARSETS = """0=cp1252 2=latin1 77=mac_roman 78=shift_jis 79=euc_kr 80=gb2312 81=big5 84=mac_arabic 85=mac_greek
    86=mac_turkish 88=mac_latin2 89=mac_cyrillic 128=cp932 129=cp949 130=johab 134=gbk 136=cp950 161=cp1253 162=cp1254
    163=cp1258 177=cp1255 178=cp1256 186=cp1257 204=cp1251 222=cp874 238=cp1250 254=cp437 255=cp850
    mac=mac_roman pc=cp437 pca=cp850"""
_CODECS = dict(pair.split("=") for pair in _CHARSETS.split())

# The control words whose values hold until their group ends: font, hidden and deleted, as \plain resets them.
_PLAIN = {"f": "", "v": "0", "deleted": "0"}

Runs = list[tuple[str, bytes]]  # each with its encoding


def extract(data: bytes) -> Iterator[bytes]:
    source = data.decode("latin-1")
    if (start := source.find("{\\rtf", 0, 105)) < 0:
        raise Unreadable("it is not RTF; give it the ending of its real format, such as .txt")
    for runs in _parts(source, start):
        # A character's bytes may lie in several runs.
        joined = (
            b"".join(run for _, run in same).decode(name, MARK_BAD) for name, same in groupby(runs, itemgetter(0))
        )
        yield encoded("".join(joined).strip())


def _parts(source: str, place: int) -> list[Runs]:
    """The runs of the body, and of each part that is set apart from it."""
    apart = " ".join([_APART, *(words for request, words in _ON_REQUEST.items() if request in source)]).split()
    unseen = set(_UNSEEN.split())
    parts: list[Runs] = [[]]
    target: Runs | None = parts[0]  # where the group's text goes, if it is shown
    # \deff is the default font, and \uc the number of bytes after each \u, for programs that know no Unicode.
    settings, outer = _PLAIN | {"deff": "", "uc": "1"}, []
    fonts: dict[str, str | None] = {}
    code_page, to_skip, is_starred, is_drop_cap = "cp1252", 0, False, False

    def add(encoding: str, data: bytes) -> None:
        if target is not None and data and settings["v"] == settings["deleted"] == "0":
            target.append((encoding, data))

    while token := _TOKEN.search(source, place):
        text, opening, word, number = token.groups("")
        place = token.end()
        if text:
            if target is not None:
                run = _ESCAPE.sub(_unescaped, text).encode("latin-1")
                add(fonts.get(settings["f"] or settings["deff"]) or code_page, run[to_skip:])
                to_skip = max(to_skip - len(run), 0)
            continue
        value = int(number or 0)
        if word == "u" and number:  # signed, in 16 bits
            add(_UNICODE, chr(value + 0x10000 if value < 0 else value).encode(_UNICODE, "surrogatepass"))
        elif opening:
            outer.append((target, settings))
        elif not word:
            target, settings = outer.pop()
            if not outer:
                return parts
        elif word in apart and target is not None:
            parts.append(target := [])
        elif word == "ud":  # \upr's second group, which repeats its first in Unicode
            target, _ = outer[-2]
        elif word in unseen or word.endswith("Pr") or (is_starred and word not in _STARRED_BUT_SHOWN):
            target = None
        elif word == "par" and is_drop_cap:  # the large first letter is a paragraph of its own
            is_drop_cap = False
        elif word in _CHARACTERS:
            add(_UNICODE, _CHARACTERS[word].encode(_UNICODE))
        elif word in settings:
            settings = settings | {word: number or "1"}
        elif word == "plain":
            settings = settings | _PLAIN
        elif word in _CODECS:
            code_page = _CODECS[word]
        elif word == "ansicpg" and 0 < value != 10000:  # which goes with \mac
            code_page = f"cp{value}"
        elif word == "fcharset":
            fonts[settings["f"]] = _CODECS.get(number)
        elif word == "cpg" and value:
            fonts[settings["f"]] = f"cp{value}"
        elif word == "dropcapt":
            is_drop_cap = value != 0
        elif word == "bin":
            place += max(value, 0)
        to_skip = int(settings["uc"]) if word == "u" else 0
        is_starred = "*" in opening
    raise Unreadable("it is cut off; download or save it again")


def _unescaped(escape: re.Match[str]) -> str:
    return chr(int(escape[1], 16)) if escape[1] else escape[2] or ""
