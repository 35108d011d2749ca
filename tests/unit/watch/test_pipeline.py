import os
import threading
from pathlib import Path

import pytest

from cluster import watch
from cluster.errors import UsageError
from cluster.options import Reading, Rule
from cluster.watch.pipeline import InputSpec, load, pipeline_file
from tests.support.stored import store
from tests.support.watching import configure, write


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("CLUSTER_HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    os.makedirs("data/sub")


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("intervall = 2", "intervall is unknown; did you mean interval?"),
        ('interval = "2s"', "interval takes a number"),
        ("interval = 0", "interval must be a number of seconds"),
        ("interval = nan", "interval must be a number of seconds"),
        ("settle = true", "settle takes a number"),
        ('split_size = "big"', "split_size: "),
        ("split_size = 0", "split_size: "),
        ('disks = "hdd"', "disks must be a list"),
        ("[inputs]\na = 1", "inputs.a: it must be a table"),
        ("[inputs.a]", "inputs.a.folders is missing"),
        ('[inputs.a]\nfolders = "x"', "inputs.a.folders must be a list"),
        ('[inputs.a]\nfolders = ["x"]\ndisk = "hdd"', "inputs.a.disk: there is no disk hdd"),
        ('[inputs.a]\nfolders = ["x"]\ncounters = ["b"]', "inputs.a.counters: there is no counter b"),
        ('[inputs.a]\nfolders = ["x"]\nencoding = "klingon"', "inputs.a.encoding: "),
        ('[counters.b]\ntokens = "letter"', "counters.b.tokens: tokens must be one of"),
        ('[counters.b]\npattern = "("', "counters.b.pattern: "),
        ("[counters.b]\nngram = 99", "counters.b.ngram: "),
        ("[counters.b]\nngram = 2\nbag = 2", "counters.b.bag: "),
        ('[counters."../b"]', "counters.../b: "),
        ("\n\ninterval = = 2", "line 3"),
    ],
)
def test_a_mistake_is_named_with_its_key(text, says):
    configure(text)
    with pytest.raises(UsageError) as mistake:
        watch.add_counter("new")
    assert "cluster.toml: " in str(mistake.value)
    assert says in str(mistake.value)
    assert watch.pipeline_state().error == str(mistake.value)
    assert pipeline_file().read_text() == text


def test_a_file_from_notepad_is_read_and_keeps_its_comments():
    configure('\ufeff# mine\r\ninterval = 5  # slow\r\n[inputs.a]\r\nfolders = ["texts"]\r\n')
    watch.add_input("b", "data", disk="hdd")
    assert (load().interval, load().disks) == (5, ("hdd",))
    assert load().inputs["a"] == InputSpec(("texts",), str(pipeline_file().parent))
    assert "# mine\ninterval = 5  # slow\n" in pipeline_file().read_text()


def test_every_setting_survives_the_file():
    rule = Rule(pattern=r'#\w+"', keep_case=True, window=3, bag=True, within_lines=True)
    reading = Reading(field="a.b", format="jsonl", encoding="cp1252", lenient=True)
    watch.add_counter("my tags.2", rule)
    watch.add_input("in", "./data/", disk="d", include=["*.x"], exclude=["y"], reading=reading, counters=["my tags.2"])
    watch.pause("in")
    assert load().counters["my tags.2"].rule == rule
    assert load().inputs["in"] == InputSpec(("data",), os.getcwd(), "d", ("*.x",), ("y",), reading, True)
    assert load().inputs["in"].counters == ("my tags.2",)


def test_folders_mean_the_same_from_any_working_folder(monkeypatch):
    watch.add_input("in", "data")
    monkeypatch.chdir("data")
    watch.add_folder("in", "sub")
    watch.add_folder("in", ".")
    assert load().inputs["in"].folders == ("data", os.path.abspath("sub"))
    watch.remove_folder("in", "sub")
    watch.remove_folder("in", "data")
    assert load().inputs["in"].folders == ()


def test_wrong_edits_change_nothing():
    store("taken", {"a": {"x": 1}})
    watch.add_input("in", "data")
    watch.add_counter("words")
    before = pipeline_file().read_text()
    for edit, says in [
        (lambda: watch.add_input("in", "data"), "exists"),
        (lambda: watch.add_input("new", "data", counters=["wrods"]), "no counter is named wrods; there are words"),
        (lambda: watch.add_folder("in", "missing"), "no such folder"),
        (lambda: watch.remove_folder("in", "data/sub"), "data/sub; it has /.*/data$"),
        (lambda: watch.add_counter("words"), "exists"),
        (lambda: watch.add_counter("taken"), "cluster rm taken"),
        (lambda: watch.unlink("in", "words"), "not linked"),
        (lambda: watch.pause("out"), "no input is named out"),
    ]:
        with pytest.raises(UsageError, match=says):
            edit()
    assert pipeline_file().read_text() == before


def test_edits_that_overlap_are_all_kept():
    threads = [threading.Thread(target=watch.add_counter, args=[f"c{number}"]) for number in range(8)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sorted(load().counters) == [f"c{number}" for number in range(8)]


def test_new_options_leave_the_folders_and_links_as_they_were(monkeypatch):
    watch.add_counter("words")
    watch.add_input("in", "data", include="*.txt", reading=Reading(lenient=True), counters="words")
    folder = os.path.abspath("data")
    monkeypatch.chdir("data")
    watch.change_input("in", exclude="*.md", reading=Reading(encoding="cp1252"))
    [state] = watch.pipeline_state().inputs
    assert (state.folders, state.paths, state.only_input_of) == (("data",), [folder], ["words"])
    assert state.options == {"exclude": ("*.md",), "encoding": ("cp1252",)}


def test_a_relative_tokenizer_is_the_same_from_any_working_folder(monkeypatch, tmp_path):
    example = Path(__file__).parents[3] / "examples" / "tokenizer.json"
    configure('[counters.c]\ntokenizer = "model"\n')
    write(pipeline_file().parent / "model" / "tokenizer.json", example.read_text())
    write(tmp_path / "elsewhere" / "model" / "tokenizer.json", example.read_text() + "\n")
    monkeypatch.chdir(tmp_path / "elsewhere")
    assert load().counters["c"].rule == Rule(tokenizer=example)
