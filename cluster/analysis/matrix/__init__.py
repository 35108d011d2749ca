"""`cluster.matrix`: counts each key in each document, into a sparse matrix. Start at `job`."""
