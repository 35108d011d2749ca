"""The compiled part of --as lines. It is a package of its own, so that no other count has to compile it."""

SLACK = 64  # bytes that must follow both buffers of `split_lines`; those after the data are zeros
