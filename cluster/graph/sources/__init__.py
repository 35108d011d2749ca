"""The records, tables and files that a run is given as its inputs."""
