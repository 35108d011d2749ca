"""How messages are written, and how each interface words them."""

import ast
import os
import pickle
import re
from pathlib import Path

import pytest

import cluster
from cluster import cli, errors
from cluster.arguments import in_python
from cluster.dashboard import fields
from cluster.errors import Refusal, Unreadable, UsageError
from cluster.inputs.per_file import advice
from cluster.messages import FLAG, Message, from_stored, marked
from tests.support.harness import ROOT

NAMES = ["notes -o final.zip", "a; add --lenient", 'it\'s (--as text) "x"', "`cluster rm` -v", "a,b --top 3\\", "a,b"]

# These speak only to the command line, or hold the flags of other programs.
UNMARKED = ("cli/", "native/", "system/", "dashboard/guard.py", "dashboard/serving.py", "arguments.py", "errors.py")
# Texts with such a part are pieces of a command or of a marked clause, or reach only the command line.
PIECES = re.compile(
    r"^(`cluster |--url | --queue|-v$|--x-s3$|# The pipeline)|--serializer|python -c|--detach|can't see the input needs"
    r"|to notice a dead worker|^the private server keeps job|waits for a worker; start one|^-(inf|le|be)$"
)


def rendered(node):
    """A string's text, with {} for each value in it."""
    if isinstance(node, ast.Constant):
        return node.value
    if isinstance(node, ast.JoinedStr):
        return "".join(map(rendered, node.values))
    value = ast.unparse(node.value)
    return "cluster" if ".command(" in value else "QUOTED" if "quote(" in value else "{}"


def not_messages(node):
    """The children of a node that are no message: a docstring, a piece of an f-string, a flag as an argument."""
    if isinstance(node, ast.Call):
        takes_flags = re.search(r"(Option|advice)$", ast.unparse(node.func))
        return [*node.args, *(each.value for each in node.keywords)] if takes_flags else []
    if isinstance(node, ast.List):
        return [each for each in node.elts if " " not in ast.unparse(each)]
    return [node.value] if isinstance(node, ast.Expr) else node.values if isinstance(node, ast.JoinedStr) else []


def mistakes_in(source):
    nodes = list(ast.walk(ast.parse(source)))
    skipped = {each for node in nodes for each in not_messages(node)}
    for node in nodes:
        is_text = isinstance(node, ast.JoinedStr) or (isinstance(node, ast.Constant) and isinstance(node.value, str))
        if is_text and node not in skipped and not PIECES.search(text := rendered(node)):
            terms = []
            rest = Message(text, lambda term: terms.append(term) or "")  # noqa: B023
            if "`cluster" in rest or re.search(FLAG, re.sub("`.*?`", "", rest).replace("\0", " ")):
                yield node.lineno, r"put \0 around each option, and around a clause that has a command"
            if any("{}" in term and "`" not in term and not re.fullmatch(r"[a-z-]+ \{\}M?", term) for term in terms):
                yield node.lineno, "a value in a term is a number, a choice, or comes from shlex.quote"
        if isinstance(node, ast.ExceptHandler) and node.name and hasattr(errors, ast.unparse(node.type)):
            for inner in ast.walk(node):
                if isinstance(inner, ast.FormattedValue) and ast.unparse(inner.value) == node.name:
                    yield inner.lineno, f"write marked({node.name}), or its options stay flags"


def test_every_message_marks_its_terms():
    paths = {str(path.relative_to(ROOT / "cluster")): path for path in (ROOT / "cluster").rglob("*.py")}
    mistakes = [
        f"cluster/{name}:{line}: {advice}"
        for name, path in paths.items()
        if not name.startswith(UNMARKED)
        for line, advice in mistakes_in(path.read_bytes())
    ]
    assert not mistakes, "\n".join(mistakes)


@pytest.mark.parametrize(
    "source",
    [
        'say(f"{name} is bad; add --lenient")',
        r'say("it is bad; add \0--lenient")',
        'say("it is gone; run `cluster up`")',
        r'say(f"it is bad\0; give --scratch a place in {folder}\0")',
        'try: read()\nexcept Unreadable as error: say(f"{name}: {error}")',
    ],
)
def test_a_message_that_is_written_the_wrong_way_is_found(source):
    assert list(mistakes_in(source))


@pytest.mark.parametrize(
    ("text", "python", "page"),
    [
        ("add \0--count chars\0", "add `count='chars'`", "add “What to count” as “chars”"),
        (
            "give \0-m 1\0, or \0--lenient\0",
            "give `maps=1`, or `lenient=True`",
            "give “Map tasks” as “1”, or “Lenient”",
        ),
        ("give \0--as './a b=text'\0", "give `format='./a b=text'`", "give “Format” as “./a b=text”"),
        ("full\0; give --scratch room\0", "full; give `scratch` room", "full"),
        ("lower \0--context\0", "lower `context`", "lower “Context”"),
        ("9 more\0; -v names them all\0", "9 more", "9 more"),
        ("stopped\0; `cluster resume j -o x` goes on\0", "stopped; `cluster resume j -o x` goes on", "stopped"),
        ("a --top 3 has no \0--field\0", "a --top 3 has no `field`", "a --top 3 has no “Field”"),
    ],
)
def test_each_interface_words_the_terms_and_nothing_else(text, python, page):
    error = pickle.loads(pickle.dumps(UsageError(text)))
    assert str(error) == text.replace("\0", "")
    error.word(in_python)
    assert (str(error), fields.message(error)) == (python, page)


@pytest.mark.parametrize("name", NAMES)
def test_a_reason_has_a_cause_and_a_remedy_whatever_the_file_is_called(name):
    cause = f"it has no field {name!r}"
    error = Unreadable(f"{cause}; name one with \0--field\0, or give {advice(name, '--as', 'text')}")
    assert marked(from_stored(f"{error}")) == marked(error)
    reason = Refusal(name, marked(error), in_python).reason
    assert (reason.cause, reason.remedy) == (cause, f"name one with `field`, or give `format={f'./{name}=text'!r}`")
    assert fields.message(reason) == f"{cause}; name one with “Field”, or give “Format” as “./{name}=text”"
    assert (error.cause, UsageError(cause).cause, UsageError(cause).remedy) == (cause, cause, "")


def argument_in(remedy):
    """The first argument with a value that a remedy names."""
    name, value = re.search(r"""`(\w+)=('(?:\\.|[^'\\])*'|"[^"]*")`""", remedy).groups()
    return {name: ast.literal_eval(value)}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CLUSTER_HOME", str(tmp_path / "home"))
    os.mkdir("d")
    Path("d/good.txt").write_text("lait")
    return Path("d")


def test_python_keeps_names_that_look_like_flags_and_its_advice_gives_the_count(folder, capsys):
    for name in NAMES:
        (folder / f"{name}.txt").write_bytes("café au lait".encode("cp1252"))
    with pytest.raises(cluster.InputRefused) as refused:
        cluster.count("d", local=True, name="r")
    error, names = refused.value, sorted(f"d/{name}.txt" for name in NAMES)
    assert [name for name, _ in error.refusals] == names
    assert str(error).startswith(f"refused {names[0]}: {error.refusals[0].reason}")
    encodings = [argument_in(reason.remedy)["encoding"] for _, reason in error.refusals]
    assert {"key": "café", "count": len(NAMES)} in cluster.count("d", local=True, encoding=encodings).to_pylist()

    stored = cluster.result("r").refusals
    assert stored == error.refusals
    for name, reason in stored:
        assert f"“Encoding” as “./{name}=cp1252”, or skip bad bytes with “Lenient”" in fields.message(reason)
    assert cli.run(["results", "--refused"]) == 0
    assert capsys.readouterr().out.count(", or skip bad bytes with --lenient") == len(NAMES)


def test_notes_and_errors_keep_such_names_too(folder, caplog):
    (folder / ".notes -o final.zip").touch()
    (folder / "out -v.tsv").write_text("x\t1\n")
    with pytest.raises(UsageError, match=r"^d/out -v\.tsv is among the input files") as raised:
        cluster.count("d", local=True, output="d/out -v.tsv")
    cluster.count("d", local=True, output="d/out -v.tsv", **argument_in(raised.value.remedy))
    assert (folder / "out -v.tsv").read_text() == "lait\t1\n"
    assert "passed over 1 hidden entry: d/.notes -o final.zip" in caplog.messages
    assert "passed over 1 entry left out by `include` or `exclude`: d/out -v.tsv" in caplog.messages
