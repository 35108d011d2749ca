"""Where partial results wait between one task and the next."""
