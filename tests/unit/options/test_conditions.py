"""The syntax of --where."""

import re

import pytest

from cluster.errors import UsageError
from cluster.options import Reading
from cluster.options.conditions import parse_condition


@pytest.mark.parametrize(
    ("text", "parsed"),
    [
        ("lang=en", ("lang", "=", "en", "text")),
        (" first name == Ann Lee ", ("first name", "=", "Ann Lee", "text")),
        ("meta.score>=-.5e1", ("meta.score", ">=", "-.5e1", "number")),
        ("zip = '02134'", ("zip", "=", "02134", "text")),
        ('"a<b" != ""', ("a<b", "!=", "", "text")),
        ("date:month < 2021-03", ("date:month", "<", "2021-03", "date")),
        ("id = 2021-02-30", ("id", "=", "2021-02-30", "text")),
        ("ok=True", ("ok", "=", "True", "boolean")),
        ("url ~ =a or b=", ("url", "~", "=a or b=", "pattern")),
        ("title = war and peace", ("title", "=", "war and peace", "text")),
    ],
)
def test_a_condition_is_parsed(text, parsed):
    assert parse_condition(text)[1:] == parsed


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        *((text, "is not FIELD OP VALUE") for text in ("stars", "", "=en", "a <> b", "a => 1", "a =~ b", "a !~ b")),
        *((text, "has no value") for text in ("lang=", "lang ~", "lang != null")),
        *((text, "two conditions") for text in ("a=1 and b>2", "a='x' OR a='y'", "a=1 && b=2")),
        *((text, "needs a number") for text in ("n > 1,000", "date >= 03/04/2021", "date < 2021-02-30")),
        *((text, "no regular expression") for text in ("url ~ (", "url ~ *.com", "url ~ a(?!b)")),
    ],
)
def test_a_wrong_condition_is_named(text, cause):
    with pytest.raises(UsageError, match=f"{re.escape(repr(text))} .*{cause}"):
        Reading(where=text)
