"""Trains a tokenizer: `cluster.train_tokenizer`, and the job that it shares with the command."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Unpack

from cluster.analysis.training.recipe import Recipe
from cluster.arguments import checked
from cluster.counts.job import CountJob
from cluster.errors import UsageError
from cluster.jobs.destination import checked_output
from cluster.jobs.driver import call
from cluster.jobs.kind import Kind
from cluster.jobs.run import Run
from cluster.jobs.search import Search
from cluster.model import JobKind, Observer
from cluster.options import (
    InputOptions,
    ListOptions,
    Reading,
    Rule,
    Sizing,
    TrainingOptions,
    describe,
)
from cluster.output.files import Sink
from cluster.output.progress import observing
from cluster.output.target import CODECS, whole_file

DEFAULT_RULE = "llama3"


@checked
def train_tokenizer(
    paths: Any = None,
    *,
    texts: Any = None,
    progress: bool = True,
    observer: Observer | None = None,
    **options: Unpack[TrainingOptions],
) -> str:
    """Train byte-level BPE on the exact counts of a corpus's pieces, and return the text of its tokenizer.json.

    It takes its input as `cluster.count` does, and the options of `cluster train-tokenizer`; `from_` is `--from`.

        cluster.train_tokenizer("posts.jsonl", size=32000, by="lang", weight={"fr": 3}, output="tokenizer.json")
    """
    with observing(observer, progress) as shown:
        if options.get("from_"):
            return train_on_stored(options, paths is not None or texts is not None, shown)
        kind, search = Training.of(options), Search.of(paths, options, texts)
        return call(kind, search, options, shown, lambda run: run.rows[0] if run else "")


def train_on_stored(options: Mapping[str, Any], has_paths: bool, observer: Observer) -> str:
    """Trains on the counts that `--from` names, writes the tokenizer if there is an `-o`, and returns it."""
    from cluster.analysis.training.merging import train
    from cluster.results.selecting import selection

    if has_paths or any(map(options.get, InputOptions.__annotations__ | ListOptions.__annotations__)):
        raise UsageError("\0--from\0 takes stored counts in place of files; leave out paths and options for reading")
    chosen = selection(options["from_"])
    rule, wanted = chosen.rule, options.get("tokens")
    if not rule.is_pieces or rule.window > 1 or wanted not in (None, rule.tokens):
        raise UsageError(
            f"\0--from\0 names counts of another rule ({describe(rule)}); count the text again with "
            f"\0--tokens {wanted or DEFAULT_RULE}\0"
        )
    recipe = Recipe.of(options, rule, options.get("by") or chosen.by)
    recipe.check_groups((group for group, _ in chosen.group_totals()) if recipe.by else ())
    output = checked_output(options, [chosen], is_table=False)
    if not chosen.tokens:
        raise UsageError("the parts that \0--from\0 names have no pieces; name others")
    if chosen.refusals:
        observer.note("the counts lack files that were refused\0; `cluster results --refused` says why\0")
    trained = train(chosen.ranked(recipe.rows, recipe.by, memory=recipe.memory // 2).chunks, recipe, observer)
    if output:
        _write(trained, output)
    return trained


@dataclass(frozen=True, kw_only=True)
class Training(CountJob):
    """Counts the pieces, and then merges in the client. Its one row is the text of the tokenizer.json."""

    name = JobKind.TRAINING
    is_table = False
    results_for = Kind.results_for  # which refuses a name
    recipe: Recipe

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> Training:
        if not (rule := Rule(tokens=options.get("tokens") or DEFAULT_RULE)).is_pieces:
            raise UsageError("a tokenizer is trained on pieces; for \0--tokens\0, give gpt2, llama3 or o200k")
        recipe = Recipe.of(options, rule, options.get("by"))
        return cls(Reading.of({**options, "by": recipe.by}), Sizing.of(options), rule, recipe.rows, recipe=recipe)

    def rows(self, run: Run) -> Any:
        from cluster.analysis.training.merging import train

        return [train(run.value.rankings[0], self.recipe, run.observer)]

    def write(self, run: Run, table: str, output: str) -> list[str]:
        _write(run.rows[0], output)
        return []


def _write(tokenizer: str, output: str) -> None:
    with whole_file(output) as stream:
        sink = Sink(stream, output, CODECS.get(os.path.splitext(output.lower())[1]))
        sink.write(tokenizer.encode())
        sink.finish()
