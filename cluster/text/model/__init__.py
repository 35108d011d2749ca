"""Counts a model's tokens, with the `tokenizers` library.

steps.py      what a tokenizer does before its model
patterns.py   what a pre-tokenizer's pattern can't look across
cuts.py       where a given tokenizer's text can be cut without changing a token
encoder.py    calls the library
tokens.py     gives the kernel the tokens of each piece between two cuts, or the pieces themselves
"""
