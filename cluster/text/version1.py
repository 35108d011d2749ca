"""Finds words by version 1 of the default rule, so that stop words match the keys of results stored under it."""

import unicodedata

import regex

_DROPPED = (
    r"[\xad\u061c\u200e\u200f\u202a-\u202e\u2060\u2066-\u2069\ufe00-\ufe0f\ufeff\U000e0100-\U000e01ef]"
    r"|\x1b\[[0-9;]{0,128}[A-Za-z]"
)
_SINGLE = r"[[\p{Han}\p{Hiragana}]&&[\p{L}\p{N}]]"
_KATAKANA = r"[[\p{Katakana}&&[\p{L}\p{N}]]\u30fc\uff70\uff9e\uff9f]"
_FIRST = rf"[[\p{{L}}\p{{N}}]--{_SINGLE}--{_KATAKANA}]"
_LATER = rf"[{_FIRST}\p{{M}}]"
_JOINER = rf"['’_\u200c\u200d](?={_LATER})|(?<=[0-9])[.,](?=[0-9])"
_WORD = rf"(?V1){_SINGLE}\p{{M}}*|{_KATAKANA}[{_KATAKANA}\p{{M}}]*|{_FIRST}(?:{_LATER}|{_JOINER})*"


def words_of(text: str, keep_case: bool) -> list[str]:
    found = regex.findall(_WORD, regex.sub(_DROPPED, "", text))
    words = [unicodedata.normalize("NFC", word).replace("’", "'") for word in found]
    return words if keep_case else [unicodedata.normalize("NFC", word.replace("İ", "i").lower()) for word in words]
