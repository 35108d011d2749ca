"""Small tokenizers in the format of the Hugging Face hub, in which almost any wrong cut changes a token."""

import base64
import functools
import itertools
import json
import random
import tempfile
from pathlib import Path

import sentencepiece
import tokenizers

from cluster.options.tokenizer_file import TokenizerFile
from cluster.text.model.encoder import SEPARATOR
from cluster.text.pieces import BYTE_CHARS

IS_OLDER = tokenizers.__version__.startswith("0.")
ATOMS = [
    *"abstAK12.,'<>/_     \n\n\r\t\x1c\x85\xa0\u2003\u3000é\u0301¨Σя山▁\u0600\u200d\u212a\u0338",
    SEPARATOR,
    "\r\n",
    "<s>",
    "a b",
    "'s",
    "'re",
    "   ",
]
CHARS = sorted({*"".join(ATOMS), *"eσς\u0308"} - set(SEPARATOR))

# The patterns that these models publish.
_CONTRACTION, _SPACES = "(?i:'s|'t|'re|'ve|'m|'ll|'d)", r"\s*[\r\n]+|\s+(?!\S)|\s+"
_UPPER, _LOWER, _LEADING = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]", r"[^\r\n\p{L}\p{N}]?"
LLAMA3 = rf"{_CONTRACTION}|{_LEADING}\p{{L}}+|\p{{N}}{{1,3}}| ?[^\s\p{{L}}\p{{N}}]+[\r\n]*|{_SPACES}"
O200K = (
    rf"{_LEADING}{_UPPER}*{_LOWER}+{_CONTRACTION}?|{_LEADING}{_UPPER}+{_LOWER}*{_CONTRACTION}?"
    rf"|\p{{N}}{{1,3}}| ?[^\s\p{{L}}\p{{N}}]+[\r\n/]*|{_SPACES}"
)
PIECES = {
    "gpt2": r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+",
    "llama3": LLAMA3,
    "o200k": O200K,
}
TEKKEN = O200K.replace(f"{_CONTRACTION}?", "").replace("{1,3}", "")
DEEPSEEK = (
    r"\p{N}{1,3}",
    "[一-龥぀-ゟ゠-ヿ]+",
    r"""[!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+| ?[\p{P}\p{S}]+[\r\n]*|"""
    + _SPACES,
)

BYTE_LEVEL = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True}
METASPACE = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always", "split": True}
PUNCTUATION = {"type": "Punctuation", "behavior": "Contiguous"}
MARKING = {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}
PREPENDING = {"type": "Sequence", "normalizers": [{"type": "Prepend", "prepend": "▁"}, MARKING]}
BERT = {"type": "BertNormalizer", "clean_text": True, "handle_chinese_chars": True, "lowercase": True}
BERT["strip_accents"] = None


def sequence(*steps):
    return {"type": "Sequence", "pretokenizers": list(steps)}


def splitter(pattern, behavior="Isolated", invert=False):
    return {"type": "Split", "pattern": {"Regex": pattern}, "behavior": behavior, "invert": invert}


def split(*patterns, **settings):
    return sequence(*(splitter(each, **settings) for each in patterns), BYTE_LEVEL | {"use_regex": False})


def charsmap(**rules):
    """SentencePiece's table of replacements, which is field 2 of the NormalizerSpec after its name."""
    spec = sentencepiece.SentencePieceNormalizer(**rules).serialized_model_proto()
    name = rules.get("rule_name", "user_defined").encode()
    spec = spec[spec.index(name + b"\x12") + len(name) + 1 :]
    digits = next(place for place, byte in enumerate(spec) if byte < 0x80) + 1
    size = sum((byte & 0x7F) << 7 * place for place, byte in enumerate(spec[:digits]))
    return {"type": "Precompiled", "precompiled_charsmap": base64.b64encode(spec[digits : digits + size]).decode()}


def _pairs(chars):
    pairs = list(itertools.product(chars, repeat=2))
    random.Random(1).shuffle(pairs)
    return pairs


def _numbered(tokens):
    return {token: number for number, token in enumerate(dict.fromkeys(tokens))}


def _bpe(alphabet, common, one_in=1):
    merges = _pairs(common)[::one_in]
    return {"type": "BPE", "vocab": _numbered([*alphabet, *map("".join, merges)]), "merges": merges}


def byte_bpe(one_in=1):
    """It merges one in so many of the pairs of bytes that ATOMS can make."""
    return _bpe(BYTE_CHARS, [BYTE_CHARS[byte] for byte in sorted(set("".join(CHARS).encode()))], one_in)


def char_bpe():
    return _bpe(["[UNK]", *CHARS], CHARS) | {"unk_token": "[UNK]", "fuse_unk": True}


def sentence_bpe(one_in=2):
    """As SentencePiece's, it falls back on bytes, and has few tokens with a ▁ after another character."""
    chars = [char for char in CHARS if char not in " 山"]
    model = _bpe(["<unk>", *(f"<0x{byte:02X}>" for byte in range(256)), *chars], chars, one_in)
    return model | {"unk_token": "<unk>", "fuse_unk": True, "byte_fallback": True}


def word_piece():
    tokens = [*CHARS, *map("".join, _pairs(CHARS)[::2])]
    vocab = _numbered(["[UNK]", *tokens, *(f"##{token}" for token in tokens)])
    settings = {"unk_token": "[UNK]", "continuing_subword_prefix": "##", "max_input_chars_per_word": 12}
    return {"type": "WordPiece", "vocab": vocab, **settings}


def unigram():
    chance = random.Random(1)
    tokens = ["<unk>", *CHARS, *map("".join, _pairs(CHARS))]
    return {"type": "Unigram", "unk_id": 0, "vocab": [[token, -1 - chance.random()] for token in tokens]}


def content(model, normalizer=None, pre_tokenizer=None, added=(), **more):
    """`added` holds tokens, each as its text and then the flags that are set."""
    flags = ("single_word", "lstrip", "rstrip", "normalized", "special")
    tokens = [
        {"id": len(model["vocab"]) + place, "content": text, **{flag: flag in given for flag in flags}}
        for place, (text, *given) in enumerate(added)
    ]
    parts = {"normalizer": normalizer, "pre_tokenizer": pre_tokenizer, "model": model, "added_tokens": tokens}
    return json.dumps({"version": "1.0", **parts, **more})


MODELS = {
    "gpt2": lambda: content(byte_bpe(2), None, BYTE_LEVEL, [("<s>", "special")]),
    "llama3": lambda: content(byte_bpe(), {"type": "NFC"}, split(LLAMA3), [("<s>", "special")]),
    "smollm": lambda: content(byte_bpe(), None, sequence({"type": "Digits", "individual_digits": True}, BYTE_LEVEL)),
    "gpt-4o": lambda: content(
        byte_bpe() | {"ignore_merges": True}, None, split(O200K, behavior="Removed", invert=True)
    ),
    "mistral-nemo": lambda: content(byte_bpe() | {"ignore_merges": True}, None, split(TEKKEN), [("<s>", "special")]),
    "deepseek": lambda: content(byte_bpe(), {"type": "Sequence", "normalizers": []}, split(*DEEPSEEK)),
    "neox": lambda: content(byte_bpe(), {"type": "NFC"}, BYTE_LEVEL, [("   ", "normalized"), ("  ", "normalized")]),
    "falcon": lambda: content(
        byte_bpe(),
        None,
        sequence(PUNCTUATION, BYTE_LEVEL, {"type": "Digits", "individual_digits": False}, splitter("[0-9][0-9][0-9]")),
    ),
    "gemma": lambda: content(
        sentence_bpe(),
        MARKING,
        splitter(None, "MergedWithPrevious") | {"pattern": {"String": " "}},
        [("<s>", "special"), ("\n\n\n",), ("▁▁▁",)],
    ),
    "mistral": lambda: content(
        sentence_bpe(), None, METASPACE | {"prepend_scheme": "first", "split": False}, [("<s>", "special")]
    ),
    "llama2": lambda: content(sentence_bpe(), PREPENDING, None, [("<s>", "special")]),
    "bert": lambda: content(
        word_piece(),
        BERT,
        {"type": "BertPreTokenizer"},
        truncation={"direction": "Right", "max_length": 3, "strategy": "LongestFirst", "stride": 0},
        post_processor={"type": "BertProcessing", "sep": ["a", 1], "cls": ["b", 2]},
    ),
    "xlm-r": lambda: content(
        unigram(), charsmap(rule_name="nmt_nfkc"), sequence({"type": "WhitespaceSplit"}, METASPACE), [("<s>",)]
    ),
    "metaspace": lambda: content(unigram(), {"type": "NFKC"}, METASPACE),
    "added spaces": lambda: content(byte_bpe(), None, BYTE_LEVEL, [("a b",), ("   ",), (".\n", "rstrip")]),
    "unsplit": lambda: content(char_bpe()),
}


def loaded(text):
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "tokenizer.json")).write_text(text)
        return TokenizerFile.of(path)


@functools.cache
def model(name):
    return loaded(MODELS[name]())


@functools.lru_cache(maxsize=16)
def _compiled(file):
    whole = json.dumps(json.loads(file.read()) | {"truncation": None})
    tokenizer = tokenizers.Tokenizer.from_str(whole)
    return tokenizer if IS_OLDER else tokenizer.compile()


def encoded(text, file):
    """The library's tokens of a whole text."""
    compiled = _compiled(file)
    ids = compiled.encode(text, add_special_tokens=False).ids
    return list(map(compiled.id_to_token, ids))
