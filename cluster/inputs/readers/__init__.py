"""The readers, which turn a file's bytes into texts or records. Each is imported only when a file needs it.

`formats.FORMATS` says which module reads what. Formats with fields have an `interface.Reader`. All others are read as
plain text: a document once `document` has had its text extracted, by a library in `inputs.extractors`.
"""
