"""Decides what a job does next. Pure: it has no I/O and no clock."""
