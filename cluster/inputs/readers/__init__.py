"""The readers, which turn a file's bytes into texts or records. Each is imported only when a file needs it.

`formats.FORMATS` says which module reads what. Formats with fields have an `interface.Reader`. All others are read as
plain text: a formatted file once `formatted` has had a library in `inputs.extractors` extract its text.
"""
