"""Matches a usual `--pattern` in a kernel, with a deterministic finite automaton (DFA).

The matches are those that the `regex` module would find. That module still says which characters each set holds, and
it matches any pattern that an automaton can't: see `syntax.py`.
"""
