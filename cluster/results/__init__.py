"""Stored results: a folder each, of immutable Parquet data files and the catalogue that names them.

A new version's files are written by `building` or `updating`, and it becomes durable in `committing`.
"""
