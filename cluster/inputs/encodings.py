"""Names of encodings, and byte order marks."""

import codecs

BYTE_ORDER_MARKS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF32_LE: "utf-32-le",  # before UTF-16's, with which it begins
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}


def is_utf8(encoding: str | None) -> bool:
    return encoding is None or codecs.lookup(encoding).name in ("utf-8", "utf-8-sig")


def marked_encoding(head: bytes) -> str | None:
    """The encoding that a byte order mark names. Decoding with it keeps the mark, as U+FEFF."""
    return next((encoding for mark, encoding in BYTE_ORDER_MARKS.items() if head.startswith(mark)), None)


def decoded(data: bytes, encoding: str | None, errors: str) -> str:
    """Decodes by the byte order mark, which is dropped; or else in the given encoding, or else as UTF-8."""
    return data.decode(marked_encoding(data) or encoding or "utf-8", errors).removeprefix("\ufeff")
