"""`cluster import`: stores a frequency list from elsewhere as a result. Start at `storing`."""
