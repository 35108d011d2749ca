"""Finds the texts and groups in records, whichever reader they came from."""
