"""A pattern that runs away fails its job and names the line; one that is only slow, or is held up, does not."""

import gzip
import json
import time
from types import SimpleNamespace

import numpy as np
import pytest
import regex

import cluster
from cluster.text import patterns
from cluster.text.backtracking import longest_safe_line
from cluster.text.sink import RunawayPattern

RUNAWAY = r"(?:[a-z]|\w|\s)+[.!?](?!\.\.\d)"  # no automaton looks so far ahead
GOOD, BAD = "Déjà vu.", 'it was the best of times it was the worst of times "é"'
LINES = [GOOD, GOOD, BAD, GOOD]


@pytest.fixture(autouse=True)
def short_allowance(monkeypatch):
    monkeypatch.setattr(patterns, "FIRST_TIMEOUT", 0.01)
    monkeypatch.setattr(patterns, "ALLOWANCE", 0.05)


def matches(matcher, text):
    data = text.encode()
    return matcher.keep_matches(data, np.array([0, len(data)]))[0].split(b"\xff")


FILES = {
    "small.txt": ("\r\n".join(LINES).encode(), "line 3: "),
    "large.txt": ("\n".join([GOOD + "." * 200] * 6000 + LINES).encode(), "line 6003: "),
    "packed.txt.gz": (gzip.compress("\r".join(LINES).encode()), "line 3: "),
    "wide.txt": ("\n".join(LINES).encode("utf-16"), "line 3: "),
    "records.jsonl": ("\n".join(json.dumps({"text": f"{GOOD}\n{line}"}) for line in LINES).encode(), ""),
    "table.csv": ("\n".join(["text", *('"' + line.replace('"', '""') + '"' for line in LINES)]).encode(), ""),
}


@pytest.mark.parametrize("name", FILES)
def test_a_runaway_fails_the_job_naming_the_file_and_line(tmp_path, name):
    data, place = FILES[name]
    (tmp_path / "a.txt").write_text(GOOD)
    (tmp_path / name).write_bytes(data)
    with pytest.raises(cluster.JobFailed, match=rf"{name}: {place}`pattern` ran for .* 'it was the best"):
        cluster.count(tmp_path, pattern=RUNAWAY, local=True, maps=1)


@pytest.mark.parametrize("pattern", [RUNAWAY.replace("+", "++"), RUNAWAY.replace(r"(?:[a-z]|\w|\s)", r"[\w\s]")])
def test_the_advice_mends_the_pattern(tmp_path, pattern):
    (tmp_path / "a.txt").write_text("\n".join(LINES))
    assert cluster.count(tmp_path, pattern=pattern, local=True).to_pylist() == [{"key": GOOD.lower(), "count": 3}]


@pytest.mark.parametrize("pattern", [RUNAWAY, r"([a-z]|\w|\s)+[.!?]", r"(?r)[.!?](?:[a-z]|\w|\s)+"])
def test_every_kind_of_search_is_bounded(pattern):
    with pytest.raises(RunawayPattern):
        matches(patterns.Matcher(pattern), f'{GOOD}"{BAD}')


@pytest.mark.parametrize(("pattern", "size"), [(r"\w+", 300_000), (r"(?:needle){e<=2}", 30_000)])
def test_a_long_line_earns_the_time_that_it_needs(monkeypatch, pattern, size):
    monkeypatch.setattr(patterns, "ALLOWANCE", 0.001)
    line = "hay and straw " * (size // 14) + "needle"
    assert matches(patterns.Matcher(pattern), line) == [word.encode() for word in regex.findall(pattern, line)]


def test_time_in_which_the_thread_did_not_run_is_not_held_against_the_pattern():
    matcher, pauses = patterns.Matcher(r"(\w)+"), [0.1, 0.1, 0, 0]
    compiled = matcher._compiled

    def paused(*arguments, **named):
        if pauses:
            time.sleep(pauses.pop())
            raise TimeoutError
        return compiled.finditer(*arguments, **named)

    matcher._compiled = SimpleNamespace(finditer=paused)
    assert matches(matcher, "a b") == [b"a", b"b"]
    assert not pauses


@pytest.mark.parametrize("pattern", [r"\w+", r"\w+-\w+", r"(?i)\b[a-z']{2,}\b", r"[#@]\p{L}+|\d+", r"\w+(?:'\w+)?"])
def test_a_pattern_with_few_repeats_needs_no_timeout_on_a_line_of_prose(pattern):
    assert longest_safe_line(pattern) >= 200


@pytest.mark.parametrize(
    "pattern",
    [
        RUNAWAY,
        "(a+)+b",
        "(a|a){1,50}b",
        "(?x)(a|a) +b",
        "(a|a)(?#c)+b",
        "(a|a)(?i)+b",
        "(a(?1)?|a)b",
        "a{e<=9}",
        r"\X+",
        "a?" * 40,
    ],
)
def test_any_other_pattern_is_never_trusted(pattern):
    assert longest_safe_line(pattern) == 0


def test_a_try_that_got_no_time_does_not_make_the_next_one_long():
    matcher, timeouts = patterns.Matcher(r"(\w)+"), []

    def starved(*arguments, timeout=None, **named):
        timeouts.append(timeout)
        if len(timeouts) < 5:
            raise TimeoutError
        return []

    matcher._compiled = SimpleNamespace(finditer=starved)
    matches(matcher, "a")
    assert timeouts[-2] < timeouts[-1] < 5 * timeouts[-2] < 25 * timeouts[-3]
