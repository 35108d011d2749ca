"""The figures that readers tally, and the few lines that sum up what was left out."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import Literal

from cluster.errors import Refusal
from cluster.messages import Message, marked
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
LEFT_OUT = "records left out"
RULED_OUT = "files ruled out"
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
TITLE = "title:"  # goes on with a row that stood above the data, as `title` spells it
UNFIT = "unfit for:"  # goes on with a --where, a NUL, and one value that it could not compare

# Clauses that some kinds of job leave out.
INTO_EMPTY_GROUP = "\0, and went into the empty group\0"
SEE_DRY_RUN = "\0; --dry-run shows where\0"

MOST_NAMED = 10  # refusals that get a line of their own
MOST_LISTED = 3  # names of what was passed over for one reason

PassReason = Literal["hidden", "binary", "special", "empty", "filtered", "link", "description", "home"]
# What an entry is called that is passed over for each reason, in the singular and the plural.
PASSED_OVER = {
    "hidden": ("hidden entry", "hidden entries"),
    "binary": ("binary file", "binary files"),
    "special": ("pipe, socket or device", "pipes, sockets or devices"),
    "empty": ("empty pipe", "empty pipes"),
    "filtered": (
        "entry left out by \0--include\0 or \0--exclude\0",
        "entries left out by \0--include\0 or \0--exclude\0",
    ),
    "link": ("second name of a file (a hard link or a mount)", "second names of files (hard links or mounts)"),
    "description": ("file that describes or caches the data set", "files that describe or cache the data set"),
    "home": ("folder of cluster's own (CLUSTER_HOME)", "folders of cluster's own (CLUSTER_HOME)"),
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
_LEFT_OUT = {LEFT_OUT: ("record", "records"), RULED_OUT: ("file", "files")}
# A line for each of these tallies: its noun in the singular and the plural, and the rest of the sentence.
_NOTES = {
    FOLDER_FIELD: (
        "file has", "files have",
        f"a field 'folder', which \0--by\0 went by; `{FILES_FOLDER}` names the file's own folder",
    ),
    UNDECODABLE_PAGES: (
        "crawled page was", "crawled pages were", "skipped for undecodable bytes; \0--lenient\0 skips just the bytes"
    ),
    KEPT_EMPTY: ("record has", "records have", "nothing in the field, and counted as empty"),
    NO_GROUP: ("text has", "texts have", f"nothing in the \0--by\0 field{INTO_EMPTY_GROUP}"),
    MARKUP_FILES: (
        "file holds", "files hold", f"markup, such as XML or TeX, which was counted with the text{SEE_DRY_RUN}"
    ),
}  # fmt: skip
# The same for the tallies that go on with a name. The first few names end the line.
_NAMING_NOTES = {
    TITLE: ("row was", "rows were", "skipped above the data:"),
    TEXTLESS_PAGES: ("PDF page has", "PDF pages have", "no text (a scan needs OCR), in"),
    UNMAPPED_PAGES: (
        "PDF page has", "PDF pages have",
        "a font that does not name all its characters (words may be wrong without OCR), in",
    ),
    BROKEN_WORDS: ("PDF word has", "PDF words have", "a hyphen at a line's end (the parts were joined), in"),
}  # fmt: skip


def title(cells: Sequence[bytes]) -> str:
    """Spells a row for a message."""
    return repr(b", ".join(cell for cell in cells if cell.strip()).decode(errors="replace")[:80])


def summarize(
    passed_over: Sequence[tuple[str, str]], refusals: Sequence[Refusal], tallies: Mapping[str, int]
) -> list[str]:
    """Returns the lines that say what was refused, passed over or skipped. Names may hold control characters."""
    lines = _refused(sorted(set(refusals)))
    for opening, names in _notes_with_names(passed_over, tallies):
        more = f" and {len(names) - MOST_LISTED:,} more\0; -v names them all\0" if len(names) > MOST_LISTED else ""
        lines.append(f"{opening} {', '.join(names[:MOST_LISTED])}{more}")
    for verb, nouns in ("skipped", _SKIPPED), ("\0--where\0 left out", _LEFT_OUT):
        if listed := [_counted(tallies[tally], nouns[tally]) for tally in nouns if tallies.get(tally)]:
            lines.append(f"{verb} {', '.join(listed)}")
    for condition, found in groupby(_named(tallies, UNFIT).items(), lambda item: item[0].rpartition("\0")[0]):
        examples, values = zip(*found, strict=True)
        lines.append(
            f"\0--where\0 {condition!r} met {_counted(sum(values), ('value', 'values'))} that it could not read as a "
            f"{parse_condition(condition).kind}, such as {examples[0][len(condition) + 1 :]}"
        )
    for by, amount in _named(tallies, FOLDERS_GROUPS).items():
        if amount and tallies.get(OWN_GROUPS + by):
            texts = _counted(amount, _NOTES[NO_GROUP][:2])
            lines.append(
                f"unlike the rest, {texts} no value for \0--by\0 {by!r}, and took that of a `key=value` folder"
            )
    lines += [_counted(tallies[tally], note) for tally, note in _NOTES.items() if tallies.get(tally)]
    return list(map(Message, lines))


def unabridged(
    passed_over: Sequence[tuple[str, str]], refusals: Sequence[Refusal], tallies: Mapping[str, int]
) -> list[str]:
    """Returns the lines for -v, with all the names of which `summarize` gives only some."""
    lines = list(map(_line, sorted(set(refusals)))) if len(set(refusals)) > MOST_NAMED else []
    for opening, names in _notes_with_names(passed_over, tallies):
        if len(names) > MOST_LISTED:
            lines += [opening, *(f"  {name}" for name in names)]
    return list(map(Message, lines))


def files_read(tallies: Mapping[str, int]) -> str:
    """How many files of each format were read: `1 csv file`, or `5 files (3 text, 2 pdf)`."""
    formats = sorted(_named(tallies, FORMAT).items(), key=lambda item: -item[1])
    total = tallies.get(FILES, 0)
    files = "file" if total == 1 else "files"
    each = ", ".join(f"{amount:,} {name}" for name, amount in formats)
    return f"{total:,} {files} ({each})" if len(formats) > 1 else f"{each or total} {files}"


def why_no_rows(rule: Rule, rows: Rows, tallies: Mapping[str, int]) -> str:
    """Explains why a count that read some files has nothing to print."""
    if tallies.get("tokens"):
        filters = {
            "\0--stopwords\0": rows.stopwords,
            f"\0--min-count {rows.min_count}\0": rows.min_count > 1,
            f"\0--min-documents {rows.min_documents}\0": rows.min_documents > 1,
            "\0--max-count\0": rows.max_count is not None,
            "\0--match\0": rows.match is not None,
        }
        return Message(f"there are no rows: all were dropped by {' and '.join(filter(filters.get, filters))}")
    if not tallies.get(BYTES):
        return "there are no rows: the input is empty"
    unit = "character" if rule.count == "chars" else rule.count.removesuffix("s")
    wanted = "a match of \0--pattern\0" if rule.pattern else f"a {unit}"
    if rule.window > 1:
        wanted = f"{rule.window} {unit}s in a row"
    where = " that \0--where\0 keeps" if tallies.get(LEFT_OUT) else " in the field" if tallies.get(NO_FIELD) else ""
    stretch = "sentence" if rule.within_sentences else "line" if rule.within_lines else "text"
    return Message(f"there are no rows: no {stretch}{where} holds {wanted}")


def binary_files(tallies: Mapping[str, int]) -> frozenset[str]:
    """The names of the files that workers found to be binary."""
    return frozenset(_named(tallies, BINARY))


def _named(tallies: Mapping[str, int], prefix: str) -> dict[str, int]:
    return {name.removeprefix(prefix): amount for name, amount in sorted(tallies.items()) if name.startswith(prefix)}


def _notes_with_names(
    passed_over: Sequence[tuple[str, str]], tallies: Mapping[str, int]
) -> Iterator[tuple[str, list[str]]]:
    """Yields the opening of each line that ends with names, and those names."""
    entries = dict(passed_over) | dict.fromkeys(_named(tallies, BINARY), "binary")
    for why, nouns in PASSED_OVER.items():
        if names := [name for name, reason in entries.items() if reason == why]:
            yield f"passed over {_counted(len(names), nouns)}:", names
    for kind, note in _NAMING_NOTES.items():
        if amounts := _named(tallies, kind):
            yield _counted(sum(amounts.values()), note), list(amounts)


def _line(refusal: Refusal) -> str:
    return f"refused {refusal.name}: {marked(refusal.reason)}"


def _refused(refusals: Sequence[Refusal]) -> list[str]:
    if len(refusals) <= MOST_NAMED:
        return list(map(_line, refusals))
    # One file for each cause first, so that a thousand of one kind don't hide another. Causes differ in their details,
    # but each ends with its way out, which is the same but for the file's name.
    by_cause: dict[str, list[Refusal]] = {}
    for refusal in refusals:
        by_cause.setdefault(re.sub(r" '?[./].*=", "", refusal.reason.remedy or refusal.reason), []).append(refusal)
    lines = [f"refused {len(refusals):,} files\0; -v names them all\0"]
    for first, *others in sorted(by_cause.values(), key=len, reverse=True)[:MOST_NAMED]:
        lines.append(_line(first) + (f" (and {len(others):,} more like it)" if others else ""))
    return lines


def _counted(amount: int, words: Sequence[str]) -> str:
    """Spells an amount with the first of the words or, if it is several, the second; and then any others."""
    return " ".join([f"{amount:,}", words[amount > 1], *words[2:]])
