"""Exact word, phrase and character counts over any amount of text."""
