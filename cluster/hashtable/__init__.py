"""The tables in which both maps and reducers sum counts by key."""
