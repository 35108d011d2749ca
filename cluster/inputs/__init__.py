"""Finding files, and turning them into texts or records."""
