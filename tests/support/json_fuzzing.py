"""Compares the JSON kernel, and the paths followed through its values, with Python's `json` and a plain recursion.

`python -m tests.support.json_fuzzing SECONDS [SEED]` does so for that much CPU time. Each of the kernel's buffers then
touches a page that can't be read or written, so that going past it ends the process.
"""

import ctypes
import faulthandler
import json
import mmap
import random
import re
import sys
import time
from collections import Counter
from itertools import count

import numpy as np

from cluster import arrow, config
from cluster.errors import Unreadable
from cluster.inputs import kernels as k
from cluster.inputs.records import fields, json_values
from cluster.inputs.records.json_values import JsonValues
from cluster.inputs.records.tree import NO_TEXT, Tree

KEYS = ["text", "text", "a", "a", "b", "a.b", "A", " Text", "é", "e\u0301", "a_long_name", "a_long_name_too", "", "id"]
PATHS = ["text", "a", "a.b", "a.text", "b.a.b", "*", "a.*", "*.b", "É", "A_long_name", "a.a_long_name"]
LETTERS = [*'ab  "\\/\n\r\t\b\0é世😀{}[],:', "\ud83d", "\udc00", "\u07ff", "\u0800", "\uffff", "x" * 59]
LITERALS = ["null", "true", "false", "NaN", "Infinity", "-Infinity", "0", "-0", "12", "-1.50", "1e5", "2E-07", "9" * 70]
SLIPS = [*'{}[]:," \t\\-.eE+019unN\0', '"k":', "true", "null", "\\u00e9", "\\ud83d", "\\u12", "\ufeff", "[" * 201, ""]
_BETWEEN = re.compile("[ \t,\ufeff\x1e]*")


class Literal(str):
    """A number, as it is spelled."""


_DECODER = json.JSONDecoder(
    strict=False,
    parse_int=Literal,
    parse_float=Literal,
    parse_constant=lambda name: None if name == "NaN" else Literal(name),
)


def guarded(items, dtype, chance=random.Random(0)):  # noqa: B008
    """Like `np.empty`, but full of noise, and with a forbidden page right after its end, or else before its start."""
    size, page = int(items) * np.dtype(dtype).itemsize, mmap.PAGESIZE
    inner = -(-size // page) * page
    memory = np.frombuffer(mmap.mmap(-1, inner + 2 * page), np.uint8)
    for start in 0, page + inner:
        assert not _protect(ctypes.c_void_p(memory.ctypes.data + start), ctypes.c_size_t(page), 0)
    room = memory[page + (inner - size if chance.random() < 0.8 else 0) :][:size]
    room[:] = chance.choice(b'"\\{a\xff')
    return room.view(dtype)


_protect = ctypes.CDLL(None).mprotect


def random_value(chance, depth=0, kinds="sssllooaa"):
    """The text of a JSON value, with any spacing, escapes and repeated keys."""

    def string(text):
        spelled = json.dumps(text, ensure_ascii=chance.random() < 0.4)
        return re.sub("[\ud800-\udfff]|(?<!\\\\)x(?=xa)", lambda match: f"\\u{ord(match[0]):04X}", spelled)

    def space():
        return chance.choice(["", "", "", " ", "\t "])

    kind, size = chance.choice(kinds if depth < 5 else "sl"), chance.choice([0, 1, 1, 2, 3, 4])
    if kind == "s":
        return string("".join(chance.choices(LETTERS, k=size**2)))
    if kind == "l":
        return chance.choice(LITERALS)
    if kind == "a":
        return f"[{space()}{','.join(space() + random_value(chance, depth + 1) + space() for _ in range(size))}]"
    keys = chance.choices(KEYS, k=size)
    if chance.random() < 0.02:  # more than the kernel remembers
        keys, depth = [*keys, *(f"k{chance.randrange(60)}" for _ in range(50))], 4
    members = (f"{space()}{string(key)}{space()}:{space()}{random_value(chance, depth + 1)}" for key in keys)
    return f"{{{','.join(members)}{space()}}}"


def mutated(chance, line):
    for _ in range(chance.choice([0, 0, 1, 1, 3])):
        place = chance.randint(0, len(line))
        line = line[:place] + chance.choice(SLIPS) + line[place + chance.choice([0, 1, 1, 5, len(line)]) :]
    return line


def values_in(line, holds_records):
    """What Python makes of a line: its own values, with lists unpacked; or None if it is malformed."""

    def unpacked(value):
        return [each for item in value for each in unpacked(item)] if isinstance(value, list) else [value]

    found, place = [], 0
    try:
        while holds_records and (place := _BETWEEN.match(line, place).end()) < len(line):
            value, place = _DECODER.raw_decode(line, place)
            found += unpacked(value)
        if not holds_records and (line := line.strip(" \t\ufeff")):
            found = unpacked(_DECODER.decode(line))
    except (ValueError, RecursionError):
        return None
    depths = np.cumsum(
        [1 if each in "[{" else -1 for each in re.findall(r"[][{}]", re.sub(r'"(\\.|[^"\\])*"', "", line))]
    )
    is_sound = not holds_records or all(isinstance(value, dict | None) for value in found)
    return found if is_sound and max(depths, default=0) <= config.DEEPEST_JSON else None


def texts_at(value, path, in_list=False):
    """Yields the texts that a path reaches, and ... for an object that should have one but does not."""
    if isinstance(value, list):
        for item in value:
            yield from texts_at(item, path, True)
    elif isinstance(value, dict):
        onward = fields.steps(value, "text" if path is None else path)
        if path is None and not (onward or in_list):
            yield ...
        for key, rest in onward:
            yield from texts_at(value[key], rest)
    elif value is not None and (path is None or (type(value) is str and path == "text")):
        yield json.dumps(value) if isinstance(value, bool) else value


def check(seed):
    """Checks one block of random lines, and returns how many were accepted and refused, and their number of texts."""
    chance = random.Random(seed)
    holds_records, path = chance.random() < 0.7, chance.choice(PATHS)
    kinds = "ooooooooooal" if holds_records else "slooa"
    lines = [mutated(chance, random_value(chance, 0, kinds)) for _ in range(chance.choice([1, 1, 3, 40]))]
    if chance.random() < 0.05:  # the most values for its size
        lines = [chance.choice(["{}", "1\n", "x\n"]) * chance.randrange(99)] if holds_records else ["[1,1,1,1,1]"]
        lines = lines[0].split("\n")
    wanted, encoded = fields.WantedKeys.of([path]), [line.encode() for line in lines]
    if holds_records:
        parsed = JsonValues(chance.choice([b"\n", b"\r"]).join(encoded), wanted)
    else:
        wanted = wanted._replace(inner=wanted.top | wanted.inner)
        parsed = JsonValues.of_column(arrow.from_list(encoded), wanted)
    expected = [values_in(line, holds_records) for line in lines]
    refused = parsed.owners[parsed.kinds == k.BAD].tolist()
    assert refused == [number for number, values in enumerate(expected) if values is None], (seed, lines)

    copies = [text.decode(errors="surrogatepass") for text in arrow.to_list(parsed.texts)]
    for value in np.flatnonzero(parsed.kinds != k.BAD):  # each lies where it is said to
        spelling = parsed.spelling(value)
        found, end = _DECODER.raw_decode(spelling)
        assert end == len(spelling) and isinstance(found, dict) == bool(parsed.kinds[value] & k.OBJECT), (seed, lines)
        assert copies[value] == ("" if parsed.kinds[value] & NO_TEXT else next(texts_at(found, None))), (seed, lines)

    outcome = Counter(accepted=len(lines) - len(refused), refused=len(refused))
    records = [value for values in expected for value in values or () if isinstance(value, dict)]
    try:
        texts = [text for record in records for text in texts_at(record, path)]
    except Unreadable:  # two keys match alike
        texts = None
    try:
        tree = Tree(parsed, wanted)
        ends, textless, _ = tree.follow(path)
    except Unreadable:
        assert texts is None, (seed, lines, path)
        return outcome
    found = [copies[value] for value in ends if not tree.kinds[value] & NO_TEXT]
    assert Counter([*found, *[...] * len(textless)]) == Counter(texts), (seed, lines, path)
    return outcome + Counter(texts=len(found))


def main(seconds, first_seed=10**6):
    faulthandler.enable()
    json_values._room = guarded
    outcomes, told = Counter(), 0
    for seed in count(first_seed):
        outcomes += check(seed)
        if (spent := time.process_time()) >= min(told + 60, seconds):
            print(f"{spent:.0f} s of CPU, seeds {first_seed} to {seed}: {dict(outcomes)}", flush=True)
            if (told := spent) >= seconds:
                return


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
