"""Counts, beside each key's occurrences, the documents that hold it. docs/architecture.md says why that is exact."""
