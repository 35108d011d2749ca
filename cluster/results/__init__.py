"""Stored results: a folder each, of immutable Parquet files and the catalogue that names them. See docs/results.md."""
