"""Records as Arrow batches, and the work on them that operators share."""
