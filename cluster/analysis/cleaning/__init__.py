"""`cluster clean`: finds the documents that should not be trained on, and writes the rest. It starts at `job.py`."""
