"""Decides which files a job reads, before it starts."""
