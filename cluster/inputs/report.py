"""The figures that readers tally, and the few lines that sum up what was left out."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Literal

from cluster.errors import Refusal
from cluster.options import FILES_FOLDER, Rows, Rule
from cluster.options.conditions import parse_condition

FILES = "files"
BYTES = "bytes"
MARKUP_FILES = "markup files"
BAD_BYTES = "bad bytes"
BAD_RECORDS = "bad records"
HALF_CHARACTERS = "half characters"
NO_FIELD = "records without the field"
KEPT_EMPTY = "records kept without the field"
NO_GROUP = "texts without a group"
LEFT_OUT = "records left out by --where"
RULED_OUT = "files ruled out by --where"
FOLDER_FIELD = "files with a field called folder"
UNUSED_SHEETS = "sheets without the field"
HEADER_ROWS = "repeated headers"
NOT_PAGES = "crawl records that are not pages"
BAD_PAGES = "bad pages"
UNDECODABLE_PAGES = "undecodable pages"
# These tallies' names go on with that of a format, of a binary file that was passed over, or of a PDF.
FORMAT = "format:"
BINARY = "binary:"
TEXTLESS_PAGES = "pages without text:"
UNMAPPED_PAGES = "pages with unknown characters:"
BROKEN_WORDS = "hyphenated words:"
# These two go on with a --by, and count the texts that had a value of their own, and those that took their folder's.
OWN_GROUPS = "own groups:"
FOLDERS_GROUPS = "folders' groups:"
UNFIT = "unfit for:"  # goes on with a --where, a NUL, and one value that it could not compare
_PDF_FLAWS = {
    TEXTLESS_PAGES: ("page", "no text (a scan needs OCR)"),
    UNMAPPED_PAGES: ("page", "a font that does not name all its characters (words may be wrong without OCR)"),
    BROKEN_WORDS: ("word", "a hyphen at a line's end (the parts were joined)"),
}

MOST_NAMED = 10  # refusals that get a line of their own
MOST_LISTED = 3  # names of what was passed over for one reason

PassReason = Literal[
    "hidden", "binary", "special", "empty", "filtered", "link", "description", "output", "home", "where"
]
# What an entry is called that is passed over for each reason, in the singular and the plural.
PASSED_OVER = {
    "hidden": ("hidden entry", "hidden entries"),
    "binary": ("binary file", "binary files"),
    "special": ("pipe, socket or device", "pipes, sockets or devices"),
    "empty": ("empty pipe", "empty pipes"),
    "filtered": ("entry left out by --include or --exclude", "entries left out by --include or --exclude"),
    "link": ("second name of a file (a hard link or a mount)", "second names of files (hard links or mounts)"),
    "description": ("file that describes the data set", "files that describe the data set"),
    "output": ("output file", "output files"),
    "home": ("folder of cluster's own (CLUSTER_HOME)", "folders of cluster's own (CLUSTER_HOME)"),
    "where": ("file in a folder that --where rules out", "files in folders that --where rules out"),
}
_SKIPPED = {
    BAD_RECORDS: ("malformed record", "malformed records"),
    BAD_BYTES: ("undecodable byte", "undecodable bytes"),
    HALF_CHARACTERS: ("lone surrogate (half a character)", "lone surrogates (halves of characters)"),
    NO_FIELD: ("record with nothing in the field", "records with nothing in the field"),
    UNUSED_SHEETS: ("sheet without the field", "sheets without the field"),
    HEADER_ROWS: ("row that repeats the header", "rows that repeat the header"),
    NOT_PAGES: ("crawl record that is not a page", "crawl records that are not pages"),
    BAD_PAGES: ("crawled page that is damaged or over a limit", "crawled pages that are damaged or over a limit"),
}


def summarize(
    passed_over: Sequence[tuple[str, str]], refusals: Sequence[Refusal], tallies: Mapping[str, int]
) -> list[str]:
    """Returns the lines that say what was refused, passed over or skipped. Names may hold control characters."""
    lines = _refused(sorted(set(refusals)))
    for why, names in _by_reason(passed_over, tallies).items():
        lines.append(f"passed over {_listed({why: len(names)}, PASSED_OVER)}: {_first_of(names)}")
    if listed := _listed(tallies, _SKIPPED):
        lines.append(f"skipped {listed}")
    if listed := _listed(tallies, {LEFT_OUT: ("record", "records"), RULED_OUT: ("file", "files")}):
        lines.append(f"--where left out {listed}")
    for condition, found in groupby(sorted(_named(tallies, UNFIT).items()), lambda item: item[0].rpartition("\0")[0]):
        examples, amounts = zip(*found, strict=True)
        listed, example = _listed({"": sum(amounts)}, {"": ("value", "values")}), examples[0].rpartition("\0")[2]
        kind = parse_condition(condition).kind
        lines.append(f"--where {condition!r} met {listed} that it could not read as a {kind}, such as {example}")
    if listed := _listed(tallies, {FOLDER_FIELD: ("file has", "files have")}):
        lines.append(f"{listed} a field 'folder', which --by went by; `{FILES_FOLDER}` names the file's own folder")
    for by, amount in sorted(_named(tallies, FOLDERS_GROUPS).items()):
        if amount and tallies.get(OWN_GROUPS + by):
            listed = _listed({"": amount}, {"": ("text has", "texts have")})
            lines.append(f"unlike the rest, {listed} no value for --by {by!r}, and took that of a `key=value` folder")
    if listed := _listed(tallies, {UNDECODABLE_PAGES: ("crawled page", "crawled pages")}):
        lines.append(f"skipped {listed} with undecodable bytes; --lenient skips just the bytes")
    for kind, (unit, flaw) in _PDF_FLAWS.items():
        if files := _named(tallies, kind):
            listed = _listed({"": sum(files.values())}, {"": (f"PDF {unit} has", f"PDF {unit}s have")})
            lines.append(f"{listed} {flaw}, in {_first_of(sorted(files))}")
    if listed := _listed(tallies, {KEPT_EMPTY: ("record has", "records have")}):
        lines.append(f"{listed} nothing in the field, and counted as empty")
    if listed := _listed(tallies, {NO_GROUP: ("text has", "texts have")}):
        lines.append(f"{listed} nothing in the --by field, and went into the empty group")
    if listed := _listed(tallies, {MARKUP_FILES: ("file holds", "files hold")}):
        lines.append(f"{listed} markup, such as XML or TeX, which was counted with the text; --dry-run shows where")
    return lines


def unabridged(
    passed_over: Sequence[tuple[str, str]], refusals: Sequence[Refusal], tallies: Mapping[str, int]
) -> list[str]:
    """Returns a line for each name, for -v, where `summarize` gives only some."""
    lines = list(map(_line, sorted(set(refusals)))) if len(set(refusals)) > MOST_NAMED else []
    for why, names in _by_reason(passed_over, tallies).items():
        if len(names) > MOST_LISTED:
            lines += [f"passed over {name}: {PASSED_OVER[why][0]}" for name in names]
    for kind, (unit, flaw) in _PDF_FLAWS.items():
        if len(files := _named(tallies, kind)) > MOST_LISTED:
            lines += [f"{name} has {flaw} on {amount:,} of its {unit}s" for name, amount in sorted(files.items())]
    return lines


def files_read(tallies: Mapping[str, int]) -> str:
    """How many files of each format were read: `1 csv file`, or `5 files (3 text, 2 pdf)`."""
    formats = sorted(_named(tallies, FORMAT).items(), key=lambda item: (-item[1], item[0]))
    total = tallies.get(FILES, 0)
    files = "file" if total == 1 else "files"
    if len(formats) == 1:
        return f"{total:,} {formats[0][0]} {files}"
    each = ", ".join(f"{amount:,} {name}" for name, amount in formats)
    return f"{total:,} {files} ({each})" if formats else f"{total:,} {files}"


def why_no_rows(rule: Rule, rows: Rows, tallies: Mapping[str, int]) -> str:
    """Explains why a count that read some files has nothing to print."""
    if tallies.get("tokens"):
        filters = ["--stopwords"] * bool(rows.stopwords) + [f"--min-count {rows.min_count}"] * (rows.min_count > 1)
        filters += [f"--min-documents {rows.min_documents}"] * (rows.min_documents > 1)
        filters += ["--match"] * (rows.match is not None)
        return f"there are no rows: all were dropped by {' and '.join(filters)}"
    if not tallies.get(BYTES):
        return "there are no rows: the input is empty"
    unit = (
        "match of --pattern" if rule.pattern else {"words": "word", "chars": "character", "lines": "line"}[rule.count]
    )
    wanted = (
        f"a {unit}"
        if rule.window == 1
        else f"{rule.window} {'characters' if rule.count == 'chars' else 'words'} in a row"
    )
    where = " that --where keeps" if tallies.get(LEFT_OUT) else " in the field" if tallies.get(NO_FIELD) else ""
    stretch = "sentence" if rule.within_sentences else "line" if rule.within_lines else "text"
    return f"there are no rows: no {stretch}{where} holds {wanted}"


def binary_files(tallies: Mapping[str, int]) -> frozenset[str]:
    """The names of the files that workers found to be binary."""
    return frozenset(_named(tallies, BINARY))


def _named(tallies: Mapping[str, int], prefix: str) -> dict[str, int]:
    return {name.removeprefix(prefix): amount for name, amount in tallies.items() if name.startswith(prefix)}


def _by_reason(passed_over: Sequence[tuple[str, str]], tallies: Mapping[str, int]) -> dict[str, list[str]]:
    names: dict[str, list[str]] = {why: [] for why in PASSED_OVER} | {"binary": sorted(binary_files(tallies))}
    for name, why in dict.fromkeys(passed_over):
        names[why].append(name)
    return {why: listed for why, listed in names.items() if listed}


def _first_of(names: Sequence[str]) -> str:
    more = f" and {len(names) - MOST_LISTED:,} more; -v names them all" if len(names) > MOST_LISTED else ""
    return ", ".join(names[:MOST_LISTED]) + more


def _line(refusal: Refusal) -> str:
    return f"refused {refusal.name}: {refusal.reason}"


def _refused(refusals: Sequence[Refusal]) -> list[str]:
    if len(refusals) <= MOST_NAMED:
        return list(map(_line, refusals))
    # One file for each cause first, so that a thousand of one kind don't hide another. Causes differ in their details,
    # but each ends with its way out, which is the same but for the file's name.
    by_cause: dict[str, list[Refusal]] = {}
    for refusal in refusals:
        by_cause.setdefault(re.sub(r" '?[./].*=", "", refusal.reason.rpartition("; ")[2]), []).append(refusal)
    lines = [f"refused {len(refusals):,} files; -v names them all"]
    for first, *others in sorted(by_cause.values(), key=len, reverse=True)[:MOST_NAMED]:
        lines.append(_line(first) + (f" (and {len(others):,} more like it)" if others else ""))
    return lines


def _listed(amounts: Mapping[str, int], nouns: Mapping[str, tuple[str, str]]) -> str:
    return ", ".join(f"{amounts[key]:,} {nouns[key][amounts[key] > 1]}" for key in nouns if amounts.get(key))
