"""`cluster find`: looks given phrases up in a corpus. docs/questions.md describes its three forms."""
