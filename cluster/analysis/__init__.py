"""Questions other than a ranking: jobs that read files as a count does, and formulas over stored results."""
