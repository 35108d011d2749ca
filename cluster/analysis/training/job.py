"""Trains a tokenizer: `cluster.train_tokenizer`, and the job that it shares with the command."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Unpack

from cluster import native
from cluster.analysis.training import kernels
from cluster.analysis.training.recipe import Recipe
from cluster.arguments import checked
from cluster.counts.job import CountJob
from cluster.errors import UsageError
from cluster.jobs.destination import checked_output
from cluster.jobs.driver import call
from cluster.jobs.run import Run
from cluster.jobs.search import Search
from cluster.model import JobKind, Observer
from cluster.options import (
    OPTIONS,
    PIECE_RULES,
    InputOptions,
    ListOptions,
    Reading,
    Rule,
    Sizing,
    TrainingOptions,
    describe,
)
from cluster.output.figures import counted
from cluster.output.progress import observing
from cluster.output.target import whole_file, write_errors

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
    from cluster.results.selecting import selection

    for_files = [
        f"\0{OPTIONS[name].flag}\0"
        for name in InputOptions.__annotations__ | ListOptions.__annotations__
        if options.get(name)
    ]
    if has_paths or for_files:
        raise UsageError(f"\0--from\0 takes stored counts in place of files; leave out {(*for_files, 'the paths')[0]}")
    chosen = selection(options["from_"])
    rule, name = chosen.rule, chosen.results[0].snapshot.name
    if not rule.is_pieces or rule.window > 1 or options.get("tokens") not in (None, rule.tokens):
        wanted = options.get("tokens") or DEFAULT_RULE
        raise UsageError(f"{name!r} holds other counts ({describe(rule)}); count it again with \0--tokens {wanted}\0")
    recipe = Recipe.of({**options, "tokens": rule.tokens, "by": options.get("by") or chosen.by})
    recipe.check_groups({group for group, _ in chosen.group_totals()} if recipe.by else ())
    output = checked_output(options, [chosen], is_table=False)
    if not chosen.tokens:
        raise UsageError("the parts that \0--from\0 names have no pieces; name others")
    if chosen.refusals:
        observer.note(
            f"the counts lack {counted(len(chosen.refusals), 'file')}\0; `cluster results --refused` says why\0"
        )
    ranked = chosen.ranked(recipe.rows, recipe.by, memory=recipe.memory // 2)
    trained = recipe.train(ranked.chunks, observer)
    if output:
        _write(trained, output)
    return trained


@dataclass(frozen=True, kw_only=True)
class Training(CountJob):
    """Counts the pieces, and then merges in the client. Its one row is the text of the tokenizer.json."""

    name = JobKind.TRAINING
    is_table = False
    recipe: Recipe

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> Training:
        if (tokens := options.get("tokens") or DEFAULT_RULE) not in PIECE_RULES:
            raise UsageError(f"\0--tokens\0 {tokens!r} gives no pieces to train on; give gpt2, llama3 or o200k")
        recipe = Recipe.of({**options, "tokens": tokens})
        reading = Reading.of({**options, "by": recipe.by})
        return cls(reading, Sizing.of(options), Rule(tokens=tokens), recipe.rows, recipe=recipe)

    def prepare(self) -> None:
        super().prepare()
        native.load(kernels.__name__)

    def results_for(self, name: str) -> Mapping[str, Rule]:
        raise UsageError("this job trains a tokenizer, and only counts can be stored; use \0-o\0")

    def rows(self, run: Run) -> Iterable[str]:  # type: ignore[override]
        return [self.recipe.train(run.value.rankings[0], run.observer)]

    def write(self, run: Run, table: str, output: str) -> list[str]:
        _write(run.rows[0], output)
        return []


def _write(tokenizer: str, output: str) -> None:
    with whole_file(output) as stream, write_errors(output):
        rest = memoryview(tokenizer.encode())
        while rest:  # an unbuffered stream may take only a part
            rest = rest[stream.write(rest) :]
