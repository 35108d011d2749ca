"""Runs a planned graph, in one thread or as tasks."""
