"""Draws a graph."""
