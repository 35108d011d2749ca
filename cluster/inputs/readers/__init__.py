"""One module for each format. `formats.FORMATS` says which reads what; each is imported only when a file needs it."""
