import io
import re

import pyarrow as pa

from cluster.cli.find import _show_concordance


def test_a_concordance_is_aligned_and_can_not_act_on_the_terminal(monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setattr("sys.stdout", terminal := Terminal())
    monkeypatch.setattr("rich.console.Console._environ", {"TERM": "xterm", "COLUMNS": "70"})
    lefts = ["a", "我们\n喜欢", "[red]x\x1b[2J\u202e\r\n", "long " * 30]
    rows = [{"phrase": "tea", "file": "a\x07", "document": 7, "left": x, "match": "Tea", "right": x} for x in lefts]
    _show_concordance([pa.RecordBatch.from_pylist(rows)], 5)
    printed = terminal.getvalue()
    lines = re.sub(r"\x1b\[[0-9;]*m", "", printed).replace("我们", "abcd").replace("喜欢", "abcd").splitlines()
    assert printed.count("\x1b[1;31mTea") == 4
    assert lines[:2] == ["tea", r"a\x07"]
    assert len({line.index("Tea") for line in lines[2:]}) == 1
    assert r"[red]x\x1b[2J\u202e Tea" in lines[4]
    assert lines[2].endswith(" aTeaa")  # no space is put where the text has none
    assert all(line.isprintable() and len(line) <= 70 for line in lines)
