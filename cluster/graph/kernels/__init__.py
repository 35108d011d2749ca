"""Kernels that bring rows with equal keys together."""
