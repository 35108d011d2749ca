"""Works out from a tokenizer's configuration where its text can be cut without changing a token.

The library matches added tokens, normalises, splits the text into words, and gives the model a word at a time. A
place is a cut if tokens always part there, and no earlier step looks across it. Anything not known here has no cuts.
"""

from __future__ import annotations

import base64
import json
import string
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import tokenizers

Step = dict[str, Any]  # a component, as tokenizer.json has it

GPT2 = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
LLAMA3 = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
# No match of these holds a blank after anything but white space, and none looks behind.
_PATTERNS = (GPT2, LLAMA3, LLAMA3.replace("{1,3}", ""))
_DROPPING_SPACE = ("BertPreTokenizer", "Whitespace", "WhitespaceSplit")
# These leave a blank or a line feed as white space, and treat its two sides apart.
_LOCAL_NORMALIZERS = ("BertNormalizer", "Lowercase", "NFC", "NFD", "NFKC", "NFKD", "Nmt", "StripAccents")

ALWAYS, BEFORE_SOLID = 1, 2  # the second holds if the next byte but one is surely no white space, and no added token

_BLANK, _LF, _CR = b" \n\r"
_ASCII_SPACE = list(b" \t\n\r")
_WIDE_SPACE = [char.encode() for char in map(chr, range(0x80, 0x3001)) if char.isspace() or char == "\u180e"]
_GRAPHIC = list(range(0x21, 0x7F))
_UNPRINTABLE = [*range(0x21), *range(0x7F, 0xA1), 0xAD]
# How a byte-level vocabulary spells each byte.
BYTE_CHARS = [chr(256 + _UNPRINTABLE.index(byte) if byte in _UNPRINTABLE else byte) for byte in range(256)]
# The last and the first bytes of characters that can't be white space.
_SOLID_ENDS = _GRAPHIC + sorted(set(range(0x80, 0xC0)) - {char[-1] for char in _WIDE_SPACE})
_SOLID_STARTS = _GRAPHIC + sorted(set(range(0xC2, 0xF5)) - {char[0] for char in _WIDE_SPACE})


class CutTable(NamedTuple):
    """There is a cut between the first two of the bytes a, b, c if `pairs[a, b] & following[c]`."""

    pairs: np.ndarray
    following: np.ndarray


def cuts_of(tokenizer: tokenizers.Tokenizer, added: list[tokenizers.AddedToken]) -> CutTable:
    normalizers = _steps(tokenizer.normalizer)
    pairs = _plain_cuts(tokenizer, normalizers)
    following = np.full(256, ALWAYS, np.uint8)
    following[_SOLID_STARTS] |= BEFORE_SOLID
    for token in added:
        spelling = token.content.encode()
        if not spelling:
            continue
        stripping = token.lstrip or token.rstrip
        if token.normalized and normalizers and (stripping or not set(spelling) <= set(_GRAPHIC)):
            pairs[:] = 0  # the text's own bytes don't show where it matches
        for pair in pairwise(spelling):
            pairs[pair] = 0
        following[spelling[0]] = ALWAYS  # the text before an added token ends there
        if stripping:  # it takes in a whole run of white space
            pairs[np.setdiff1d(range(256), _SOLID_ENDS)] = 0
        if token.rstrip or token.single_word:
            pairs[spelling[-1]] = 0
        if token.single_word:
            pairs[:, spelling[0]] = 0
    return CutTable(pairs, following)


def _plain_cuts(tokenizer: tokenizers.Tokenizer, normalizers: list[Step]) -> np.ndarray:
    """Returns the table of pairs for a tokenizer with no added tokens."""
    pairs = np.zeros((256, 256), np.uint8)
    spacers, splitters, model = _later_steps(tokenizer)
    # Once one step has split the text, later ones can't join it. Digits looks at one character on each side.
    splitter: Step = next((step for step in splitters if step["type"] != "Digits"), {"type": None})
    spacer = spacers[0] if spacers else {"type": None}
    pattern = splitter.get("pattern", {})
    local = all(step["type"] in _LOCAL_NORMALIZERS or _is_local_charsmap(step) for step in normalizers)
    if not local or splitter.get("invert"):
        return pairs
    if spacer["type"] == "Metaspace":
        splits = pattern.get("String") == spacer["replacement"] and splitter["behavior"] == "MergedWithNext"
        if splits and spacer["prepend"] == "always" and spacer["whitespace_match"] == "any_unicode":
            _cut_at_dropped_space(pairs)
        elif splits and spacer["prepend"] != "first" and spacer["whitespace_match"] == "only_space":
            pairs[:, _BLANK] = ALWAYS
    elif spacer["type"] not in (None, "PrefixSpace"):
        pass
    elif splitter["type"] in _DROPPING_SPACE:
        _cut_at_dropped_space(pairs)
    elif pattern.get("Regex", {}).get("pattern") in _PATTERNS and splitter.get("behavior", "Isolated") == "Isolated":
        if all(step["type"] == "NFC" for step in normalizers):  # the others can turn a character into white space
            pairs[_SOLID_ENDS, _BLANK] = ALWAYS
        if pattern["Regex"]["pattern"] == GPT2 and len(splitters) == 1 and not normalizers and not spacers:
            _cut_as_gpt2(pairs)
            _cut_between_merges(pairs, model)
    return pairs


def _later_steps(tokenizer: tokenizers.Tokenizer) -> tuple[list[Step], list[Step], Step]:
    """Returns the piece normalizers, the pre-tokenizers and the model, in the terms of version 1 of the library."""
    splitters, model = _steps(tokenizer.pre_tokenizer), _steps(tokenizer.model)[0]
    if hasattr(tokenizer, "piece_normalizer"):
        return _steps(tokenizer.piece_normalizer), splitters, model
    kinds = [step["type"] for step in splitters]
    if kinds in (["Metaspace"], ["WhitespaceSplit", "Metaspace"]) and (step := splitters[-1])["split"]:
        match = "only_space" if len(kinds) == 1 else "any_unicode"
        split = {"type": "Split", "pattern": {"String": step["replacement"]}, "behavior": "MergedWithNext"}
        return [step | {"prepend": step["prepend_scheme"], "whitespace_match": match}], [split], model
    if "Metaspace" in kinds:
        return [], [], model
    spacers = [{"type": "PrefixSpace"} for step in splitters if step.get("add_prefix_space")]
    for step in splitters:
        if regex := GPT2 if step.get("use_regex") else step.get("pattern", {}).get("Regex"):
            step["pattern"] = {"Regex": {"pattern": regex}}
    return spacers, splitters, model | {"byte_level": "ByteLevel" in kinds}


def _cut_at_dropped_space(pairs: np.ndarray) -> None:
    pairs[:, [_BLANK, _LF]] = ALWAYS
    pairs[_LF, _SOLID_STARTS] = pairs[_BLANK, _GRAPHIC] = ALWAYS  # a mark would join the blank's grapheme
    pairs[_BLANK, _BLANK] = 0  # a run of blanks is quicker to count as one piece
    pairs[_CR, _LF] = 0  # they are one grapheme


def _cut_as_gpt2(pairs: np.ndarray) -> None:
    """Cuts around a run of white space but for its last character, and between letters, digits and punctuation."""
    pairs[:, _ASCII_SPACE] = BEFORE_SOLID
    pairs[np.ix_(_SOLID_ENDS, _ASCII_SPACE)] = ALWAYS
    kinds = [list(kind.encode()) for kind in (string.ascii_letters, string.digits, string.punctuation)]
    for before in kinds:
        for after in kinds:
            pairs[np.ix_(before, after)] = ALWAYS * (before is not after)
    pairs[ord("'"), kinds[0]] = 0


def _cut_between_merges(pairs: np.ndarray, model: Step) -> None:
    """Cuts inside GPT-2's words, between two bytes that no token has side by side, since no merge can join those.

    This breaks up the rare words of scripts that the model knows little of, which are the slowest to encode.
    """
    sees_whole_words = any(map(model.get, ("ignore_merges", "continuing_subword_prefix", "end_of_word_suffix")))
    if not model.get("byte_level") or sees_whole_words or not all(char in model["vocab"] for char in BYTE_CHARS):
        return
    byte_of = np.zeros(0x110000, np.uint8)
    byte_of[list(map(ord, BYTE_CHARS))] = range(256)
    tokens = byte_of[np.frombuffer(" ".join([*model["vocab"], "re", "ve", "ll"]).encode("utf-32-le"), np.uint32)]
    apart = np.zeros((256, 256), bool)
    apart[np.ix_(_SOLID_ENDS, [*_GRAPHIC, *range(0xC2, 0xF5)])] = True
    apart[tokens[:-1], tokens[1:]] = apart[ord("'")] = apart[:, ord("'")] = False  # the pattern looks for 's and 're
    pairs[apart] = ALWAYS


def _is_local_charsmap(step: Step) -> bool:
    """Says whether a step is a SentencePiece table of replacements that is as local as `_LOCAL_NORMALIZERS`.

    The library applies it to one grapheme at a time, and a blank joins the grapheme of a Prepend character before it.
    """
    if step["type"] != "Precompiled" or not step["precompiled_charsmap"]:
        return False
    import regex

    table = base64.b64decode(step["precompiled_charsmap"])
    size = int.from_bytes(table[:4], "little")
    units, replacements = memoryview(table)[4 : 4 + size].cast("I"), table[4 + size :]

    def node_of(prefix: bytes) -> int | None:
        """Follows a prefix through the table's double-array trie, and returns where its children and its value lie."""
        node = 0
        for byte in b"\0" + prefix:
            node ^= byte
            if byte and (node >= len(units) or units[node] & 0x800000FF != byte):
                return None
            node ^= units[node] >> 10 << ((units[node] & 0x200) >> 6)
        return node

    joining = regex.findall(r"\p{GCB=Prepend}", "".join(map(chr, range(0x80, 0x12000))))
    if any(node_of(char.encode()) is not None for char in [" ", *joining]):
        return False
    line_feed = node_of(b"\n")
    return line_feed is None or replacements.startswith(b" \0", units[line_feed] & 0x7FFFFFFF)


def _steps(component: tokenizers.Component | None) -> list[Step]:
    """Lists a component's steps, with each Sequence replaced by its members."""

    def flat(step: Step) -> list[Step]:
        if step["type"] != "Sequence":
            return [step]
        return [each for member in step.get("normalizers") or step.get("pretokenizers", ()) for each in flat(member)]

    return [] if component is None else flat(json.loads(component.__getstate__()))
