"""The compiled part of `compare` and `collocations`; see `cluster.native`."""

BUCKETS = 1 << 14  # among which a vocabulary spreads the keys that it lacks
