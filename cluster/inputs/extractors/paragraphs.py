"""Puts the text of a word processor's XML in reading order."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator
from xml.etree.ElementTree import Element

# What an element shows, in order: text, and elements that are to be asked in turn.
Shown = Callable[[Element], Iterable[str | Element]]


def paragraphs(root: Element, shown: Shown, tags: Collection[str]) -> Iterator[bytes]:
    """The text of each element with one of the tags. One within another, as in a note or a text box, comes after it."""
    waiting = [root]
    while waiting:
        texts, inner, stack = [], [], [iter(shown(waiting.pop()))]
        while stack:
            item = next(stack[-1], None)
            if item is None:
                stack.pop()
            elif isinstance(item, str):
                texts.append(item)
            elif item.tag in tags:
                inner.append(item)
            else:
                stack.append(iter(shown(item)))
        waiting += reversed(inner)
        if text := "".join(texts).strip():
            yield text.encode()
