"""Reads what a tokenizer does before its model, in terms that are the same for both series of the library."""

from __future__ import annotations

import json
from typing import Any, NamedTuple

Step = dict[str, Any]  # a component, as tokenizer.json has it


class Steps(NamedTuple):
    normalizers: list[Step]
    splitters: list[Step]  # the pre-tokenizers; a Metaspace is followed by its Split, if it has one
    prefix: str  # which texts get a blank in front, unless they have one: "always", "first" or "never"
    prepends: bool  # whether every text gets a ▁ in front, as in Llama 2; that step is not among the normalizers

    @classmethod
    def of(cls, tokenizer: Any) -> Steps:
        splitters: list[Step] = []
        prefixes: set[Any] = {"never"}
        for step in _listed(getattr(tokenizer, "piece_normalizer", None)) + _listed(tokenizer.pre_tokenizer):
            adds_blank = step["type"] == "PrefixSpace" or step.get("add_prefix_space")
            prefixes.add("always" if adds_blank else step.get("prepend", step.get("prepend_scheme", "never")))
            if step.get("whitespace_match") == "any_unicode":
                splitters.append({"type": "AnySpace"})
            if step["type"] != "PrefixSpace":
                splitters.append(step)
            if step.get("split"):
                splitters.append(
                    {"type": "Split", "pattern": {"String": step["replacement"]}, "behavior": "MergedWithNext"}
                )
        match splitters:
            case [
                {"type": "AnySpace"},
                {"prepend": "always", "replacement": "▁"},
                {"pattern": {"String": "▁"}, "behavior": "MergedWithNext"},
            ]:
                splitters[0] = {"type": "WhitespaceSplit"}
        prefix, normalizers = min(prefixes, key=["first", "always", "never"].index), _listed(tokenizer.normalizer)
        prepends = not splitters and [step.get("prepend") for step in normalizers] == ["▁", None]
        return cls(normalizers[prepends:], splitters, prefix, prepends)


def _listed(component: Any) -> list[Step]:
    """Lists a component's steps, with each Sequence replaced by its members."""

    def flat(step: Step) -> list[Step]:
        if step["type"] != "Sequence":
            return [step]
        return [each for member in step.get("normalizers") or step.get("pretokenizers", ()) for each in flat(member)]

    return [] if component is None else flat(json.loads(component.__getstate__()))
