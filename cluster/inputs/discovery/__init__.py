"""From the paths that a user gives to the list of files that a job reads."""
