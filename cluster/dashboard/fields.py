"""Names the forms' fields, and reads values from a form or an address. The API checks what they mean."""

from __future__ import annotations

from typing import Any

from starlette.datastructures import QueryParams

from cluster.arguments import options_in, relabelled
from cluster.errors import UsageError
from cluster.options import InputOptions, KeyFilterOptions, RuleOptions, SizingOptions
from cluster.output import harmless

# The label of each option that a form has. Messages name the label where the command line would name the flag.
LABELS = {
    name: name.replace("_", " ").capitalize()
    for group in (RuleOptions, InputOptions, SizingOptions)
    for name in options_in(group)
} | {
    "count": "What to count",
    "ngram": "How many in a row",
    "bag": "Any order",
    "by": "Group by",
    "documents": "Count documents",
    "stopwords": "Stop words",
    "match": "Key matches",
    "min_count": "Least count",
    "min_documents": "Least documents",
    "maps": "Map tasks",
    "reducers": "Reduce tasks",
    "name": "Store as",
    "replace": "Replace",
}


def message(text: str) -> str:
    """Returns a message of the API as a page shows it."""
    return harmless(relabelled(text, LABELS))


class Fields(QueryParams):
    def text(self, name: str) -> str | None:
        return self.get(name, "").strip() or None

    def needed(self, name: str, asking: str) -> str:
        if (text := self.text(name)) is None:
            raise UsageError(asking)
        return text

    def lines(self, name: str) -> list[str]:
        return [line.strip() for value in self.getlist(name) for line in value.split("\n") if line.strip()]

    def number(self, name: str) -> int | None:
        if (text := self.text(name)) is None:
            return None
        if not (text.isdecimal() and len(text) < 19):
            raise UsageError(f"“{LABELS.get(name, name)}” must be a whole number, not {text!r}")
        return int(text)

    def clicks(self, suffix: str = "") -> tuple[str, ...]:
        """Returns the clicks in a result's tree, as `tree.ticks` takes them."""
        return tuple(self.getlist(f"tick{suffix}"))

    def typed_filters(self) -> dict[str, str]:
        """Returns the options that leave keys out, where they are given, as they were typed."""
        return {name: self[name] for name in KeyFilterOptions.__annotations__ if self.text(name)}

    def filters(self) -> dict[str, Any]:
        return {name: self.number(name) if "min_" in name else text for name, text in self.typed_filters().items()}

    def options(self, group: Any, but: str = "") -> dict[str, Any]:
        """Returns the values of a group's options, with None for an empty field."""
        values: dict[str, Any] = {}
        for name, option in options_in(group).items():
            if name == but:
                continue
            if option.type is bool:
                values[name] = name in self
            elif option.repeated:
                values[name] = self.lines(name)
            else:
                values[name] = self.number(name) if option.is_number else self.get(name) or None
        return values

    def rule(self) -> dict[str, Any]:
        """Returns the rule's options. A form hides those for words when something else is counted."""
        plain = {"count": (count := self.get("count", "words")), "documents": "documents" in self}
        if count == "chars":
            return plain | {"ngram": self.text("ngram"), "within_lines": "within_lines" in self}
        if count != "words":
            return plain
        window = {"bag": self.number("ngram")} if "bag" in self else {"ngram": self.text("ngram")}
        return self.options(RuleOptions, but="bag") | plain | window
