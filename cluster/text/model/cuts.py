"""Works out from a tokenizer's configuration where its text can be cut without changing a token.

The library matches added tokens, normalises, splits the text into words, and gives the model a word at a time. A
place is a cut if tokens always part there, and no earlier step looks across it. Anything not known here has no cuts.
"""

from __future__ import annotations

import base64
import string
from contextlib import suppress
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import regex
import tokenizers

from cluster.text.dfa.syntax import Unsupported
from cluster.text.model.kernels import LINE_END
from cluster.text.model.patterns import apart_and_split
from cluster.text.model.steps import Step, Steps
from cluster.text.pieces import BYTE_CHARS, PATTERNS
from cluster.text.sink import HOLE

GPT2 = PATTERNS["gpt2"]
# Patterns that split where these pre-tokenizers do, or in fewer places.
_AS_PATTERNS = {"ByteLevel": GPT2, "Digits": r"\p{N}+", "Punctuation": r"(?:[^\w\s]|_)+"}
# In these, no piece goes on from a line feed to a solid character beyond ASCII. The last is Qwen's.
_ENDING_AT_LINES = (PATTERNS["llama3"], PATTERNS["o200k"], PATTERNS["llama3"].replace("{1,3}", ""))
_DROPPING_SPACE = ("BertPreTokenizer", "Whitespace", "WhitespaceSplit")
# These leave a blank or a line feed as white space, and treat its two sides apart.
_LOCAL_NORMALIZERS = ("BertNormalizer", "Lowercase", "NFC", "NFD", "NFKC", "NFKD", "Nmt", "StripAccents")
_COMPOSING = list(f"{string.ascii_letters}<=>".encode())  # NFC may join a mark to these
_ENDS_OF_ALIASES = [char.encode()[-1] for char in "\u212a\u037e\u1fef"]  # and it turns these into ASCII

ALWAYS, BEFORE_SOLID = 1, 2  # the second holds if the next byte but one is surely no white space, and no added token

PARTING = 1  # a byte that text seldom holds, and that the vocabularies of bytes usually merge with nothing

_BLANK, _LF, _CR = b" \n\r"
_ASCII_SPACE = list(b" \t\n\r")
_WIDE_SPACE = [char.encode() for char in map(chr, range(0x80, 0x3001)) if char.isspace() or char == "\u180e"]
_GRAPHIC = list(range(0x21, 0x7F))
# The last and the first bytes of characters that can't be white space.
_SOLID_ENDS = _GRAPHIC + sorted(set(range(0x80, 0xC0)) - {char[-1] for char in _WIDE_SPACE})
_SOLID_STARTS = _GRAPHIC + sorted(set(range(0xC2, 0xF5)) - {char[0] for char in _WIDE_SPACE})


class CutTable(NamedTuple):
    """There is a cut between the first two of the bytes a, b, c if `pairs[a, b] & following[c]`."""

    pairs: np.ndarray
    following: np.ndarray


def cuts_of(steps: Steps, model: Any, compiled: Any, added: list[tokenizers.AddedToken]) -> CutTable:
    pairs = _plain_cuts(steps, model, compiled)
    following = np.full(256, ALWAYS, np.uint8)
    following[_SOLID_STARTS] |= BEFORE_SOLID
    following[[LINE_END, HOLE]] = 0
    only_composes = all(step["type"] == "NFC" for step in steps.normalizers)
    for token in added:
        spelling = token.content.encode()
        if not spelling:
            continue
        stripping = token.lstrip or token.rstrip
        is_plain = set(spelling) <= {*_GRAPHIC, *_ASCII_SPACE * only_composes}
        if token.normalized and steps.normalizers and (stripping or steps.prepends or not is_plain):
            pairs[:] = 0  # the text's own bytes don't show where it matches
        for pair in pairwise(spelling):
            pairs[pair] = 0
        following[spelling[0]] &= ALWAYS  # the text before an added token ends there
        if stripping:  # it takes in a whole run of white space
            pairs[np.setdiff1d(range(256), _SOLID_ENDS)] = 0
        if token.rstrip or token.single_word:
            pairs[spelling[-1]] = 0
        if token.single_word:
            pairs[:, spelling[0]] = 0
        if steps.prepends:  # the text beside an added token is one of its own, and gets no ▁ if it is empty
            following[spelling[0]] = pairs[spelling[-1]] = 0
    return CutTable(pairs, following)


def _plain_cuts(steps: Steps, model: Any, compiled: Any) -> np.ndarray:
    """Returns the table of pairs for a tokenizer with no added tokens."""
    pairs = np.zeros((256, 256), np.uint8)
    normalizers, splitters, prefix, prepends = steps
    is_local = all(step["type"] in _LOCAL_NORMALIZERS or _is_local_charsmap(step) for step in normalizers)
    # Once one step has split the text, later ones can't join it. Digits looks at one character on each side.
    kinds = [step["type"] for step in splitters if step["type"] != "Digits"] or [None]
    if kinds[0] in _DROPPING_SPACE and is_local and prefix != "first":
        _cut_at_dropped_space(pairs)
        return pairs
    match normalizers, splitters:
        case _, [{"replacement": "▁"}, {"pattern": {"String": "▁"}, "behavior": "MergedWithNext"}, *_]:
            pairs[:, _BLANK] = ALWAYS * is_local
        case ([], [{"replacement": "▁"}]) | (
            [{"pattern": {"String": " "}, "content": "▁"}],
            [] | [{"pattern": {"String": " "}, "behavior": "MergedWithPrevious"}],  # no blank is left to split at
        ):
            _cut_between_characters(pairs, model, compiled)
        case [] | [{"type": "NFC"}], _ if prefix != "first":
            _cut_between_matches(pairs, splitters)
            if splitters and _pattern_of(splitters[0]) in _ENDING_AT_LINES:  # scripts without spaces have no other cut
                pairs[_LF, _SOLID_STARTS[len(_GRAPHIC) :]] = ALWAYS
            if normalizers:
                pairs[_ENDS_OF_ALIASES] = pairs[:, _COMPOSING] = 0
            elif list(map(_pattern_of, splitters)) == [GPT2]:
                _cut_as_gpt2(pairs, model, compiled)
    if prefix != "never" or prepends:
        pairs[:, np.arange(256) != _BLANK] = 0
    return pairs


def _cut_at_dropped_space(pairs: np.ndarray) -> None:
    pairs[:, [_BLANK, _LF]] = ALWAYS
    pairs[_LF, _SOLID_STARTS] = pairs[_BLANK, _GRAPHIC] = ALWAYS  # a mark would join the blank's grapheme
    pairs[_BLANK, _BLANK] = 0  # a run of blanks is quicker to count as one piece
    pairs[_CR, _LF] = 0  # they are one grapheme


def _cut_between_matches(pairs: np.ndarray, splitters: list[Step]) -> None:
    """Cuts where a splitter starts a word, if neither it nor an earlier one looks across that place."""
    apart = np.zeros((256, 256), bool)
    apart[np.ix_(_SOLID_ENDS, _GRAPHIC + _ASCII_SPACE)] = True
    with suppress(Unsupported, regex.error):
        for step in splitters:
            separate, starts = apart_and_split(_pattern_of(step))
            apart &= separate
            pairs[apart & starts] = ALWAYS
            if step["type"] == "ByteLevel":  # later ones see other characters
                break


def _pattern_of(step: Step) -> str:
    """Returns a pattern whose matches the step parts from their neighbours, or "" if there is none."""
    behavior = step.get("behavior", "Isolated")
    if step["type"] == "Split" and behavior in ("Isolated", "Removed"):
        pattern = step["pattern"].get("Regex", "")
        return str(pattern["pattern"] if isinstance(pattern, dict) else pattern)
    is_known = behavior in ("Isolated", "Contiguous") and step.get("use_regex", True)
    return _AS_PATTERNS.get(step["type"], "") if is_known else ""


def _cut_as_gpt2(pairs: np.ndarray, model: Any, compiled: Any) -> None:
    """Cuts before the last character of a run of white space, and inside words where no merge can cross.

    The latter breaks up the rare words of scripts that the model knows little of, which are the slowest to encode.
    """
    pairs[:, _ASCII_SPACE] |= BEFORE_SOLID
    vocabulary = _merged_vocabulary(model, compiled)
    if all(char in vocabulary for char in BYTE_CHARS) and _is_byte_level(compiled):
        byte_of = np.zeros(0x110000, np.uint8)
        byte_of[list(map(ord, BYTE_CHARS))] = range(256)
        tokens = byte_of[np.frombuffer(" ".join([*vocabulary, "re", "ve", "ll"]).encode("utf-32-le"), np.uint32)]
        apart = _never_adjacent(tokens, [PARTING, *_ASCII_SPACE, *_GRAPHIC, *range(0xC2, 0xF5)])
        apart[ord("'")] = apart[:, ord("'")] = False  # the pattern looks for 's and 're
        pairs[apart] = ALWAYS


def _cut_between_characters(pairs: np.ndarray, model: Any, compiled: Any) -> None:
    """Cuts where no merge can cross, for a model that takes each text as one word, with ▁ for a blank."""
    tokens = [token.replace("▁", " ") for token in _merged_vocabulary(model, compiled) if " " not in token]
    joined = "\0".join(tokens)
    # A character that the model lacks must become a token that merges with nothing, or else its neighbours would meet.
    if tokens and model.unk_token and not regex.search(rf"(<0x..>|{regex.escape(model.unk_token)})[^\0]", joined):
        known = [ord(token) for token in tokens if len(token) == 1 and token in string.printable]
        pairs[_never_adjacent(np.frombuffer(joined.encode(), np.uint8), known)] = ALWAYS


def _merged_vocabulary(model: Any, compiled: Any) -> dict[str, int]:
    """Returns a model's vocabulary if merges alone make its tokens, in whatever word. Otherwise it is empty."""
    if not isinstance(model, tokenizers.models.BPE):
        return {}
    sees_whole_words = model.ignore_merges or model.continuing_subword_prefix or model.end_of_word_suffix
    return {} if sees_whole_words else compiled.get_vocab(with_added_tokens=False)


def _is_byte_level(compiled: Any) -> bool:
    """Says whether the model sees bytes. Version 1 of the library shows this only in a copy of all its merges."""
    return list(map(compiled.id_to_token, compiled.encode("\1", add_special_tokens=False).ids))[-1:] == [BYTE_CHARS[1]]


def _never_adjacent(tokens: np.ndarray, seconds: list[int]) -> np.ndarray:
    """Returns a table of the pairs that end a solid character and start one of `seconds`, and that `tokens` lack."""
    apart = np.zeros((256, 256), bool)
    apart[np.ix_([PARTING, *_SOLID_ENDS], seconds)] = True
    apart[tokens[:-1], tokens[1:]] = False
    return apart


def _is_local_charsmap(step: Step) -> bool:
    """Says whether a step is a SentencePiece table of replacements that is as local as `_LOCAL_NORMALIZERS`.

    The library applies it to one grapheme at a time, and a blank joins the grapheme of a Prepend character before it.
    """
    if step["type"] != "Precompiled" or not step["precompiled_charsmap"]:
        return False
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
