"""From a map's partial counts to the final rows: shuffle, sum, sort, filter and merge."""
