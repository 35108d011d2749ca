"""The job of `cluster find`: its options, which choose one of four forms; and `cluster.find`."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import replace
from itertools import chain
from typing import Any, Unpack

import pyarrow as pa

from cluster.analysis.finding.phrases import phrases_for
from cluster.arguments import checked
from cluster.errors import UsageError
from cluster.inputs.filesystems.urls import concealed
from cluster.jobs.driver import call
from cluster.jobs.kind import Kind
from cluster.jobs.search import Search, is_pipe
from cluster.model import Observer
from cluster.options import OPTIONS, FindOptions, Reading, Sizing
from cluster.options.values import checked_value
from cluster.output.progress import observing

# By the option that asks for it, each form of the command, with the options that not all forms take.
_FORMS = {
    "": ("by", "min_count"),
    "context": ("id", "top"),
    "overlap": ("phrases_id",),
    "collocates": ("top", "min_count", "stopwords", "match", "sort"),
}


def lookup_for(phrases: Any, options: Mapping[str, Any], observer: Observer) -> Kind:
    """Checks the options and loads the phrases, which are a file's path or strings. Raises UsageError."""
    names = ("context", "top", "min_count", "collocates", "sort")
    given = {name: checked_value(name, options[name]) for name in names if options.get(name) is not None}
    _check_form(options)
    reading, sizing = Reading.of({**options, "by": options.get("id") or options.get("by")}), Sizing.of(options)
    loaded = phrases_for(phrases, options, sizing.memory, observer)
    # Each form imports libraries that the others don't need.
    if "collocates" in given:
        from cluster.analysis.finding.collocates import CollocateSearch
        from cluster.analysis.scores.scoring import rows_of

        kept, sort = rows_of(options, loaded.rule), given.get("sort", "log_likelihood")
        return CollocateSearch(reading, sizing, loaded, given["collocates"], kept, sort)
    if "context" in given:
        from cluster.analysis.finding.ordering import ContextSearch

        return ContextSearch(reading, sizing, loaded, given["context"], given.get("top"))
    if loaded.window:
        from cluster.analysis.finding.overlap import OverlapSearch

        return OverlapSearch(reading, sizing, loaded)
    from cluster.analysis.finding.occurrences import OccurrenceSearch

    return OccurrenceSearch(reading, sizing, loaded, given.get("min_count", 0))


def search_for(paths: Any, phrases: Any, options: Mapping[str, Any], texts: Any = None) -> Search:
    """Returns the search of a lookup, which keeps -o from replacing a file of phrases, even one in a folder of them."""
    search = Search.of(paths, options, texts)
    if options.get("output") is None or not isinstance(phrases, str | os.PathLike):
        return search
    given = concealed(os.fspath(phrases))
    found = [] if is_pipe(given) else Search([given]).run(None, Reading()).sources
    return replace(search, also_read=[*search.also_read, given, *(source.path for source in found)])


@checked
def find(
    paths: Any = None,
    phrases: Any = None,
    *,
    texts: Any = None,
    progress: bool = True,
    observer: Observer | None = None,
    **options: Unpack[FindOptions],
) -> pa.Table:
    """Look phrases up, and return a row for each with columns `phrase`, `count` and `documents`.

    `phrases` is a list of strings, or the path of a file of them. `phrase` takes one or more queries, in which `*`
    stands for any characters within a word. `paths` and `texts` are as for `count`, and the options are those of
    `cluster find`:

        cluster.find("data/", ["green tea", "coffee"], by="lang")
        cluster.find("data/", phrase="green tea", context=5, top=20)   # phrase, file, document, left, match, right
        cluster.find("data/", phrase="tea*", collocates=5, top=20)   # phrase, key, count, and scores
        cluster.find("data/", "test.jsonl", phrases_field="question", overlap=13)   # phrase, windows, found

    Raises InputRefused, which carries the table of the rest, if any file had to be left out.
    """
    search = search_for(paths, phrases, options, texts)

    with observing(observer, progress) as shown:
        lookup = lookup_for(phrases, options, shown)
        return call(
            lookup, search, options, shown, lambda run: pa.Table.from_batches(run.rows if run else [], lookup.schema())
        )


def _check_form(options: Mapping[str, Any]) -> None:
    given = {name for name, value in options.items() if value not in (None, [], ())}
    form, *others = [name for name in _FORMS if name in given] or [""]
    if others:
        raise UsageError(f"\0--{form}\0 and \0--{others[0]}\0 print different rows; give one of them")
    for name in sorted(given.intersection(chain(*_FORMS.values())).difference(_FORMS[form])):
        flag = f"\0{OPTIONS[name].flag}\0"
        if form:
            raise UsageError(f"\0--{form}\0 takes no {flag}; leave one of them out")
        takers = " or ".join(f"\0--{each}\0" for each in _FORMS if name in _FORMS[each])
        raise UsageError(f"{flag} applies to the rows of {takers}; add that, or leave it out")
