import xml.etree.ElementTree as ElementTree

import pytest

from benchmarks import report
from benchmarks.__main__ import CASES, choose
from benchmarks.corpora import thinned
from benchmarks.outcome import OTHER_WORK, SAME, Timing, compare_answers, judge

ANSWER = b"the\t3\ncat\t1\ndog\t1\n"
OURS = Timing("cluster", 2.0, {"worker": 80_000_000})


def rival(seconds, answer=SAME, **more):
    return Timing("A & B", seconds, answer=answer, rival=True, **more)


def test_equal_bytes_are_the_same_answer():
    assert compare_answers(ANSWER, ANSWER) == SAME


@pytest.mark.parametrize(
    ("ours", "theirs", "said"),
    [
        (ANSWER, b"the\t4\ncat\t1\ndog\t1\n", "1 rows only ours, 1 only theirs, such as 'the\\t3'"),
        (ANSWER, b"the\t3\ncat\t1\n", "1 rows only ours, 0 only theirs"),
        (ANSWER, ANSWER + b"dog\t1\n", "0 rows only ours, 1 only theirs"),
        (ANSWER, b"the\t3\ndog\t1\ncat\t1\n", "another order"),
        (b"", b"", "empty"),
    ],
)
def test_any_difference_breaks_the_case_however_fast_we_are(ours, theirs, said):
    answer = compare_answers(ours, theirs)
    outcome = judge([OURS, rival(100, answer)], 0, faster=5, within=None)
    assert said in answer
    assert (outcome.verdict, outcome.broken) == ("ANSWERS DIFFER", True)


@pytest.mark.parametrize(
    ("others", "faster", "within", "figure", "verdict"),
    [
        ([rival(30), rival(10)], 5, None, 5, "met"),
        ([rival(30), rival(9)], 5, None, 4.5, "missed"),
        ([rival(10), Timing("beside", 1, answer=OTHER_WORK)], 5, None, 5, "met"),
        ([rival(10), rival(0.1, error="status 1")], 5, None, 5, "met"),
        ([rival(0.1, error="status 1")], 5, None, None, "FAILED"),
        ([rival(1.6)], None, 1.25, 1.25, "met"),
        ([rival(1)], None, 1.25, 2, "missed"),
        ([], None, None, 2, "measured"),
    ],
)
def test_the_target_is_held_against_the_fastest_rival_that_worked(others, faster, within, figure, verdict):
    outcome = judge([OURS, *others], 0, faster, within)
    assert (outcome.figure, outcome.verdict) == (figure, verdict)


@pytest.mark.parametrize("trouble", [{"error": "status 1"}, {"stopped": True}])
def test_our_own_failure_is_never_a_win(trouble):
    assert judge([Timing("cluster", 0.1, **trouble), rival(10)], 0, 5, None).verdict == "FAILED"


def test_results_come_back_from_json_as_tables_and_a_chart():
    timings = [OURS, rival(12), Timing("shortcut", 1, answer=OTHER_WORK)]
    results = [report.Result("shards/prose", "Words", judge(timings, 10**9, 5, None))]
    assert report.from_json(report.to_json({}, results)) == results
    assert (
        "| Words | 1,000 MB | 2.00 s | A & B 12.0 s; shortcut 1.00 s (another answer) "
        "| 6.00x as fast | at least 5: met | worker 80 |"
    ) in report.markdown(results)
    ours, theirs = (float(bar.get("width")) for bar in ElementTree.fromstring(report.chart(results)).iterfind("*[@rx]"))
    assert theirs / ours == pytest.approx(6, rel=0.01)


def test_cases_are_chosen_by_suite_name_or_glob():
    def names(*wanted):
        return [case.name for case in choose(CASES, list(wanted))]

    assert names("huge", "*/up-code", "huge/words") == ["huge/words", "huge/pairs", "text/up-code"]
    assert "shards/jsonl-zst" in names() and len(names()) < 30
    with pytest.raises(SystemExit, match="nothing"):
        names("nothing")


def test_thinning_spreads_evenly():
    assert list(thinned(range(12), 0.25)) == [3, 7, 11]
