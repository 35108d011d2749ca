"""`cluster train-tokenizer`: trains byte-level BPE on the exact counts of a corpus's pieces. Start at `job`."""
