"""Mends the words that typesetting has broken or respelled in the text of a PDF."""

from __future__ import annotations

import re
import unicodedata

# PDFium joins the lines around a hyphen at a line's end, and puts this in its place, or U+FFFE.
HYPHEN = "\x02"
_COMPOUND = re.compile(r"\b(\w++)-(?=(\w+))")
_LONGEST_WORD = 100

# Older TeX draws an accent and then its letter. An acute before a consonant is more likely an apostrophe.
_ACCENTS = {"¨": "\u0308", "ˆ": "\u0302", "˜": "\u0303", "ˇ": "\u030c", "´": "\u0301"}
_ACCENTED = re.compile(r"[¨ˆ´][AEIOUaeiouı]|˜[ANOano]|ˇ[CERSZcersz]")

# A glyph that a radical or one of Arabic's shapes shares with a letter is often mapped to the former.
_VARIANTS = re.compile("[\u2e80-\u2fd5\ufb1d-\ufdf2\ufe70-\ufefc]")
# The characters that look like U+2E80 to U+2EF3, from Unicode's EquivalentUnifiedIdeograph.txt. NFKC has the others.
_RADICALS = (
    "⺀厂乛乚乙亻冂𠘨刀刂卜㔾小小兀尣尢𡯂巳幺彑𫜹忄心扌攵 旡日月歺母民氵氺灬爫爫丬牛"
    "犭王𤴔目示礻𥫗糹纟罓罒㓁冗𦉫羊𦍌𦍋耂肀聿肉𦥑艹艹艹虎衤覀西见角𧢲讠贝𧾷车辶辶辶邑"
    "钅長镸长门𨸏阝雨青韦页风飞食𩙿飠饣𩠐马骨鬼鱼鸟卤麦黄黾斉齐歯齿竜龙龜亀龟"
)

UNSPACED = "\u3005-\u3007\u3040-\u30ff\u2e80-\u2fd5\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"  # Han and kana
_WRAPPED = re.compile(rf"\n(?<=[{UNSPACED}]\n)\n?(?=([{UNSPACED}].*))")
_FULL_LINE = 2 / 3  # of the length of the next; a shorter one is a heading, or ends its paragraph


def mended(text: str) -> tuple[str, int]:
    """Returns the text, and how many of its words a hyphen broke at a line's end.

    That hyphen stays where the file also has it within a line (well-known), or a capital follows (anti-Roman).
    """
    if not text.isascii():
        text = _VARIANTS.sub(_usual, _ACCENTED.sub(_composed, text))
        text = _WRAPPED.sub(_unwrapped, text.replace(" \n", "\n"))
    if HYPHEN not in (text := text.replace("\ufffe", HYPHEN)):
        return text, 0
    compounds = set(_COMPOUND.findall(" ".join([word for word in text.split() if "-" in word]).lower()))

    def hyphen(match: re.Match[str]) -> str:
        before, after = re.split(r"\W", text[max(0, match.start() - _LONGEST_WORD) : match.start()])[-1], match[1]
        stays = (before.lower(), after.lower()) in compounds or (after[:1].isupper() and not before.isupper())
        return "-" if stays else ""

    return re.subn(rf"{HYPHEN}(?=(\w*))", hyphen, text)


def _unwrapped(match: re.Match[str]) -> str:
    """Joins a line of Chinese or Japanese to the next, since a full line ends anywhere in a word."""
    line = match.string[match.string.rfind("\n", 0, match.start()) + 1 : match.start()]
    return "" if len(line.encode()) >= _FULL_LINE * len(match[1].encode()) else match[0]


def _usual(match: re.Match[str]) -> str:
    number = ord(match[0]) - 0x2E80
    return _RADICALS[number] if number < len(_RADICALS) else unicodedata.normalize("NFKC", match[0]).lstrip()


def _composed(match: re.Match[str]) -> str:
    return unicodedata.normalize("NFC", match[0][1].replace("ı", "i") + _ACCENTS[match[0][0]])
