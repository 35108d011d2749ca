import gzip
import json
import math
import random
import weakref
from collections import Counter
from types import SimpleNamespace

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import regex

import cluster
from cluster.analysis.finding import concordance, matching, occurrences, ordering
from cluster.analysis.finding.job import lookup_for, search_for
from cluster.cli.find import _touched_first
from cluster.inputs import blocks
from cluster.jobs import driver
from cluster.jobs.destination import Destination
from cluster.model import Observer
from cluster.options import Placement, Rule
from tests.support import reference
from tests.support.harness import until
from tests.support.seeds import seeds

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
    for match in regex.finditer(reference.preset(rule), reference.visible(text), regex.V1):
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


@pytest.mark.parametrize("seed", seeds(9, 27))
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
    monkeypatch.setattr(matching, "_COPIES_AT_ONCE", 1000 if seed % 3 else 50)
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


def collocate_rows(phrase, words, texts, rule, span):
    """The rows of --collocates, by key. Each place is judged by itself."""
    runs = [run for text in texts for run in reference.stretches(text, rule)]
    everywhere, near, matches = Counter(word for run in runs for word in run), Counter(), 0
    for run in runs:
        starts = starts_in(run, words)
        inside = {start + place for start in starts for place in range(len(words))}
        close = {place + step for place in inside for step in range(-span, span + 1)} - inside
        near.update(word for place, word in enumerate(run) if place in close)
        matches += len(starts)
    places, total = near.total(), everywhere.total()
    for key, count in sorted(near.items()):
        expected, other = places * everywhere[key] / total, everywhere[key]
        cells = [(count, places, other), (places - count, places, total - other)]
        cells += [
            (other - count, total - places, other),
            (total - places - other + count, total - places, total - other),
        ]
        likelihood = 2 * sum(seen * math.log(seen * total / (row * column)) for seen, row, column in cells if seen)
        scores = math.log2(count / expected), (count - expected) / math.sqrt(count), likelihood
        yield phrase, key, count, *map(approx, [*scores, 14 + math.log2(2 * count / (matches + other))])


def approx(number):
    return pytest.approx(number, abs=1e-7)


def starts_in(run, words):
    patterns = [regex.compile(".*".join(map(regex.escape, word.split("*")))) for word in words]
    starts = range(len(run) - len(words) + 1)
    return [start for start in starts if all(each.fullmatch(run[start + n]) for n, each in enumerate(patterns))]


def with_stars(word, rng):
    start, stop = sorted(rng.choices(range(len(word) + 1), k=2))
    return rng.choice([word, word[:start] + "*" + word[stop:], f"*{word[start:stop]}*", f"{word[:start]}*", "*"])


@pytest.mark.parametrize("seed", seeds(8, 28))
def test_wildcards_and_collocates_equal_the_reference_at_any_cuts(seed, folder, monkeypatch):
    rng, given = random.Random(seed), [*RULES[:7], {"pattern": r"\w+"}][seed % 8]
    rule, corpus = Rule.of({**given, "ngram": 2}), Corpus(folder, rng, False)
    texts, queries = [text for *_, text in corpus.texts], {"absent*": ["absent*"]}
    tokens = [word for word in reference.tokens(corpus.text(30), rule) if word.isalpha()] or ["a"]
    for _ in range(10):
        words = [with_stars(word, rng) for word in rng.choices(tokens, k=rng.choice([1, 1, 2, 3]))]
        if "".join(words).strip("*"):
            queries[" ".join(words)] = words
    queries[f" {tokens[0]}"] = queries[f"{tokens[0]} "] = tokens[:1]  # copies of one query
    monkeypatch.setattr(blocks, "BLOCK", rng.choice([16, 100, 1 << 20]))
    monkeypatch.setattr(blocks, "REACH", 8)
    monkeypatch.setattr("cluster.inputs.texts.REACH", rng.choice([5, 4096]))
    monkeypatch.setattr("cluster.inputs.texts.SMALL_FILE", rng.choice([-1, 1 << 20]))
    options = {**given, "phrase": list(queries), "maps": rng.choice([1, 2, 5, 12]), "lenient": True}

    runs = [run for text in texts for run in reference.stretches(text, rule)]
    counts = {query: sum(len(starts_in(run, words)) for run in runs) for query, words in queries.items()}
    assert [row[:2] for row in find("d", **options)] == list(counts.items())
    rows = find("d", context=1, **options)
    assert [row[0] for row in rows] == [query for query, count in counts.items() for _ in range(count)]
    for query, *_, match, _ in rows:
        assert "我" in match or len(match) < 3 or starts_in(reference.tokens(match, rule), queries[query]) == [0]

    span = rng.choice([1, 2, 5, 40])
    expected = [row for query, words in queries.items() for row in collocate_rows(query, words, texts, rule, span)]
    assert find("d", collocates=span, sort="key", reducers=rng.choice([1, 3]), **options) == expected


@pytest.mark.parametrize("options", [{"maps": 3}, {"memory": "1M", "within_lines": True}])
def test_collocates_in_a_text_of_many_chunks_and_more_words_than_memory_holds(options, folder):
    rng = random.Random(0)
    words = [rng.choice(["a", "a", "b", "\n", f"w{rng.randrange(10**6)}"]) for _ in range(40_000)]
    (folder / "a.txt").write_text(text := " ".join([*words, "a", "y" * 300_000, "b"]))
    rule, queries = Rule.of({**options, "ngram": 2}), ["a b a a", "w*1", "b"]
    expected = [row for query in queries for row in collocate_rows(query, query.split(), [text], rule, 3)]
    rows = find("d", phrase=queries, collocates=3, sort="key", **options)
    assert [row[:3] for row in rows] == [row[:3] for row in expected]
    assert rows[::50] == expected[::50]


def test_collocates_take_the_options_of_rows_but_score_against_all_words():
    texts = ["strong tea and the strong tea", "weak tea of the day", "the day is long"]
    everything = find(texts=texts, phrase=["tea", "day"], collocates=2)
    scores = [row[5] for row in everything if row[0] == "tea"]
    assert scores == sorted(scores, reverse=True)
    kept = find(texts=texts, phrase=["tea", "day"], collocates=2, stopwords="en", sort="count", top=1)
    assert [row[:3] for row in kept] == [("tea", "strong", 2), ("day", "long", 1)]
    assert set(kept) < set(everything)
    assert [row[1] for row in find(texts=texts, phrase="tea", collocates=2, min_count=2, match="t.*")] == ["the"]


def test_a_window_is_that_of_quanteda_and_a_star_that_of_antconc():
    # quanteda's tokens_select(window=2) keeps each token once where windows overlap, and stops at a document's end.
    rows = find(texts=["a b X c X d e f", "g X"], phrase="x", collocates=2, sort="key")
    assert [row[1:3] for row in rows] == [(key, 1) for key in "abcdeg"]
    # AntConc's * is zero or more characters, within one word.
    queries = ["free*", "*free", "f*e", "*ree*", "free * free*", "*'s", "喜*"]
    rows = find(texts=["free Freedom, carefree freely; tea’s", "我们喜欢"], phrase=queries)
    assert [row[1] for row in rows] == [3, 2, 1, 4, 0, 1, 1]
    assert find(texts=["a ab"], phrases=["a*"], phrase="a*") == [("a*", 2, 1), ("a*", 1, 1)]


@pytest.mark.parametrize("base", [0, 1])
def test_runs_with_one_hash_are_told_apart_by_their_words(base, monkeypatch):
    """With these bases, a run's hash is that of its last word, or is blind to order."""
    monkeypatch.setattr(matching, "BASE", base)
    texts, long = ["a b c b a c c", f"{'x' * 20}y b"], f"{'x' * 20}z b"
    phrases = ["a b", "b a", "c a", "a a", "a b c", "c a b", "b c", long, str(base)]
    assert [count for _, count, _ in find(texts=texts, phrases=phrases)] == [1, 1, 0, 0, 1, 0, 1, 0, 0]
    assert find(texts=texts, phrases=[f"c a b c b {base}"], overlap=3)[0][1:] == (4, 2)


def test_phrases_and_words_longer_than_the_scanners_chunk(folder):
    words = [f"w{number % 7001}" for number in range(30_000)]
    words[9000] = "É" * 50_000
    (folder / "a.txt").write_text(" ".join(words))
    phrases = [" ".join(words[:7000]), " ".join(words[5000:25_000]), " ".join([*words[:6999], "w1"]), words[9000]]
    assert [row[1:] for row in find("d", phrases, maps=9)] == [(3, 1), (1, 1), (0, 0), (1, 1)]
    assert find("d", phrases[1:3], overlap=5000, maps=3) == [(phrases[1], 15_001, 15_001), (phrases[2], 2001, 2000)]
    assert find("d", phrases[1:2], context=1, maps=9)[0][3:] == ("w4999", phrases[1], words[25_000])


@pytest.mark.parametrize("options", [{}, {"overlap": 100_000}])
def test_a_huge_phrase_that_repeats_itself_is_refused_before_it_takes_quadratic_time(options, monkeypatch):
    monkeypatch.setattr(matching.f, "FIRST_ALLOWANCE", 0)
    texts, phrases = ["a " * 300_000], ["a " * 200_000]
    with pytest.raises(cluster.ClusterError, match=r"shorten any phrase that repeats itself, or use an .* of 1000"):
        find(texts=texts, phrases=phrases, **options)
    assert find(texts=texts, phrases=phrases, overlap=1000)[0][1:] == (199_001, 199_001)
    assert find(texts=texts, phrases=["a " * 1000])[0][1:] == (299_001, 1)


def test_a_context_is_found_by_the_automaton_where_backtracking_would_never_end():
    rows = find(texts=["a" * 80 + " é aab, b"], phrases=["aab"], pattern="(?:a|aa)*b|é", context=1)
    assert [row[3:] for row in rows] == [("é", "aab", ", b")]


@pytest.mark.parametrize("maps", [1, 4])
def test_a_long_stretch_without_words_refuses_a_file_only_if_a_context_spans_it(maps, folder, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK", 1000)
    monkeypatch.setattr("cluster.inputs.texts.SMALL_FILE", -1)
    monkeypatch.setattr("cluster.config.LONGEST_ITEM", 20_000)
    (folder / "a.txt").write_text(("plain text\n" * 6000).join(["", "#a #b #c\n", "#d #e #f\n", ""]))
    options = {"pattern": r"#\w", "maps": maps}
    rows = find("d", ["#a", "#b", "#f"], context=1, **options)
    assert [row[3:] for row in rows] == [("", "#a", "#b"), ("#a", "#b", "#c"), ("#e", "#f", "")]
    for phrase in ("#c", "#d"):
        with pytest.raises(cluster.InputRefused, match=r"far apart.*lower `context`"):
            find("d", [phrase], context=1, **options)
        assert find("d", [phrase], context=0, **options)[0][3:] == ("", phrase, "")


def test_a_task_that_outlasts_the_kept_index_still_shares_it(monkeypatch):
    monkeypatch.setattr(matching, "_KEPT_SECONDS", 0)
    context = SimpleNamespace(settings=lookup_for(["shared index"], {}, Observer()))
    with matching.shared_index(context) as first:
        for _ in range(2):
            with matching.shared_index(context) as later:
                assert later is first
            matching._timers[-1].join()
    index = weakref.ref(first)
    del first, later
    until(lambda: index() is None)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_context_at_the_start_survives_a_first_piece_that_is_only_a_byte_order_mark(encoding, folder):
    (folder / "a.txt").write_text("a b c b", encoding)
    assert [row[3:] for row in find("d", ["b"], context=2, split_size=1)] == [("a", "b", "c b"), ("b c", "b", "")]


def test_filters_ids_and_several_groups(folder):
    records = [{"id": f"p{n}", "n": n, "odd": n % 2, "lang": "en", "text": "no" if n % 3 else "tea"} for n in range(13)]
    write_lines(folder / "a.jsonl", [{"n": 50}, *records])
    options = {"where": "n > 2", "maps": 5}
    assert [row[2] for row in find("d", ["tea"], context=0, **options)] == [5, 8, 11, 14]
    assert [row[2] for row in find("d", ["tea"], context=0, id="id", **options)] == ["p3", "p6", "p9", "p12"]
    table = cluster.find("d", phrase="tea", by=["lang", "odd"], local=True, **options)
    assert table.column_names == ["lang", "odd", "phrase", "count", "documents"]
    assert [tuple(row.values()) for row in table.to_pylist()] == [("en", odd, "tea", 2, 2) for odd in "01"]
    with pytest.raises(cluster.ClusterError, match=r"no record has the field 'nope'.*Give `id` one"):
        find("d", ["tea"], context=0, id="nope")


def test_a_list_of_several_megabytes_is_indexed_in_parts():
    phrases = [f"{n} " + "x" * (n % 3 * 700_000 + 1) for n in range(7)]
    rows = find(texts=phrases[::2], phrases=phrases, pattern=r"\w+")
    assert [row[1] for row in rows] == [1, 0, 1, 0, 1, 0, 1]


def test_many_groups_within_little_memory():
    records = [{"g": f"{n % 2000:04}", "text": f"w{n % 40} w{n % 3}"} for n in range(10_000)]
    phrases, expected = [f"w{n}" for n in range(40)], Counter()
    for record in records:
        expected.update((record["g"], word) for word in record["text"].split())
    rows = find(records, phrases, by="g", memory="1M")
    assert [row[:3] for row in rows] == [(f"{g:04}", p, expected[f"{g:04}", p]) for g in range(2000) for p in phrases]


def test_rows_that_outgrow_memory_keep_their_order(folder, monkeypatch):
    monkeypatch.setattr(concordance, "_BATCH_BYTES", 50_000)
    monkeypatch.setattr(ordering, "_WAYS", 3)
    write_lines(folder / "a.jsonl", [{"text": f"w{n % 10} n{n}"} for n in range(20_000)])
    rows = find("d", [f"w{n}" for n in reversed(range(10))], context=1, memory="1M", maps=3)
    assert [row[2::3] for row in rows] == [(n + 1, f"n{n}") for w in reversed(range(10)) for n in range(w, 20_000, 10)]


@pytest.mark.parametrize("ending", ["txt", "jsonl"])
def test_top_stops_reading_once_it_has_enough(ending, folder):
    line = json.dumps({"text": "green tea " + "and more " * 100}) + "\n"
    (folder / f"a.{ending}").write_text("first\n" * (ending == "txt") + line * 40_000)
    (folder / "z.txt").write_bytes(b"\xff\xfe\x00green tea, never read")
    lookup = lookup_for(["green tea"], {"context": 1, "top": 3, "maps": 2}, Observer())
    with driver.submit(
        lookup, search_for("d", None, {}), Placement(local=True, workers=1), Destination(), Observer()
    ) as done:
        assert sum(map(len, done.value)) == 3
    assert not done.refusals
    assert 0 < done.tallies["bytes"] < len(line) * 40_000 / 3


@pytest.mark.parametrize("options", [{}, {"overlap": 2}, {"context": 1}, {"context": 1, "top": 500, "workers": 1}])
def test_a_refused_file_is_left_out_whole(options, folder):
    (folder / "a.txt").write_bytes(b"green tea " * 400 + b"caf\xe9 ")
    (folder / "b.txt").write_text("black tea")
    with pytest.raises(cluster.InputRefused) as refused:
        find("d", ["green tea", "tea"], maps=6, **options)
    assert refused.value.table == cluster.find("d/b.txt", ["green tea", "tea"], local=True, **options)


def test_a_list_reads_alike_in_every_format(folder, tmp_path):
    (folder / "a.txt").write_text("Café, tea and cake")
    phrases = ["café tea", "Tea, and", "café tea"]
    (tmp_path / "p.txt").write_bytes("\r\n \r\n".join([*phrases, ""]).encode("utf-8-sig"))
    (tmp_path / "p16.txt").write_text("\n".join(phrases), "utf-16")
    (tmp_path / "old.txt").write_text("\n".join(phrases), "cp1252")
    (tmp_path / "p.csv").write_text("n,Question\n" + "".join(f'1,"{phrase}"\n' for phrase in phrases))
    write_lines(tmp_path / "p.jsonl", [{"question": phrases[:2]}, {"question": phrases[2]}])
    pq.write_table(pa.table({"question": phrases}), tmp_path / "p.parquet")
    expected = [(phrase, 1, 1) for phrase in phrases]
    assert find("d", "p.txt") == find("d", "p16.txt") == find("d", pa.array(phrases)) == expected
    assert find("d", "old.txt", encoding="old.txt=cp1252") == expected
    (tmp_path / "bare.csv").write_text("".join(f'"{phrase}"\n' for phrase in phrases))
    assert find("d", "bare.csv", no_header=True, phrases_field="1") == expected
    assert find("d", "p.txt", phrase="cake") == [("cake", 1, 1), *expected]
    for name in ("p.csv", "p.jsonl", "p.parquet"):
        assert find("d", name, phrases_field="question") == expected


def test_an_item_with_no_word_gets_a_row_of_zeros(tmp_path, caplog):
    (tmp_path / "d" / "a.txt").write_text("green tea and cake")
    (tmp_path / "p.txt").write_text("+\n\ngreen tea and\n...\ncake\n?\n")
    assert find("d", "p.txt", maps=3) == [
        ("+", 0, 0),
        ("green tea and", 1, 1),
        ("...", 0, 0),
        ("cake", 1, 1),
        ("?", 0, 0),
    ]
    assert "3 phrases with no word, such as '+'" in caplog.text
    assert [row[1:] for row in find("d", "p.txt", overlap=2)] == [(0, 0), (2, 2), (0, 0), (1, 1), (0, 0)]
    assert [(row[0], row[4]) for row in find("d", ["", "and cake"], context=1, top=1)] == [("and cake", "and cake")]
    assert find("d", ["+"]) == find("d", ["+"], overlap=2) == [("+", 0, 0)]


def test_a_note_shows_what_was_looked_for(tmp_path, caplog):
    (tmp_path / "d" / "a.txt").write_text("vitamin C")
    find("d", ["Vitamin  C", "don’t", "cafe\u0301", "这是书"])
    find("d", phrase="C++", tokens="whitespace")
    find("d", phrase="vita* *")
    assert "looked for" not in caplog.text
    assert find("d", phrase="C++") == [("C++", 1, 1)]
    assert "looked for 'c' in place of 'C++'" in caplog.text


@pytest.mark.parametrize(
    ("phrases", "options", "message"),
    [
        (None, {}, "name what to look for"),
        ([], {}, "list of phrases is empty"),
        ("blank.txt", {}, "blank.txt has no phrase"),
        (["a"], {"phrase": "?!"}, r"'\?!' has no word"),
        ("p.jsonl", {}, "only 'q'; name one with `phrases_field`"),
        ("wordless.txt", {"phrases_field": "q"}, "it has no fields"),
        ("green tea", {}, "no such file.*use `phrase`"),
        (["a", 1], {}, "not a value of type int"),
        (["a b c"] * 20_000, {"memory": "1M"}, "would take .* raise it"),
        (["a"], {"context": 1, "overlap": 2}, "give one of them"),
        (["a"], {"context": 0, "by": "file"}, "takes no `by`"),
        (["a"], {"top": 1}, "applies to the rows of `context`"),
        (None, {"phrase": "* **"}, "would match every word"),
        (None, {"phrase": "a*", "overlap": 2}, "takes no wildcard"),
        (["a"], {"collocates": 2, "by": "file"}, "`collocates` takes no `by`"),
        (["a"], {"sort": "pmi"}, "applies to the rows of `collocates`"),
        (["a"], {"overlap": 0}, "1 or more"),
        ("p.jsonl", {"phrases_field": "r", "output": "p.jsonl"}, "p.jsonl"),
    ],
)
def test_a_mistake_is_named_before_the_job_starts(phrases, options, message, tmp_path, monkeypatch):
    monkeypatch.setattr("cluster.runtime.local.LocalRunner.submit", None)
    (tmp_path / "d" / "a.txt").write_text("a")
    (tmp_path / "blank.txt").write_text("\n \n")
    (tmp_path / "wordless.txt").write_text("a\n\n...\n")
    write_lines(tmp_path / "p.jsonl", [{"q": "a"}, {"q": ""}] if "output" not in options else [{"r": "a"}])
    with pytest.raises(cluster.UsageError, match=message):
        find("d", phrases, **options)


@pytest.mark.parametrize("name", ["hits.tsv", "hits.csv"])
def test_an_output_replaces_no_input(name, folder, tmp_path):
    (folder / "a.txt").write_text("tea")
    (tmp_path / "lists").mkdir()
    kept = {folder / "own.tsv": "cake\t1\t2\n", tmp_path / "lists" / name: "text\ntea\n"}
    for path, content in kept.items():
        path.write_text(content)
    for path, content in kept.items():
        with pytest.raises(cluster.UsageError, match="choose another output"):
            find("d", "lists", output=path)
        assert path.read_text() == content


def test_overlap_keeps_the_ids_of_the_items_and_shows_the_touched_first(folder):
    (folder / "a.txt").write_text("a b c d")
    items = [{"n": 7, "q": "x y z", "a": "c d e"}, {"n": "two", "q": "a b c"}]
    (folder.parent / "p.jsonl").write_text("\n".join(map(json.dumps, items)))
    options = {"phrases_field": ["q", "a"], "overlap": 2}
    table = cluster.find("d", "p.jsonl", phrases_id="n", local=True, **options)
    assert [tuple(row.values()) for row in table.to_pylist()] == [
        ("7", "x y z", 2, 0),
        ("7", "c d e", 2, 1),
        ("two", "a b c", 2, 2),
    ]
    assert _touched_first(table.to_batches()[0])["phrase"].to_pylist() == ["a b c", "c d e", "x y z"]
    with pytest.raises(cluster.UsageError, match=r"no field 'id'; name another with .*phrases.id"):
        find("d", "p.jsonl", phrases_id="id", **options)
    with pytest.raises(cluster.UsageError, match=r"applies to the rows of .*overlap"):
        find("d", "p.jsonl", phrases_id="n")
