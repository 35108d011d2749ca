"""Writes rows as the bytes that the user gets. Importing this loads neither Arrow nor numpy."""

from cluster.output.files import write_file, write_tsv
from cluster.output.target import check_target
from cluster.output.terminal import harmless, printable

__all__ = ["check_target", "harmless", "printable", "write_file", "write_tsv"]
