"""`cluster compare` and `cluster collocations`: score the rows of stored results, with no job and no server."""
