"""The figures that readers tally, and the few lines that sum up what was left out."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from cluster.model import Refusal

FILES = "files"
BYTES = "bytes"
BINARY_FILES = "binary files"
BAD_BYTES = "bad bytes"
BAD_RECORDS = "bad records"
HALF_CHARACTERS = "half characters"
NO_FIELD = "records without the field"
NO_GROUP = "texts without a group"
PLAIN_FILES = "plain files in a job with a field"

MOST_NAMED = 10  # refusals that get a line of their own

# Each in the singular and the plural.
PASSED_OVER = {
    "hidden": ("hidden entry", "hidden entries"),
    "binary": ("binary file", "binary files"),
    "special": ("pipe, socket or device", "pipes, sockets or devices"),
    "empty": ("empty pipe", "empty pipes"),
    "filtered": ("entry left out by --include or --exclude", "entries left out by --include or --exclude"),
    "output": ("output file", "output files"),
    "home": ("folder of cluster's own (CLUSTER_HOME)", "folders of cluster's own (CLUSTER_HOME)"),
}
_SKIPPED = {
    BAD_RECORDS: ("malformed record", "malformed records"),
    BAD_BYTES: ("undecodable byte", "undecodable bytes"),
    HALF_CHARACTERS: ("lone surrogate (half a character)", "lone surrogates (halves of characters)"),
    NO_FIELD: ("record with nothing in the field", "records with nothing in the field"),
}


def summarize(
    passed_over: Sequence[tuple[str, str]], refusals: Sequence[Refusal], tallies: Mapping[str, int]
) -> list[str]:
    """What was refused, passed over or skipped. Names may hold control characters."""
    lines = _refused(sorted(set(refusals)))
    passed = dict.fromkeys(PASSED_OVER, 0) | {"binary": tallies.get(BINARY_FILES, 0)}
    for _, why in passed_over:
        passed[why] += 1
    if listed := _listed(passed, PASSED_OVER):
        lines.append(f"passed over {listed}; --dry-run names them")
    if listed := _listed(tallies, _SKIPPED):
        lines.append(f"skipped {listed}")
    if listed := _listed(tallies, {NO_GROUP: ("text has", "texts have")}):
        lines.append(f"{listed} nothing in the --by field, and went into the empty group")
    if listed := _listed(tallies, {PLAIN_FILES: ("file was", "files were")}):
        lines.append(f"{listed} read as plain text, where --field has no effect; --as names another format")
    return lines


def unabridged(refusals: Sequence[Refusal]) -> list[str]:
    """For -v: a line for each refusal, where `summarize` names only some."""
    return list(map(_line, refusals)) if len(refusals) > MOST_NAMED else []


def _line(refusal: Refusal) -> str:
    return f"refused {refusal.name}: {refusal.reason}"


def _refused(refusals: Sequence[Refusal]) -> list[str]:
    if len(refusals) <= MOST_NAMED:
        return list(map(_line, refusals))
    # One file for each cause first, so that a thousand of one kind don't hide another. Causes differ in their details,
    # but each ends with its way out.
    by_cause: dict[str, list[Refusal]] = {}
    for refusal in refusals:
        by_cause.setdefault(refusal.reason.rpartition("; ")[2], []).append(refusal)
    lines = [f"refused {len(refusals):,} files; -v names them all"]
    for first, *others in sorted(by_cause.values(), key=len, reverse=True)[:MOST_NAMED]:
        lines.append(_line(first) + (f" (and {len(others):,} more like it)" if others else ""))
    return lines


def _listed(amounts: Mapping[str, int], nouns: Mapping[str, tuple[str, str]]) -> str:
    return ", ".join(f"{amounts[key]:,} {nouns[key][amounts[key] > 1]}" for key in nouns if amounts.get(key))
