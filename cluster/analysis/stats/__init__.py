"""`cluster stats`: counts a corpus's documents and measures their lengths. Start at `job`."""
