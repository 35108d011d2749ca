"""Turns the map tasks' partial counts into the final rows: it shuffles, sums, sorts, filters and merges them."""
