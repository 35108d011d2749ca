"""What --language changes in the default rule, by ISO 639-1 code."""

# These lower I to ı.
DOTLESS_LANGUAGES = ("az", "tr")

# The words that end at an apostrophe. These are the default articles of Apache Lucene's CatalanAnalyzer, FrenchAnalyzer
# and ItalianAnalyzer (Apache License 2.0). Changing a list changes what a word is.
ELIDED_WORDS: dict[str | None, str] = {
    "ca": "d l m n s t",
    "fr": "c d j jusqu l lorsqu m n puisqu qu quoiqu s t",
    "it": "agl all c coll d dagl dall degl dell gl l m negl nell pell s sugl sull t un v",
}

LANGUAGES = tuple(sorted([*DOTLESS_LANGUAGES, *filter(None, ELIDED_WORDS)]))
