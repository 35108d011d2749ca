"""An option is declared once, reaches every interface, and is named there as its users write it."""

import inspect
import json
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import pytest

import cluster
from cluster import UsageError, cli, options
from cluster.graph import Files
from cluster.inputs.formats import FORMATS
from cluster.watch.pipeline import parse

# The line that a new declaration or field follows, and the new line.
ADDED = {
    'crossing line ends.")]\n': '    stem: Annotated[int | None, Option("Cut words to N letters.", "N", range=(1,))]\n',
    "    within_lines: bool = False\n": "    stem: int | None = None\n",
    'refuse their file.")]\n': '    sheet: Annotated[Repeated, Option("Read only this sheet.", "NAME")]\n',
    "    no_header: bool = False\n": "    sheet: tuple[str, ...] = ()\n",
    'space, other.")]\n': '    ranks: Annotated[bool, Option("Number the rows.")]\n',
    "    classes: bool = False\n": "    ranks: bool = False\n",
}

PROBE = """
import contextlib, io, json, sys, types
import cluster
cluster.options = options = sys.modules["cluster.options"] = types.ModuleType("cluster.options")
options.__path__ = [cluster.__path__[0] + "/options"]
exec(sys.stdin.read(), vars(options))
from cluster import api, cli
from cluster.dashboard import fields, rendering
from cluster.graph import Files
from cluster.jobs import driver
from cluster.options import describe
from cluster.watch import pipeline

def printed(command):
    with contextlib.redirect_stdout(io.StringIO()) as output:
        assert cli.run(command.split()) == 0
    return output.getvalue()

def submit(request, *_):
    submitted.append([request.rule.stem, request.reading.sheet, request.shown.ranks])
    raise LookupError

submitted, api.submit, driver.submit = [], submit, submit
with contextlib.suppress(LookupError):
    printed("submit . --stem 4 --sheet a --sheet b --ranks")
with contextlib.suppress(LookupError):
    cluster.count(".", stem=4, sheet=["a", "b"], ranks=True)
printed("pipeline add-counter stems --stem 4")
printed("pipeline add-input books . --sheet a")
loaded, form = pipeline.load(), fields.Fields("stem=4&sheet=a%0Ab")
macros = rendering._templates.get_template("options.html").module
commands = ["submit", "watch", "run", "show", "pipeline add-input", "pipeline add-counter"]
print(json.dumps({
    "help": {command: printed(command + " --help") for command in commands},
    "submitted": submitted,
    "files": Files(".", sheet="a").reading.sheet,
    "toml": pipeline.read_text(),
    "loaded": [describe(loaded.counters["stems"].rule), loaded.inputs["books"].reading.sheet],
    "html": macros.rule() + macros.reading(),
    "form": [options.Rule.of(form.rule()).stem, options.Reading.of(form.options(options.ReadingOptions)).sheet],
}))
"""


def test_a_new_option_reaches_every_interface(tmp_path, monkeypatch):
    monkeypatch.setenv("CLUSTER_HOME", str(tmp_path / "home"))
    source = Path(options.__file__).read_text()
    for line, added in ADDED.items():
        assert source.count(line) == 1
        source = source.replace(line, line + added)
    probe = subprocess.run([sys.executable, "-c", PROBE], input=source, text=True, capture_output=True, cwd=tmp_path)
    assert probe.returncode == 0, probe.stderr
    seen = json.loads(probe.stdout)

    def commands_with(flag):
        return [command for command, text in seen["help"].items() if flag in text]

    assert commands_with("--stem N") == ["submit", "watch", "pipeline add-counter"]
    assert commands_with("--sheet NAME") == ["submit", "watch", "run", "pipeline add-input"]
    assert commands_with("--ranks") == ["submit", "show"]
    assert "Cut words to N letters." in seen["help"]["submit"].partition("\nRule:\n")[2].partition("\n\n")[0]
    assert seen["submitted"] == [[4, ["a", "b"], True]] * 2
    assert seen["files"] == ["a"]
    assert "stem = 4" in seen["toml"] and 'sheet = ["a"]' in seen["toml"]
    assert seen["loaded"] == ["words, stem 4", ["a"]]
    assert '<input name="stem" type="text"' in seen["html"] and '<textarea name="sheet"' in seen["html"]
    assert seen["form"] == [4, ["a", "b"]]


def test_each_option_has_a_field_and_each_field_an_option():
    classes = (options.Rule, options.Reading, options.Rows, options.Sizing, options.Placement)
    kept = {field.name for each in classes for field in fields(each)}
    declared = options.CountOptions.__annotations__.keys()
    assert declared - kept == {"ngram", "include", "exclude", "files_from", "base_url", "output", "name", "replace"}
    assert kept - declared == {"window", "held", "groups", "stride"}


def test_the_choices_of_format_are_the_formats_that_can_be_read():
    assert set(options.FORMAT_NAMES) == set(FORMATS)


def test_help_shows_the_options_of_count():
    assert {"ngram", "min_count", "format"} <= inspect.signature(cluster.count).parameters.keys()


def test_mypy_knows_every_public_name_and_checks_options(tmp_path):
    lines = ["import cluster", *(f"cluster.{name}" for name in dir(cluster)), 'cluster.count("d", ngram=2, field="a")']
    wrong = ['cluster.count("d", ngrams=2)', 'cluster.count("d", top="ten")', "cluster.cuont"]
    (tmp_path / "user.py").write_text("\n".join(lines + wrong))
    # Only the modules that hold the signature are read, which keeps this quick.
    (tmp_path / "mypy.ini").write_text(
        f"[mypy]\nmypy_path = {Path(cluster.__file__).parents[1]}\nfollow_imports = skip\n"
        "[mypy-cluster,cluster.api,cluster.options,cluster.arguments]\nfollow_imports = silent\n"
    )
    report = subprocess.run([sys.executable, "-m", "mypy", "user.py"], text=True, capture_output=True, cwd=tmp_path)
    errors = [line for line in report.stdout.splitlines() if ": error: " in line]
    assert [int(line.split(":")[1]) - len(lines) for line in errors] == [1, 2, 3], report.stdout
    assert 'Unexpected keyword argument "ngrams"' in errors[0]
    assert Path(cluster.__file__).with_name("py.typed").exists()
    assert {*cluster.__all__, "__version__"} == set(dir(cluster))


def test_each_interface_names_an_option_in_its_own_way(capsys):
    assert cli.run(["submit", ".", "--min-count", "-1"]) == 2
    assert "--min-count must be" in capsys.readouterr().err
    with pytest.raises(UsageError, match=r"^`min_count` must be"):
        cluster.count(".", min_count=-1)
    with pytest.raises(UsageError, match=r"^`format` must be one of .*, not '--as'"):
        Files(".", format="--as")
    with pytest.raises(UsageError, match=r"inputs\.a\.format: format must be one of"):
        parse('[inputs.a]\nfolders = []\nformat = "x"')


def test_a_refusal_gives_advice_that_python_can_follow(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("old one.txt").write_bytes("café au lait".encode("cp1252"))
    with pytest.raises(cluster.InputRefused) as refused:
        cluster.count("old one.txt", local=True)
    assert "`encoding='./old one.txt=cp1252'`" in refused.value.refusals[0].reason
    assert "café" in cluster.count("old one.txt", local=True, encoding="./old one.txt=cp1252")["key"].to_pylist()
