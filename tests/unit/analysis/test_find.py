import gzip
import json
import random
from collections import Counter

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import regex

import cluster
from cluster.analysis.finding import matching, occurrences
from cluster.inputs import blocks
from cluster.options import Rule
from tests.support import reference

RULES = [
    {},
    {},
    {"keep_case": True},
    {"within_lines": True},
    {"within_sentences": True},
    {"tokens": "alnum"},
    {"tokens": "whitespace", "within_lines": True},
    {"pattern": r"[a-z]+ ?|\d"},
    {"pattern": r"(?<!a)\w+", "within_lines": True},
]
WORDS = [
    "a",
    "b",
    "A",
    "tea",
    "Tea",
    "I",
    "é",
    "E\u0301",
    "Слово",
    "x" * 16,
    "x" * 17,
    "Y" * 40,
    "t\xadea",
    "我们喜欢",
    "3.14",
]
GAPS = [" "] * 8 + ["\n", "\r\n", ", ", ". ", "—", " \x1b[31m", "\u200f ", "\t", "\n\n"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (tmp_path / "d").mkdir()
    monkeypatch.chdir(tmp_path)
    return tmp_path / "d"


def find(*arguments, **options):
    table = cluster.find(*arguments, local=True, progress=False, **options)
    table.validate(full=True)
    return [tuple(row.values()) for row in table.to_pylist()]


def write_lines(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))


def spans(text, rule):
    """Where each of `reference.tokens` is spelled."""
    if rule.pattern:
        lines = regex.finditer(rf"[^\r\n{reference.HOLE}]+", text)
        return [(n.start() + m.start(), n.start() + m.end()) for n in lines for m in regex.finditer(rule.pattern, n[0])]
    if rule.tokens != "words":
        return [match.span() for match in regex.finditer(reference.PRESETS[rule.tokens], text)]
    dropped = {place for match in reference.DROPPED.finditer(text) for place in range(*match.span())}
    places, found = [place for place in range(len(text)) if place not in dropped], []
    for match in regex.finditer(reference.PRESETS["words"], reference.visible(text), regex.V1):
        start = match.start()
        for word in reference.cut(match[1]) if match[1] else [match[0]]:
            found.append((places[start], places[start + len(word) - 1] + 1))
            start += len(word)
    return found


def starts_of(words, text, rule):
    """The number of the first word of each occurrence."""
    starts, before = [], 0
    for run in reference.stretches(text, rule):
        starts += [before + start for start in range(len(run)) if run[start : start + len(words)] == words]
        before += len(run)
    return starts


class Corpus:
    """Random files, and each text in them as (file, document's number, group, text)."""

    def __init__(self, folder, rng, only_records):
        self.rng, self.vocabulary, self.texts = rng, rng.sample(WORDS, rng.choice([1, 2, 3, 6])), []
        endings = ["jsonl", "parquet"] + ([] if only_records else ["txt", "txt", "txt.gz", "bom.txt", "bad.txt"])
        for number in range(rng.randint(1, 4)):
            path = folder / f"{number}.{rng.choice(endings)}"
            if "txt" in path.name:
                text = self.text(rng.choice([0, 3, 60, 300]), [reference.HOLE] * ("bad" in path.name))
                data = ("\ufeff" * ("bom" in path.name) + text).encode(errors="surrogateescape")
                path.write_bytes(gzip.compress(data) if path.suffix == ".gz" else data)
                self.texts.append((f"d/{path.name}", 1, "", text))
                continue
            records = [
                {"turns": [{"text": self.text(rng.randint(0, 12)), "who": rng.choice("pqr")} for _ in range(size)]}
                for size in [1, *rng.choices([0, 1, 1, 3], k=rng.randint(0, 25))]
            ]
            for place, record in enumerate(records, 1):
                self.texts += [(f"d/{path.name}", place, turn["who"], turn["text"]) for turn in record["turns"]]
            if not only_records:
                records = [{"text": [turn["text"] for turn in record["turns"]]} for record in records]
            if path.suffix == ".jsonl":
                write_lines(path, records)
            else:
                pq.write_table(pa.Table.from_pylist(records), path, row_group_size=4)

    def text(self, size, more_gaps=()):
        return "".join(self.rng.choice(self.vocabulary) + self.rng.choice([*GAPS, *more_gaps]) for _ in range(size))


@pytest.mark.parametrize("seed", range(36))
def test_every_form_equals_the_reference_at_any_cuts(seed, folder, monkeypatch):
    rng, given = random.Random(seed), RULES[seed % len(RULES)]
    rule, only_records = Rule.of({**given, "ngram": 2}), seed % 4 == 0
    corpus = Corpus(folder, rng, only_records)
    phrases = [corpus.text(rng.choice([1, 1, 2, 3, 5, 9])) for _ in range(12)] + ["absent"]
    phrases += [text.replace(reference.HOLE, " ") for *_, text in rng.sample(corpus.texts, 1)] + phrases[:2]
    phrases = [phrase for phrase in phrases if reference.tokens(phrase, rule)]
    monkeypatch.setattr(blocks, "BLOCK", rng.choice([16, 100, 1 << 20]))
    monkeypatch.setattr(blocks, "REACH", 8)
    monkeypatch.setattr("cluster.inputs.texts.REACH", rng.choice([5, 4096]))
    monkeypatch.setattr("cluster.inputs.texts.SMALL_FILE", rng.choice([-1, 1 << 20]))
    monkeypatch.setattr(matching, "_HITS_AT_ONCE", rng.choice([1, 1000]))
    monkeypatch.setattr(occurrences, "_MEMORY_PER_ROW", rng.choice([1, 1 << 30]))
    options = {
        **given,
        "maps": rng.choice([1, 2, 5, 12]),
        "lenient": True,
        "field": "turns.text" if only_records else None,
    }
    hits = [
        (phrase, text, starts_of(reference.tokens(phrase, rule), text[-1], rule))
        for phrase in phrases
        for text in corpus.texts
    ]

    def counts(texts):
        rows = [hits[start : start + len(corpus.texts)] for start in range(0, len(hits), len(corpus.texts))]
        rows = [[(text[:2], len(starts)) for _, text, starts in row if starts and text in texts] for row in rows]
        return [(p, sum(n for _, n in row), len(dict(row))) for p, row in zip(phrases, rows, strict=True)]

    assert find("d", phrases, **options) == counts(corpus.texts)

    column, least = 2 * only_records, rng.choice([0, 1, 3])
    groups = {text[column]: [each for each in corpus.texts if each[column] == text[column]] for text in corpus.texts}
    expected = [(name, *row) for name in sorted(groups) for row in counts(groups[name]) if row[1] >= least]
    assert find("d", phrases, by="turns.who" if only_records else "file", min_count=least, **options) == expected

    size, expected = rng.choice([1, 2, 3, 4, 13]), []
    for phrase in phrases:
        words = reference.tokens(phrase, rule)
        windows = [words[start : start + size] for start in range(max(1, len(words) - size + 1))]
        runs = [run for *_, text in corpus.texts for run in reference.stretches(text, rule)]
        held = {tuple(run[start : start + len(windows[0])]) for run in runs for start in range(len(run))}
        expected.append((phrase, len(windows), sum(tuple(window) in held for window in windows)))
    assert find("d", phrases, overlap=size, **options) == expected

    width, top, expected, taken = rng.choice([0, 1, 3, 40]), rng.choice([None, None, 1, 4]), [], Counter()
    places = {text: spans(text, rule) for *_, text in corpus.texts}
    for row, (phrase, (file, document, _, text), starts) in enumerate(hits):
        for first in starts:
            at, last = places[text], first + len(reference.tokens(phrase, rule)) - 1
            edges = at[max(first - width, 0)][0], at[first][0], at[last][1], at[min(last + width, len(at) - 1)][1]
            spelled = [text[edges[n] : edges[n + 1]].replace(reference.HOLE, "\ufffd").strip() for n in range(3)]
            taken[row // len(corpus.texts)] += 1
            if taken[row // len(corpus.texts)] <= (top or 1e9):
                expected.append((phrase, file, document, *spelled))
    assert find("d", phrases, context=width, top=top, **options) == expected
