"""The part of a reader that calls a library which may crash or hang: `extract(data, ...)` yields what a file holds.

They run only in the child process of `inputs.sandbox`. It starts often, so they import neither numpy nor Arrow.
"""
