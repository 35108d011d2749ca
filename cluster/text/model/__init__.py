"""Counts a model's tokens, with the `tokenizers` library.

steps.py      what a tokenizer does before its model
patterns.py   what a pre-tokenizer's pattern can't look across
cuts.py       where a given tokenizer's text can be cut without changing a token
encoder.py    calls the library
pieces.py     for single tokens: counts the pieces between cuts, and encodes each distinct one once
numbering.py  for single tokens with --documents: remembers the tokens of each piece
"""
