"""Compiled checks for the readers."""
