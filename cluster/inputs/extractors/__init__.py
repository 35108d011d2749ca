"""One module for each format that a library reads: `extract(data, ...)` yields what a file's bytes hold.

They run only in the child process of `inputs.sandbox`. It starts often, so they import neither numpy nor Arrow.
"""
