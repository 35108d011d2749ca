"""Holds the hash tables in which both map tasks and reducers sum counts by key."""
