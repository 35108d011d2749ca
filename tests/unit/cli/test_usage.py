"""Mistakes that the command line parser finds, for every command."""

import pytest

from cluster import cli


def options_of(command, path=()):
    for option in command.params:
        if option.param_type_name == "option":
            yield path, option
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from options_of(subcommand, (*path, name))


def test_no_option_drops_a_value(capsys, monkeypatch):
    options = list(options_of(cli.build()))
    single = [(path, option) for path, option in options if not (option.is_flag or option.multiple)]
    assert {("submit",), ("pipeline", "add-counter")} <= {path for path, _ in single}
    monkeypatch.setattr(cli._Command, "invoke", lambda *_: pytest.fail("the command was run"))
    for path, option in single:
        assert cli.run([*path, f"{option.opts[0]}=1", option.opts[-1], "2"]) == 2
        message = capsys.readouterr().err
        assert option.opts[0] in message and "only once" in message


def test_flags_lists_and_values_that_look_like_options_may_repeat(tmp_path, capsys):
    (tmp_path / "a.txt").write_text("otter")
    twice = ["--dry-run", "--dry-run", "--exclude", "x", "--exclude", "y", "--pattern", "--pattern"]
    assert cli.run(["submit", str(tmp_path), *twice]) == 0
    assert "a.txt" in capsys.readouterr().out
