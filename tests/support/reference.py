"""What a count must be, written plainly with regular expressions. It shares no code or table with the product.

A byte that --lenient skips is HOLE here. Python's own Unicode may be older than the product's, so the two agree only on
characters that this Python knows.
"""

import functools
import unicodedata
from collections import Counter

import regex
from icu4py.breakers import WordBreaker

HOLE = "\udcff"

compiled = functools.cache(regex.compile)  # the module's own cache takes longer than most of these searches

DROPPED = regex.compile(
    r"[\xad\u2060\ufeff\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069\ufe00-\ufe0f\U000e0100-\U000e01ef"
    r"\u0640\u180b-\u180f\u055b\u055c\u055e\u20e3]"
    r"|\x1b\[[0-9;]{0,128}[A-Za-z]"
)
ALNUM = r"[\p{L}\p{N}\p{M}]"
SCRIPTS = r"[\p{Han}\p{Hiragana}\p{Katakana}\u30fc\uff70\uff9e\uff9f\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
UNSPACED = rf"[{ALNUM}&&{SCRIPTS}]"
FIRST = rf"[[\p{{L}}\p{{N}}]--{SCRIPTS}]"
LATER = rf"[{ALNUM}--{SCRIPTS}]"
HEBREW = r"[\p{Hebrew}&&\p{L}]"
JOINERS = [
    rf"['’‘\u05f3_\u200c\u200d](?={LATER})",
    r"(?<=[0-9])[.,](?=[0-9])",
    rf'(?<={HEBREW})["\u05f4](?={HEBREW})',
    r"(?<=[lL])·(?=[lL])",
    rf"(?<=(?<!{ALNUM})[A-Za-z])\.(?=[A-Za-z](?!{ALNUM}))",
]
PRESETS = {
    "words": rf"({UNSPACED}[{UNSPACED}\p{{M}}]*)|({FIRST}(?:{LATER}+|{'|'.join(JOINERS)})*)",
    "alnum": r"[\p{L}\p{M}\p{N}]+",
    "letters": r"[\p{L}\p{M}]+",
    "whitespace": rf"[^\p{{White_Space}}{HOLE}]+",
}
ELIDED = {
    "fr": "l m t qu n s j d c jusqu quoiqu lorsqu puisqu",
    "it": "c l all dall dell nell sull coll pell gl agl dagl degl negl sugl un m t s v d",
    "ca": "d l m n s t",
}

# Something of each kind that the rule tells apart, in each width that UTF-8 has for it.
ATOMS = [
    *"abIZm019  \n\n\r\t\0'_.,;[-’\u200c\u200d\x1b\x1c\x85\xa0\u2028\u3000",
    *"éÉßİıΣσςДяǅȺ²٣कि़्한\u1112\u1161\u11ab\u212b𐐀𝐀👍—",
    *"\u0301\u0307\u0316\u0323\u0344\u0345\u3099\U0001d165\U00016ff0",
    *"山の々〇𠀀カタｶーﾞ・㋐",
    *"\xad\u061c\u200f\u2060\ufe0f\ufeff\U000e0100",
    *'lL·‘"אב\u05f3\u05f4\u05b7\ufb2a\u02bb\u02bc\u0640\u055e\u20e3\u180bﬁＡ１ﷲﷺ\ufe8f\uffa1\uffc2ก\u0e31๑ລក\u17d2\u1025\u102eか',
    *["U.S.", "a.b", "l·l", 'צה"ל', "\u200c\u200d", "我们", "喜欢", "ありがとう", "ージョン", "กินข้าว", "ភាសា", "မြန်မာ"],
    *["\x1b[", "\x1b[m", "\x1b[1;31m", "\r\n", "3.14", "word", "Слово", "a" * 15, "x" * 70, HOLE],
]


def lines(text):
    return compiled(r"\r\n|\r|\n").split(text)


def tokens(text, rule):
    """The keys of a text's words, characters or lines, in order."""
    if rule.count == "chars":
        return list(text.replace(HOLE, ""))
    if rule.count == "lines":
        return [line for line in lines(text.replace(HOLE, "")) if line]
    if rule.tokenizer is not None:
        from tests.support.models import encoded

        return [token for part in text.split(HOLE) for token in encoded(part, rule.tokenizer)]
    if rule.is_pieces:
        from tests.support.models import PIECES

        return [piece for part in text.split(HOLE) for piece in regex.findall(PIECES[rule.tokens], part)]
    if rule.pattern is not None:
        parts = [part for line in lines(text) for part in line.split(HOLE)]
        found = [match[0] for part in parts for match in compiled(rule.pattern).finditer(part) if match[0]]
    elif rule.tokens == "words":
        found = compiled(preset(rule), regex.V1).findall(visible(text))
        words = [word for run, other in found for word in (cut(run) if run else [other])]
        if rule.language in ELIDED:
            words = [compiled(rf"^({elided(rule)})\u02bc$").sub(r"\1'", word) for word in words]
        return [normal_word(word, rule.keep_case, rule.language) for word in words]
    else:
        found = compiled(PRESETS[rule.tokens]).findall(text)
    return found if rule.keep_case else [token.lower() for token in found]


def elided(rule):
    return "|".join("".join(f"[{letter}{letter.upper()}]" for letter in word) for word in ELIDED[rule.language].split())


def preset(rule):
    if rule.language not in ELIDED:
        return PRESETS[rule.tokens]
    apostrophe = rf"(?:['’‘]|\u02bc(?!{'|'.join(JOINERS)}))(?![\p{{M}}--{SCRIPTS}])"
    return PRESETS["words"].replace(f"|({FIRST}", f"|((?:{elided(rule)}){apostrophe}|{FIRST}", 1)


def visible(text):
    return compiled(r"(?<=[\u200c\u200d])[\u200c\u200d]").sub("", DROPPED.sub("", text))


def cut(run):
    list(WordBreaker("ひらがな", ""))  # or ICU may not yet know what to do with ー
    pairs = r"[\p{Hiragana}\p{Katakana}\u1025][\u3099\u309a\u102e]"
    return list(WordBreaker(compiled(pairs).sub(lambda pair: unicodedata.normalize("NFC", pair[0]), run), ""))


def plain_form(match):
    form = unicodedata.normalize("NFKC", match[0])
    return match[0] if " " in form else form


def normal_word(word, keep_case, language=None):
    word = compiled(r"[\ufb00-\ufdff\ufe70-\ufefc\uff10-\uffdc]").sub(plain_form, word)
    word = compiled(r"[’‘\u05f3]|(?<=.)[\u02bb\u02bc](?=.)").sub("'", word).replace("\u05f4", '"')
    word = unicodedata.normalize("NFC", word)
    if language in ("tr", "az") and not keep_case:
        word = word.replace("I", "ı")
    return word if keep_case else unicodedata.normalize("NFC", word.replace("İ", "i").lower())


def sentences(text, rule):
    """The words of each sentence."""
    if is_default := rule.pattern is None and rule.tokens == "words":
        text = visible(text)
    words = []
    for line in lines(text):
        for part in line.split(HOLE):
            matches = compiled(rule.pattern or preset(rule), 0 if rule.pattern else regex.V1).finditer(part)
            # Each word of a run takes the whole run's span, which leaves nothing between them.
            spans = [m.span() for m in matches if m[0] for _ in (cut(m[1]) if is_default and m[1] else [m[0]])]
            gaps = zip([0, *(end for _, end in spans)], [*(start for start, _ in spans), None], strict=True)
            for (start, end), word in zip(gaps, [*tokens(part, rule), None], strict=True):
                if compiled(r"\p{Sentence_Terminal}").search(part[start:end]):
                    yield words
                    words = []
                words += [word] if word else []
        if rule.within_lines or compiled(rf"[\p{{White_Space}}{HOLE}]*").fullmatch(line):
            yield words
            words = []
    yield words


def stretches(text, rule):
    """The runs of tokens within which windows lie."""
    if rule.window > 1 and rule.within_sentences:
        return sentences(text, rule)
    return [tokens(line, rule) for line in (lines(text) if rule.within_lines and rule.window > 1 else [text])]


def ranking_with_documents(documents, rule):
    """Rows of group, key, count and documents. Each document is a list of its texts, each after its group."""
    counts, holders = Counter(), Counter()
    for document in documents:
        own = Counter()
        for group, text in document:
            own.update({(group, key): number for key, number in count([text], rule).items()})
        counts.update(own)
        holders.update(own.keys())
    rows = ((*key, number, holders[key]) for key, number in counts.items())
    return sorted(rows, key=lambda row: (row[0], -row[2], row[1]))


def count(texts, rule):
    """Each text is a file or a record."""
    counts, separator = Counter(), "" if rule.count == "chars" else " "
    for text in texts:
        for words in stretches(text, rule):
            windows = (words[start : start + rule.window] for start in range(len(words) - rule.window + 1))
            counts.update(separator.join(sorted(window) if rule.bag else window) for window in windows)
    return counts
