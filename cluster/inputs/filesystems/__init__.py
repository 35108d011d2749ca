"""Where a file's bytes come from, and how a change to them is noticed."""
