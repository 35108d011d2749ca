"""Data that a Python program holds, such as strings, frames and data sets, as a job's input.

`tables` turns it into Arrow tables, with `values` for plain Python objects, and `sources` gives those to the engine.
"""
