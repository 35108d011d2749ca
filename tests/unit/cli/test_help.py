"""The help, its examples, and shell completion."""

import re
import shlex
import subprocess
import sys

import pytest

import cluster
from cluster import cli


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("home")


@pytest.fixture
def results(home, monkeypatch):
    monkeypatch.setenv("CLUSTER_HOME", str(home))
    for name in () if cluster.list_results() else ("books", "my $(x)"):
        cluster.count(__file__, local=True, name=name)


def commands(command, path=()):
    yield path
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from commands(subcommand, (*path, name))


def test_every_command_has_examples_that_parse(capsys, monkeypatch):
    monkeypatch.setattr(cli._Command, "invoke", lambda *_: None)
    for path in commands(cli.build()):
        assert cli.run([*path, "--help"]) == 0
        examples = re.findall(r"(?m)^  (?:.*\| )?cluster .*", capsys.readouterr().out)
        assert examples, path
        for example in examples:
            words = shlex.split(example.rpartition("| cluster")[2].partition(" >")[0], comments=True)
            assert cli.run(words[words[0] == "cluster" :]) == 0, example
        capsys.readouterr()


def test_commands_and_options_are_under_headings(capsys):
    cli.run(["--help"])
    assert "\nJobs:\n  status " in capsys.readouterr().out
    cli.run(["count", "--help"])
    assert "\nStoring:\n  --name " in capsys.readouterr().out


@pytest.mark.parametrize(
    ("command", "own"), [("find", "--collocates"), ("clean", "--to"), ("collocations", "--with"), ("stats", "--json")]
)
def test_a_command_leads_with_its_own_options(command, own, capsys):
    cli.run([command, "--help"])
    first = capsys.readouterr().out.partition("\nArguments:\n")[2].split("\n\n")[1]
    assert f"  {own} " in first and "--memory" not in first


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("wa", ["watch", "wait"]),
        ("count --ngr", ["--ngram"]),
        ("submit data --count ", ["words", "chars", "lines"]),
        ("submit --count chars ", []),
        ("pipeline add-c", ["add-counter"]),
        ("pipeline add-counter x --tokens a", ["alnum"]),
        ("show --top 3 b", ["books"]),
        ("rm books my", []),  # it would need quotes
        ("show --top 1 --top 2 b", ["books"]),
        ("cou", ["count"]),
        ("compare books b", ["books"]),
        ("collocations b", ["books"]),
        ("sum b", []),
        ("sum all b", ["books"]),
    ],
)
def test_completion(line, expected, results, capsys, monkeypatch):
    monkeypatch.setenv(cli.COMPLETING, "complete_bash")
    monkeypatch.setenv("COMP_WORDS", f"cluster {line}")
    monkeypatch.setenv("COMP_CWORD", str(line.count(" ") + 1))
    with pytest.raises(SystemExit):
        cli.main()
    assert capsys.readouterr().out.split() == expected


def test_the_script_works_in_bash(results, capsys, tmp_path):
    cli.run(["completion", "bash"])
    (program := tmp_path / "cluster").write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -m cluster "$@"\n')
    program.chmod(0o755)
    asking = (
        f'COMP_WORDS=(cluster show bo --top); COMP_CWORD=2; _cluster_completion {program}; echo "${{COMPREPLY[*]}}"'
    )
    script = capsys.readouterr().out + asking
    assert subprocess.run(["bash", "-c", script], capture_output=True, text=True).stdout == "books\n"
