"""Values from a form or an address. The API checks what they mean."""

from __future__ import annotations

from typing import Any

from starlette.datastructures import QueryParams

from cluster.errors import UsageError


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
            raise UsageError(f"{name} must be a whole number, not {text!r}")
        return int(text)

    def rule(self) -> dict[str, Any]:
        """The arguments of `rule_of`. A form hides the options for words when something else is counted."""
        if (count := self.get("count", "words")) != "words":
            return {"count": count}
        return {
            "tokens": self.get("tokens", "words"),
            "pattern": self.get("pattern") or None,
            "keep_case": "keep_case" in self,
            "within_lines": "within_lines" in self,
            "bag" if "bag" in self else "ngram": self.number("window"),
        }

    def reading(self) -> dict[str, Any]:
        """The arguments of `Reading`."""
        given = {name: self.text(name) for name in ("field", "format", "encoding", "separator", "quotes")}
        return {**given, "no_header": "no_header" in self, "lenient": "lenient" in self}

    def filters(self) -> dict[str, Any]:
        return {name: self.lines(name) for name in ("include", "exclude")}
