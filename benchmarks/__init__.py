"""Measures `cluster` beside other tools. Run `python -m benchmarks --help`."""
